import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import psutil
import pytest

from gpuagent.delivery.outbox import Outbox
from gpuagent.home.settings import load_settings, save_login
from tests.agent.support import ONE_CASE, SCRIPTS, ScriptedServer, a_run, execute, gpuagent
from tests.support.server import free_port


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


@contextmanager
def started(*options, cwd=None):
    """Yields the dashboard's address and the output once the machine is measured, and then presses Ctrl-C."""
    command = [SCRIPTS / "gpuboard", "start", "--no-browser", *map(str, options), *ONE_CASE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=cwd, start_new_session=True, **pipes) as process:
        try:
            output = ""
            while not (shown := re.search(r"The dashboard is at (\S+)\. Ctrl-C", output)):
                line = process.stdout.readline()
                assert line, output
                output += line
            children = psutil.Process(process.pid).children(recursive=True)
            yield shown[1], output
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in output + process.stdout.read()
    assert process.returncode == 0
    assert psutil.wait_procs(children, timeout=10)[1] == []


def count_runs(url):
    return len(httpx2.get(f"{url}/api/v1/runs", trust_env=False).json()["items"])


def test_start_leaves_a_labs_set_up_alone(monkeypatch):
    monkeypatch.setenv("GPUBOARD_DATABASE_URL", "postgresql:///lab?host=/nowhere")
    with ScriptedServer() as lab, socket.create_server(("127.0.0.1", 0)) as taken:
        save_login(lab.url, "the-labs-token", None)
        outbox = Outbox(load_settings().state_dir)
        outbox.add(a_run())
        with started("--port", taken.getsockname()[1]) as (url, _):
            assert count_runs(url) == 1
    assert (load_settings().server, load_settings().token) == (lab.url, "the-labs-token")
    assert (len(outbox.queued()), lab.requests) == (1, [])


def test_submit_and_uploads_reach_the_dashboard_after_each_start_in_any_folder(tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('a stranger was imported')")
    for runs in (2, 4):
        with started("--port", free_port(), cwd=tmp_path) as (url, output):
            assert gpuagent("submit", *ONE_CASE).returncode == 0
            assert count_runs(url) == runs
            link = re.search(r"\S+/sign-in\S+", output)[0]
            assert 'type="file"' in httpx2.get(link, trust_env=False, follow_redirects=True).text
            assert "--host" not in output  # It is an option of `serve` alone.
            assert " INFO " not in output


def test_a_mistyped_option_ends_the_start():
    ended = execute(SCRIPTS / "gpuboard", "start", "--port", free_port(), "--quikc")
    assert (ended.returncode, "--quick" in ended.stderr) == (2, True)


def test_a_mistyped_database_is_not_started_unnoticed(tmp_path):
    assert "There is no gpuboard database" in execute(SCRIPTS / "gpuboard", "token", "list").stderr
    created = execute(SCRIPTS / "gpuboard", "token", "create", "lab", "--scope", "submit")
    assert f"a new database at {tmp_path / 'own.db'}" in created.stderr
    assert re.fullmatch(r"gpb_\w+\n", created.stdout)
