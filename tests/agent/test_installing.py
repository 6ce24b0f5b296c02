"""Installs outside the checkout, as users make them. These need a package index."""

import os
import shutil
import sys

import pandas
import pytest

from tests.agent.support import ONE_CASE, ROOT, SCRIPTS, execute, stored, write_tree
from tests.support.server import Server, free_port

UV = SCRIPTS / "uv"
INSTALLER = ROOT / "deploy/install-agent.sh"
SLURM_JOB = ROOT / "deploy/gpuagent.sbatch"
CONSTRAINTS = ("--constraint", ROOT / "constraints.txt")


def succeed(*command, **options):
    done = execute(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def stand_ins(folder, scripts):
    """A PATH on which these commands are the given lines of shell."""
    write_tree(folder, {name: f"#!/bin/sh\n{script}\n" for name, script in scripts.items()})
    for name in scripts:
        (folder / name).chmod(0o755)
    return f"{folder}:{SCRIPTS}:{os.environ['PATH']}"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "wheel folder"
    succeed(sys.executable, "-m", "pip", "wheel", "--quiet", *CONSTRAINTS, "--wheel-dir", folder, ROOT)
    return folder


@pytest.fixture
def repository(tmp_path):
    """The working tree, committed afresh: the checkout itself may be dirty or have no history."""
    copy = tmp_path / "repository"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", ".hypothesis")
    )
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), (*identity, "commit", "--no-verify", "--message", "test")):
        succeed("git", *arguments, cwd=copy)
    return copy


def install(venv, *requirements):
    succeed(UV, "venv", "--python", sys.executable, venv)
    succeed(UV, "pip", "install", "--python", venv, *requirements)
    return venv / "bin"


def measure_and_show(programs, server, *options):
    login = {"GPUAGENT_SERVER": server.url, "GPUAGENT_TOKEN": server.token()}
    succeed(programs / "gpuagent", "submit", "--share", *options, cwd=programs, **login)
    [run_id] = stored(server)
    for page in ("", "compare?card=geforce-gt-720&card=geforce-gtx-580", f"runs/{run_id}"):
        assert server.client.get(f"/{page}").status_code == 200
    return server.get(f"/runs/{run_id}")


def test_an_install_from_git_serves_and_submits(repository, tmp_path):
    programs = install(tmp_path / "venv", *CONSTRAINTS, f"gpuboard[server] @ git+{repository.as_uri()}")
    with Server(tmp_path, command=[programs / "gpuboard"]) as server:
        assert measure_and_show(programs, server, *ONE_CASE)["results"][0]["rate"] > 0


def test_the_lowest_declared_versions_do_the_main_job(wheels, postgres, tmp_path):
    # Only what is named on the command line is direct, so the wheel alone would get the newest of everything.
    declared = ("--requirements", ROOT / "pyproject.toml", "--extra", "postgres")
    lowest = ("--resolution", "lowest-direct", "--only-binary", ":all:")
    programs = install(tmp_path / "venv", *lowest, *declared, *wheels.glob("gpuboard-*.whl"))
    with Server(tmp_path, command=[programs / "gpuboard"]) as server:
        cases = ("--device", "cpu", "--workload", "gemm", "--workload", "fft", "--size", "64")
        run = measure_and_show(programs, server, *cases)
        assert {(result["backend"], result["status"]) for result in run["results"]} == {
            ("cpu", "ok"),
            ("opencl", "ok"),
        }
        import_timings(programs, server, tmp_path)
        rates = [result["rate"] for result in server.get("/results", origin="imported")["items"]]
        assert rates == [pytest.approx(2 * 2048**3 / 0.0163, rel=0.01)] * 2
        for page in ("cards/geforce-gtx-960m", "machines", "findings", "docs", "openapi.json"):
            assert server.client.get(f"/{page}").status_code == 200
        for route in ("ranking", "cards", "fleet", "findings", "results.csv"):
            assert server.client.get(f"/api/v1/{route}").status_code == 200
        assert "# TYPE gpuboard_" in server.client.get("/metrics").text
        succeed(programs / "gpuboard", "export", tmp_path / "export.jsonl", **server.environment)
    on_postgres = {"GPUBOARD_DATABASE_URL": postgres.new_database()}
    succeed(programs / "gpuboard", "import", tmp_path / "export.jsonl", **on_postgres)
    assert run["id"] in succeed(programs / "gpuboard", "export", **on_postgres)


def import_timings(programs, server, folder):
    """One result as CSV through the API, and another as a workbook through the command."""
    timing = {"card": "GTX 960M", "workload": "gemm", "precision": "fp32", "size": 2048, "seconds": 0.0163}
    table = pandas.DataFrame([timing])
    csv = table.assign(implementation="MATLAB", date="2026-11-03").to_csv(index=False)
    posted = server.client.post("/api/v1/imports", content=csv)
    assert posted.is_success, posted.text
    table.assign(implementation="ArrayFire").to_excel(folder / "timings.xlsx", index=False)
    succeed(programs / "gpuboard", "import", folder / "timings.xlsx", **server.environment)


