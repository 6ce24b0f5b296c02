"""The real agent against a real server process."""

import html
import json
import os
import re
import signal
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gpuagent.delivery.outbox import Outbox
from gpuagent.delivery.sending import deliver
from gpuagent.devices.discovery import discover
from gpuagent.errors import Exit
from gpuagent.home.settings import load_settings, save_login
from gpuagent.runner.quarantine import Quarantine
from tests.agent.support import GPUAGENT, ONE_CASE, SCRIPTS, ScriptedServer, a_run, execute, gpuagent, stored
from tests.support.server import Server

KILLED_AT = """
import os, pkgutil, signal, sys
from gpuagent import cli
owner, _, step = sys.argv.pop(1).rpartition(".")
setattr(pkgutil.resolve_name(owner), step, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
cli.main()
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("board"), public=False) as server:
        yield server


@pytest.fixture
def logged_in(board):
    save_login(board.url, board.token(), None)


def test_a_run_measured_offline_arrives_after_login(board):
    assert gpuagent("configure", "--name", "lab-[/x]", "--label", "room=B 12").returncode == 0
    offline = gpuagent("submit", *ONE_CASE)
    assert offline.returncode == Exit.QUEUED, offline.stderr
    assert "gpuagent login" in offline.stderr
    [queued] = json.loads(gpuagent("outbox", "--json").stdout)

    token = board.token()
    login = gpuagent("login", f"{board.url}/", stdin=f"\ufeff{token}\r\n")
    sent = gpuagent("outbox", "--send")
    assert (login.returncode, sent.returncode) == (0, 0)
    assert f"{board.url}/runs/{queued['id']}" in sent.stderr
    assert token not in login.stderr + sent.stderr + gpuagent("configure").stdout + board.log.read_text()
    run = board.get(f"/runs/{queued['id']}")
    assert (run["machine"]["name"], run["machine"]["labels"]) == ("lab-[/x]", {"room": "B 12"})
    assert [result["status"] for result in run["results"]] == ["ok"]


@pytest.mark.parametrize("scope", ["read", None])
def test_login_keeps_the_old_token_when_the_new_one_cannot_submit(board, logged_in, scope):
    before = load_settings().token
    login = gpuagent("login", board.url, GPUAGENT_TOKEN=board.token(scope) if scope else "wrong")
    assert login.returncode == Exit.ERROR
    assert "--scope submit" in login.stderr
    assert load_settings().token == before


def test_a_carried_file_keeps_its_machine_and_counts_once(board, logged_in, tmp_path):
    file = tmp_path / "carried.jsonl"
    offline = {"GPUAGENT_HOME": str(tmp_path / "offline"), "GPUAGENT_MACHINE_ID": "offline-1"}
    assert gpuagent("run", *ONE_CASE, "--output", file, **offline).returncode == 0
    assert gpuagent("submit", file).returncode == gpuagent("submit", file).returncode == 0
    run_id = json.loads(file.read_text())["id"]
    assert stored(board).count(run_id) == 1
    assert board.get(f"/runs/{run_id}")["machine"]["id"] == "offline-1"


def test_a_lost_reply_stores_the_run_once(board):
    def forward_and_hang_up(_, body):
        board.post(json.loads(body))

    run = a_run()
    with ScriptedServer() as proxy:
        proxy.script = [forward_and_hang_up, lambda handler, _: handler.send_error(404)]
        assert deliver(replace(load_settings(), server=proxy.url, token="any"), [run]) == Exit.QUEUED
    assert deliver(replace(load_settings(), server=board.url, token=board.token())) == Exit.DONE
    assert stored(board).count(str(run.id)) == 1


@pytest.mark.parametrize(
    ("step", "is_safe"),
    [
        ("os.fsync", False),
        ("gpuagent.system.files._sync_folder", True),
        ("gpuagent.delivery.client.Client.post", True),
        ("gpuagent.delivery.outbox.Outbox.remove", True),
        ("gpuagent.delivery.sending._show", True),
    ],
)
def test_a_kill_at_any_step_leaves_a_whole_run_once_or_none(board, logged_in, tmp_path, step, is_safe):
    run = a_run()
    (tmp_path / "run.jsonl").write_text(run.to_json())
    killed = execute(sys.executable, "-c", KILLED_AT, step, "submit", tmp_path / "run.jsonl")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert deliver(load_settings()) == Exit.DONE
    assert stored(board).count(str(run.id)) == is_safe


def test_a_conflict_is_listed_with_its_reason_and_can_be_resent(board, logged_in):
    run, settings = a_run(), load_settings()
    assert deliver(settings, [run]) == Exit.DONE
    assert deliver(settings, [run.model_copy(update={"software": {"edited": "yes"}})]) == Exit.ERROR
    assert "409" in gpuagent("outbox").stdout
    [entry] = Outbox(settings.state_dir).aside()
    entry.path.write_text(run.to_json())
    resent = gpuagent("outbox", "--resend")
    assert (resent.returncode, resent.stdout) == (0, "The outbox is empty.\n")


@pytest.mark.parametrize("year", [1970, datetime.now(UTC).year + 2])
def test_a_run_set_aside_for_its_date_gets_through(board, logged_in, year):
    run, outbox = a_run(at=datetime(year, 1, 1, tzinfo=UTC)), Outbox(load_settings().state_dir)
    outbox.add(run)
    outbox.set_aside(outbox.queued()[0], "started_at: check the machine's clock")
    assert gpuagent("outbox", "--resend").returncode == Exit.DONE
    assert board.get(f"/runs/{run.id}")["id"] == str(run.id)


def test_a_run_past_the_servers_limit_is_set_aside_alone(board, logged_in):
    large, small, settings = a_run(notes="x" * 17 * 2**20), a_run(), load_settings()
    assert deliver(settings, [large, small]) == Exit.ERROR
    [entry] = Outbox(settings.state_dir).aside()
    assert "413" in entry.reason
    assert str(small.id) in stored(board)


def on_a_read_only_disk(folder, *arguments):
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    if execute("unshare", "-rm", "sh", "-c", mount, folder, "true").returncode:
        pytest.skip("This system allows no private mounts")
    done = execute("unshare", "-rm", "sh", "-c", mount, folder, GPUAGENT, *arguments)
    assert "Errno" not in done.stderr
    return done


def test_a_read_only_home_is_named_and_its_runs_still_go(board, logged_in, agent_home):
    runs, outbox = [a_run(), a_run()], Outbox(load_settings().state_dir)
    for run in runs:
        outbox.add(run)
    measured = on_a_read_only_disk(agent_home, "submit", *ONE_CASE)
    assert measured.returncode == Exit.ERROR
    assert "GPUAGENT_HOME" in measured.stderr
    assert "Cannot remove" in on_a_read_only_disk(agent_home, "outbox", "--send").stderr
    assert {str(run.id) for run in runs} <= set(stored(board))
    outbox.set_aside(outbox.queued()[0], "refused")
    assert "Read-only" in on_a_read_only_disk(agent_home, "outbox", "--resend").stderr


def test_the_commands_that_an_empty_page_suggests_work_again_and_again(tmp_path):
    with Server(tmp_path) as server:
        shown = re.search(r"<pre><code>(.*?)</code>", server.client.get("/machines").text, re.DOTALL)[1]
        commands = f"{html.unescape(shown)} {' '.join(ONE_CASE)}"
        shell = {"PATH": f"{SCRIPTS}:{os.environ['PATH']}", "GPUBOARD_DATABASE_URL": server.database_url}
        done = execute("sh", "-ec", f"{commands.splitlines()[0]}\n{commands}", **shell)
        assert done.returncode == 0, done.stderr
        assert len(stored(server)) == 1


def test_doctor_runs_a_kernel_and_names_a_wrong_token(board):
    doctor = gpuagent("doctor", GPUAGENT_SERVER=board.url, GPUAGENT_TOKEN="wrong")
    assert doctor.returncode == Exit.ERROR
    assert "opencl: A test kernel ran." in doctor.stdout
    assert f"problem Server: {board.url} answered 401: the token is wrong or revoked" in doctor.stdout


def test_doctor_leaves_a_quarantined_backend_alone():
    settings = load_settings()
    Quarantine(settings.state_dir).add(discover(settings.machine_id)[-1].facts, "opencl", "it hung")
    assert "opencl: Not tried: quarantined" in gpuagent("doctor").stdout


def test_an_exclusion_is_saved_by_id_and_taken_back():
    assert gpuagent("configure", "--exclude", "cpu:opencl").returncode == 0
    [saved] = load_settings().exclude
    assert saved.startswith("cpu-")
    assert saved.endswith(":opencl")
    assert "opencl: Excluded" in gpuagent("doctor").stdout
    assert gpuagent("configure", "--include", "cpu").returncode == 0
    assert load_settings().exclude == []


def test_a_size_may_be_typed_as_the_table_writes_it():
    run = json.loads(gpuagent("run", *ONE_CASE[:-1], "2^6", "--json").stdout)
    assert [result["size"] for result in run["results"]] == [64]
    for size in ("2^33", "0", "2k"):
        assert gpuagent("run", "--size", size).returncode == Exit.USAGE
