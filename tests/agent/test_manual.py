import re

import pytest
import typer

from gpuagent.cli import app
from tests.agent.support import ROOT, SCRIPTS, execute

MANUAL = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def undocumented(words):
    assert words
    return [word for word in words if not re.search(rf"{re.escape(word)}(?![\w-])", MANUAL)]


def test_every_command_and_option_is_documented():
    program = typer.main.get_command(app)
    commands = [program, *program.commands.values()]
    options = [
        name for command in commands for each in command.params for name in each.opts if name[:2] == "--"
    ]
    assert undocumented([f"gpuagent {name}" for name in program.commands] + options) == []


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