def test_the_recipe_installs_from_a_wheel_folder_with_no_server_package(wheels, server, tmp_path):
    prefix = tmp_path / "agent here"
    options = (
        "--wheels",
        wheels,
        "--prefix",
        prefix,
        "--no-schedule",
        "--name",
        "lab 7",
        "--label",
        "room=B 12",
    )
    path = stand_ins(tmp_path / "bin", {"python3.13": f'exec "{sys.executable}" "$@"'})
    # An earlier install, whose Python is too old.
    stand_ins(prefix / "venv/bin", {"python": "exit 1"})
    succeed(INSTALLER, server.url, *options, stdin=server.token(), PATH=path, PIP_COMPILE="0")
    succeed(prefix / "venv/bin/gpuagent", "submit", *ONE_CASE, cwd=tmp_path)
    machine = server.get(f"/runs/{stored(server)[0]}")["machine"]
    assert (machine["name"], machine["labels"]) == ("lab 7", {"room": "B 12"})
    installed = {path.name.lower() for path in prefix.glob("venv/lib/*/site-packages/*")}
    assert "pyopencl" in installed
    assert not installed & {"fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "plotly", "jinja2"}


def test_the_recipe_uses_uv_beside_an_old_python_and_schedules(wheels, server, tmp_path, agent_home):
    log, seen, prefix = tmp_path / "root-commands", tmp_path / "agents-environment", tmp_path / "agent"
    scripts = dict.fromkeys(("python3", "python3.13", "python3.14", "python3.15"), "exit 1")
    scripts |= {name: f'echo {name} "$@" >>{log}' for name in ("useradd", "usermod", "systemctl")}
    scripts["id"] = '[ "$1" = -u ] && echo 0'
    identity = f"GPUAGENT_HOME={agent_home} GPUAGENT_MACHINE_ID={os.environ['GPUAGENT_MACHINE_ID']}"
    scripts["runuser"] = f'echo runuser "$@" >>{log}; env >{seen}; shift 5; {identity} exec "$@"'
    # uv would download the Python that it is asked for.
    scripts["uv"] = f'[ "$1" != venv ] || set -- venv --python "{sys.executable}" "$5"; exec "{UV}" "$@"'
    environment = {"PATH": stand_ins(tmp_path / "bin", scripts), "SYSTEMD_UNIT_FOLDER": str(tmp_path)}
    environment["GPUAGENT_TOKEN"] = server.token(name="rollout")
    command = (INSTALLER, server.url, "--wheels", wheels, "--prefix", prefix)
    proxy = f"http://lab:secret$HOME'`id`\\%22@127.0.0.1:{free_port()}"
    output = succeed(*command, https_proxy=proxy, RUSTICL_ENABLE="iris", UNRELATED="1", **environment)
    assert "accepts the token rollout" in output
    assert log.read_text().startswith("useradd --system")
    assert "systemctl enable --now gpuagent.timer\n" in log.read_text()
    unit = (tmp_path / "gpuagent.service").read_text()
    assert f'"{prefix}/venv/bin/gpuagent" submit --scheduled' in unit
    assert "RandomizedDelaySec" in (tmp_path / "gpuagent.timer").read_text()

    assert f"EnvironmentFile=-{prefix}/environment\n" in unit
    assert "secret" not in output + unit + log.read_text()
    assert "UNRELATED" not in seen.read_text()
    # An upgrade changes what it is given, and keeps the rest.
    succeed(*command, RUSTICL_ENABLE="radeonsi", **environment)
    assert {f"https_proxy={proxy}", "RUSTICL_ENABLE=radeonsi"} <= set(seen.read_text().splitlines())
    assert "iris" not in (prefix / "environment").read_text()
    assert (prefix / "environment").stat().st_mode & 0o777 == 0o600


def slurm_job(folder, *options, sbatch='echo "$@"', agent='echo "$@"', **job):
    path = stand_ins(folder, {"sbatch": sbatch, "squeue": "echo 30:00", "agent": agent})
    job |= {"SLURMD_NODENAME": "node7", "SLURM_JOB_PARTITION": "gpu", "SLURM_JOB_ID": "12"}
    return execute(SLURM_JOB, folder / "agent", *options, PATH=path, **job)


def test_the_slurm_job_queues_its_like_for_tomorrow_before_it_measures(tmp_path):
    job = {"NAME": "nightly", "ACCOUNT": "physics", "QOS": "low", "RESERVATION": "upkeep"}
    variables = {f"SLURM_JOB_{name}": value for name, value in job.items()}
    done = slurm_job(tmp_path, "--mail-type=FAIL", SLURM_GPUS_ON_NODE="4", **variables)
    queued, ran = done.stdout.splitlines()
    assert queued.startswith("--nodelist node7 --partition gpu --begin now+1")
    assert "--job-name nightly --account physics --qos low --reservation upkeep" in queued
    assert "--gres gpu:4 --time 30:00" in queued
    assert queued.endswith(f"--mail-type=FAIL {SLURM_JOB} {tmp_path / 'agent'} --mail-type=FAIL")
    assert (ran, done.returncode) == ("submit --scheduled --require-gpu", 0)
    assert "--account" not in slurm_job(tmp_path).stdout


@pytest.mark.parametrize(("agents_code", "jobs_code"), [(0, 1), (3, 3)])
def test_the_last_job_of_a_refused_series_measures_and_fails(tmp_path, agents_code, jobs_code):
    done = slurm_job(tmp_path, sbatch="exit 1", agent=f"echo measured; exit {agents_code}")
    assert (done.stdout, done.returncode) == ("measured\n", jobs_code)
    assert "node7" in done.stderr


@pytest.mark.parametrize(
    ("extra", "python", "package"),
    [
        ("cuda11", "3.13", "cupy-cuda11x==13.6"),
        ("cuda12", "3.15", "nvidia-cublas-cu12=="),
        ("cuda13", "3.15", "nvidia-cublas=="),
        ("server", "3.15", "uvicorn=="),
    ],
)
def test_windows_has_wheels_for_everything(extra, python, package):
    platform = (
        "--python-platform",
        "x86_64-pc-windows-msvc",
        "--python-version",
        python,
        "--python",
        sys.executable,
    )
    resolved = succeed(
        UV, "pip", "compile", ROOT / "pyproject.toml", "--extra", extra, "--only-binary", ":all:", *platform
    )
    assert package in resolved
    assert "pyopencl==" in resolved
