import errno
import json
import os
import ssl
import sys
import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from gpuagent.delivery import deliver
from gpuagent.errors import Exit
from gpuagent.outbox import Outbox
from gpuagent.settings import load_settings, save_login
from tests.agent.support import ScriptedServer, a_run, execute, gpuagent, reply

TOKEN = "gb_secret"


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def settings(scripted):
    return replace(load_settings(), server=scripted.url, token=TOKEN)


@pytest.fixture
def outbox(settings):
    return Outbox(settings.state_dir)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def full_disk(monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)


def test_runs_go_oldest_first_and_once_with_link_and_standing(settings, scripted, outbox, capsys):
    old, new = (a_run(at=datetime(2026, month, 1, tzinfo=UTC)) for month in (1, 2))
    assert deliver(settings, [new, old, new]) == Exit.DONE
    assert [json.loads(body)["id"] for body in scripted.requests] == [str(old.id), str(new.id)]
    assert outbox.queued() == []
    assert f"/runs/{old.id}\n  Level [/x] with twins" in capsys.readouterr().err


@pytest.mark.parametrize("answer", [*map(reply, (408, 429, 500, 502, 503)), lambda *_: None])
def test_a_passing_fault_is_retried(settings, scripted, answer):
    scripted.script = [answer, answer]
    assert deliver(settings, [a_run()]) == Exit.DONE
    assert len(scripted.requests) == 3


def test_retries_back_off_briefly_and_leave_the_queue_whole(settings, scripted, outbox, pauses):
    scripted.script = [reply(503)] * 99
    assert deliver(settings, [a_run(), a_run()]) == Exit.QUEUED
    assert len(outbox.queued()) == 2
    assert len(pauses) == 3
    assert pauses == sorted(pauses)
    assert sum(pauses) <= 3.5


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(settings, scripted, pauses, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=15), usegmt=True)
    scripted.script = [reply(429, Retry_After=date if as_date else 15)]
    assert deliver(settings, [a_run()]) == Exit.DONE
    assert 8 < pauses[0] < 16


def test_a_long_retry_after_is_left_to_the_next_run(settings, scripted, pauses):
    scripted.script = [reply(503, Retry_After=3600)]
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    assert pauses == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (reply(401, json.dumps({"error": {"field": None, "message": f"unknown {TOKEN}"}})), "gpuagent login"),
        (reply(403), "gpuagent login"),
        (reply(404), "address"),
        (reply(200, "<html>Sign in to the campus network</html>"), "login page"),
        (reply(201, json.dumps({"id": str(uuid.uuid4())})), "another run"),
        (reply(307, Location="/elsewhere"), "follows no redirect"),
    ],
)
def test_a_fault_in_the_set_up_keeps_the_run_queued(settings, scripted, outbox, capsys, answer, words):
    scripted.script = [answer]
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    assert (len(scripted.requests), len(outbox.queued())) == (1, 1)
    said = capsys.readouterr().err
    assert words in said
    assert TOKEN not in said


@pytest.mark.parametrize("status", [400, 409, 413, 422])
def test_a_refused_run_is_set_aside_and_the_rest_go_on(settings, scripted, outbox, status):
    body = '{"error": {"field": "results.0.work", "message": "is off\\u001b[2J"}}'
    scripted.script = [reply(status, body)]
    assert deliver(settings, [a_run(), a_run()]) == Exit.ERROR
    [entry] = outbox.aside()
    assert outbox.queued() == []
    assert "results.0.work: is off [2J" in entry.reason


def test_a_run_that_trips_the_server_does_not_block_the_others(settings, scripted, outbox):
    scripted.script = [reply(500)] * 4
    assert deliver(settings, [a_run(), a_run(), a_run()]) == Exit.QUEUED
    assert len(outbox.queued()) == 1


def test_a_corrupt_file_is_kept_aside(settings, outbox):
    outbox.add(a_run())
    outbox.queued()[0].path.write_bytes(b'{"schema": 1, \0\0\xff')
    assert deliver(settings, [a_run()]) == Exit.ERROR
    [entry] = outbox.aside()
    assert "damaged" in entry.reason
    assert outbox.queued() == []


def test_other_content_under_one_id_overwrites_nothing(outbox):
    run = a_run()
    outbox.add(run)
    outbox.add(run.model_copy(update={"software": {"edited": "yes"}}))
    assert len(outbox.queued()) == 2


@pytest.mark.usefixtures("full_disk")
def test_on_a_full_disk_the_run_goes_from_memory(settings, scripted):
    assert deliver(settings, [a_run()]) == Exit.DONE
    assert len(scripted.requests) == 1
    assert [path for path in settings.state_dir.rglob("*") if path.is_file()] == []


@pytest.mark.usefixtures("full_disk")
def test_a_full_disk_with_no_server_is_an_error(settings, capsys):
    assert deliver(replace(settings, server=None), [a_run()]) == Exit.ERROR
    assert "neither queued nor delivered" in capsys.readouterr().err


@pytest.mark.parametrize("changes", [{"server": None}, {"token": None}, {"token": f"{TOKEN}\nmore"}])
def test_without_a_login_runs_wait(settings, scripted, capsys, changes):
    assert deliver(replace(settings, **changes), [a_run()]) == Exit.QUEUED
    assert scripted.requests == []
    assert TOKEN not in capsys.readouterr().err


def test_a_local_server_is_not_sought_through_the_proxy(settings, monkeypatch):
    with ScriptedServer() as proxy:
        for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert deliver(settings, [a_run()]) == Exit.DONE
    assert proxy.requests == []


def test_a_labs_own_ca_is_trusted_only_once_given(tmp_path, capsys):
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    execute(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    with server:
        save_login(url, TOKEN, None)
        assert deliver(load_settings(), [a_run()]) == Exit.QUEUED
        assert "--ca-file" in capsys.readouterr().err
        save_login(url, TOKEN, certificate)
        certificate.unlink()
        assert deliver(load_settings()) == Exit.DONE
        server.script = [reply(200, '{"name": "new", "scope": "submit"}')]
        assert gpuagent("login", url, stdin="a-new-token").returncode == 0


@pytest.mark.parametrize("proxy", ["socks5://", "socks://ada:hunter2@", "ftp://"])
def test_an_unusable_proxy_setting_is_named_and_the_run_waits(settings, monkeypatch, capsys, proxy):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setattr("gpuagent.client.is_loopback", lambda _: False)
    monkeypatch.setenv("all_proxy", proxy + settings.server.removeprefix("http://"))
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    said = capsys.readouterr().err
    assert "ALL_PROXY" in said
    assert "hunter2" not in said


def test_a_server_that_hangs_up_on_http_may_want_https(settings, scripted, capsys):
    scripted.script = [lambda *_: None] * 4
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    assert "log in with https://" in capsys.readouterr().err
