"""The service as it is shipped: a wheel, and a Compose file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.server.support import ROOT
from tests.support.runs import make_run
from tests.support.server import Server

BIN = Path(sys.executable).parent


def test_a_wheel_installed_outside_the_checkout_serves(tmp_path):
    site, pip = tmp_path / "site", [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    locate = "from gpuboard.store.schema import MIGRATIONS; print(MIGRATIONS, flush=True)"
    server = Server(tmp_path, command=[sys.executable, "-c", f"{locate}; import gpuboard.cli as c; c.main()"])
    server.environment["PYTHONPATH"] = str(site)
    with server:
        assert server.client.get(server.post(make_run())["url"]).status_code == 200
        greeting = server.log.read_text()
        assert greeting.startswith(f"{site / 'gpuboard' / 'migrations'}\n")
        assert f"\nDashboard:  {server.url}\n" in greeting
        assert f"gpuagent login {server.url}" in greeting
        second = subprocess.run(
            [*server.command, "serve"], env=server.environment, capture_output=True, text=True
        )
        assert (second.returncode, "Choose another --host or --port" in second.stderr) == (1, True)


def compose_config(folder, **variables):
    """On a copy, where the developer's own .env cannot interfere."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    variables |= {"PATH": os.environ["PATH"], "HOME": str(Path.home())}
    arguments = [*compose, "--profile", "agent", "config"]
    return subprocess.run(arguments, cwd=folder, env=variables, capture_output=True, text=True)


def test_compose_has_no_default_password(tmp_path):
    refused = compose_config(tmp_path)
    assert refused.returncode != 0
    assert "set POSTGRES_PASSWORD" in refused.stderr


def test_the_commands_of_compose_run_against_a_local_postgres(postgres, tmp_path):
    services = yaml.safe_load(compose_config(tmp_path, POSTGRES_PASSWORD=postgres.password).stdout)[
        "services"
    ]
    database, web, agent = services["postgres"], services["gpuboard"], services["agent"]
    assert "ports" not in database
    assert web["user"] == agent["user"] == "gpuboard"
    assert web["depends_on"]["postgres"]["condition"] == "service_healthy"
    path = os.pathsep.join(map(str, (BIN, postgres.programs, os.environ["PATH"])))
    subprocess.run(
        database["healthcheck"]["test"][1:], env={"PATH": path, "PGPORT": str(postgres.port)}, check=True
    )

    # Only the addresses differ from those inside the containers.
    name = database["environment"]["POSTGRES_DB"]
    postgres.execute(f"CREATE DATABASE {name}")
    assert web["command"] == ["gpuboard", "serve"]
    server = Server(tmp_path, database_url=postgres.url(name), command=web["command"][:-1])
    server.environment |= web["environment"] | {"PATH": path}
    local = server.environment["GPUBOARD_DATABASE_URL"].replace("@postgres/", f"@127.0.0.1:{postgres.port}/")
    server.environment["GPUBOARD_DATABASE_URL"] = local
    with server:
        check = [word.replace(":8000", f":{server.port}") for word in web["healthcheck"]["test"][1:]]
        subprocess.run(check, env={"PATH": path}, check=True)
        assert server.post(make_run())["url"].startswith("http://localhost:8000/runs/")
        assert "/sign-in?token=" in server.log.read_text()
