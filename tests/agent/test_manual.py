import re

import pytest
import typer

from gpuagent.cli import app
from tests.agent.support import ROOT, SCRIPTS, execute

MANUAL = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
AGENT_MANUAL = "".join(
    (ROOT / "docs" / page).read_text() for page in ("agent.md", "measuring.md", "verify.md")
)
PROGRAM = typer.main.get_command(app)


def undocumented(words, text=MANUAL):
    assert words
    return [word for word in words if not re.search(rf"{re.escape(word)}(?![\w-])", text)]


def options_of(command):
    return {name for each in command.params for name in each.opts if name.startswith("--")}


def passages_about(command):
    """The sections that it heads, and the paragraphs, list items and lines of code that name it."""
    headed = [text for text in AGENT_MANUAL.split("\n## ") if command in text.splitlines()[0].split()]
    passages = re.split(r"\n\n|\n(?=\||gpuagent |- `gpuagent )", AGENT_MANUAL)
    return "\n".join(headed + [text for text in passages if f"gpuagent {command}" in text])


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_every_option_is_documented_with_its_command(name):
    assert undocumented([f"gpuagent {name}", *options_of(PROGRAM.commands[name])], passages_about(name)) == []


def test_the_options_before_a_command_are_documented():
    [sentence] = re.findall(r"Before any command.*", AGENT_MANUAL)
    assert undocumented(options_of(PROGRAM), sentence) == []


def test_the_manual_gives_no_command_an_option_that_it_lacks():
    uses = re.findall(rf"gpuagent ({'|'.join(PROGRAM.commands)}) ([^`#\n]*)", MANUAL)
    assert uses
    for name, arguments in uses:
        assert set(re.findall(r"--[a-z-]+", arguments)) - {"--help"} <= options_of(PROGRAM.commands[name])


def test_every_environment_variable_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "agent").rglob("*.py"))
    assert undocumented(set(re.findall(r"GPUAGENT_[A-Z_]+", source))) == []


def test_every_option_of_the_recipe_is_documented():
    recipe = (ROOT / "deploy/install-agent.sh").read_text()
    assert undocumented(re.findall(r"^  (--[a-z-]+)", recipe, re.MULTILINE)) == []


@pytest.mark.parametrize("program", ["gpuagent", "gpuboard"])
def test_help_cuts_no_description_short(program):
    commands = execute(SCRIPTS / program, "--help", COLUMNS="80").stdout.split("Commands:")[1]
    assert "..." not in commands
