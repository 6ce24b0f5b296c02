"""The manual is complete, and its examples run."""

import json
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import httpx2
import typer.main

from gpuboard import cli
from gpuboard.settings import Settings
from gpuboard.store import Store
from tests.server.support import ROOT, contents, examples
from tests.support.runs import make_run
from tests.support.server import Server, Service, environment

REFERENCE = (ROOT / "docs" / "server.md").read_text()


def shell(script, folder, variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = variables | {"PATH": path, "NO_PROXY": "*", "GPUAGENT_HOME": str(folder / "agent")}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr
    return done.stdout


def commands(command, words):
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{words} {name}")
    if not hasattr(command, "commands"):
        yield words, [option for parameter in command.params for option in parameter.opts if option[0] == "-"]


def test_every_command_option_and_setting_is_documented():
    rows = REFERENCE.partition("## Commands")[2].splitlines()
    found = dict(commands(typer.main.get_command(cli.app), "gpuboard"))
    assert "--scope" in found["gpuboard token create"]
    for words, options in found.items():
        assert any(all(part in row for part in (f"`{words}", *options)) for row in rows), words
    for name in Settings.model_fields:
        assert any(f"`GPUBOARD_{name.upper()}`" in row.partition(" | ")[0] for row in rows), name


def test_the_api_examples_run(server, tmp_path):
    variables = server.environment | {"SERVER": server.url, "TOKEN": server.token("admin")}
    shell("\n".join(examples("api.md", "sh")), tmp_path, variables)
    assert [run["origin"] for run in server.get("/runs")["items"]] == ["imported", "measured"]
    (tmp_path / "examples.py").write_text("\n".join(examples("api.md", "python")))
    printed = shell("python examples.py", tmp_path, variables)
    assert "2 runs" in printed
    assert "geforce-gtx-960m  1        fp32       2048  cuda     cuBLAS            1.137740e+12" in printed
    assert server.client.get("/api/v1/results?crad=x").json() == json.loads(examples("api.md", "json")[0])


def test_the_recipe_from_laptop_to_lab(tmp_path):
    certificates, serving, logging_in = examples("deployment.md", "sh", "From laptop to lab")
    shell(certificates, tmp_path, {"NAME": "localhost"})
    # The test's server stays on loopback.
    script = f"PATH='{Path(sys.executable).parent}':$PATH\n{serving.replace('0.0.0.0', '127.0.0.1')}"
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    server = Server(tmp_path, public=False, command=["sh", "-ec", script], verify=trust)
    server.client.base_url = f"https://localhost:{server.port}"
    variables = {"NAME": "localhost", "PORT": str(server.port)}
    server.environment |= variables
    (tmp_path / "run.jsonl").write_text(json.dumps(make_run()) + "\n")
    with server:
        shell(f"{logging_in}\ngpuagent submit run.jsonl", tmp_path, variables)
        assert [run["token"] for run in server.get("/runs")["items"]] == ["lab-07"]
        [link] = [word for word in server.log.read_text().split() if "/sign-in?token=" in word]
        with httpx2.Client(verify=trust, trust_env=False) as browser:
            assert "Secure" in browser.get(link).headers["set-cookie"]
            assert "lab-07" in browser.get(f"https://localhost:{server.port}/machines").text
        assert server.log.read_text().count(link.partition("=")[2]) == 1


def test_the_recipes_for_a_backup_and_for_postgres(postgres, tmp_path):
    with Service(f"sqlite:///{tmp_path}/gpuboard.db") as service:
        service.post(make_run())
        lab = service.store.lab()
    url = postgres.new_database()
    script = examples("deployment.md", "sh", "Backups") + examples(
        "deployment.md", "sh", "Moving to Postgres"
    )
    assert "id-lab-07" in shell(
        "\n".join(script), tmp_path, environment(service.database_url) | {"POSTGRES": url}
    )
    with Store(url) as moved:
        assert contents(moved.lab()) == contents(lab)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors_of(target), (page.name, name, anchor)
