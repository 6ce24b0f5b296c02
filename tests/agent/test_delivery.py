import contextlib
import errno
import json
import os
import ssl
import sys
import threading
import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from gpuagent.delivery.outbox import Outbox
from gpuagent.delivery.sending import deliver
from gpuagent.errors import Exit
from gpuagent.home.settings import load_settings, save_login
from gpuagent.report import CLOCK_HEADER
from tests.agent.support import ScriptedServer, a_run, execute, gpuagent, receipt, reply, write_tree
from tests.support.runs import make_result

TOKEN = "gb_secret"


def complaint(status, message, field=None):
    return reply(status, json.dumps({"error": {"status": status, "message": message, "field": field}}))


def without_end(start, piece, pause):
    def answer(handler, _):
        with contextlib.suppress(OSError):
            handler.wfile.write(start)
            while not threading.Event().wait(pause):
                handler.wfile.write(piece)

    return answer


def serve_tls(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    return server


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


def test_a_run_that_is_too_new_for_the_server_waits_for_its_upgrade(settings, scripted, outbox, capsys):
    # As release 0.1.0 answers.
    field = "results[1].precision"
    too_old = complaint(422, f"{field}: Input should be 'fp32' or 'fp64'", field)
    newer, plain = a_run(results=[make_result(), make_result(precision="bf16")]), a_run()
    scripted.script = [too_old, receipt, too_old]
    assert deliver(settings, [newer, plain]) == deliver(settings) == Exit.QUEUED
    assert [entry.read() for entry in outbox.queued()] == [newer]
    assert "Upgrade the server" in " ".join(capsys.readouterr().err.split())
    assert deliver(settings) == Exit.DONE
    assert scripted.requests[-1].decode() == newer.to_json()
    assert outbox.queued() == outbox.aside() == []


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
        (complaint(401, f"unknown {TOKEN}"), "gpuagent login"),
        (complaint(403, f"weak {TOKEN}"), "gpuagent login"),
        (reply(404), "address"),
        (complaint(404, "Not Found."), "Upgrade it"),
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
    scripted.script = [complaint(status, "is off\x1b[2J", "results.0.work")]
    assert deliver(settings, [a_run(), a_run()]) == Exit.ERROR
    [entry] = outbox.aside()
    assert outbox.queued() == []
    assert "results.0.work: is off [2J" in entry.reason


def test_a_run_that_trips_the_server_does_not_block_the_others(settings, scripted, outbox):
    scripted.script = [reply(500)] * 4
    assert deliver(settings, [a_run(), a_run(), a_run()]) == Exit.QUEUED
    assert len(outbox.queued()) == 1


@pytest.mark.parametrize("status", [400, 409, 413, 422])
@pytest.mark.parametrize("body", ["<h1>No</h1>", "", '{"error": {"code": 400, "message": "no"}}'])
def test_a_proxys_refusal_sets_nothing_aside(settings, scripted, outbox, capsys, status, body):
    scripted.script = [reply(status, body)] * 2
    assert deliver(settings, [a_run(), a_run(), a_run()]) == Exit.QUEUED
    assert (len(scripted.requests), len(outbox.queued()), outbox.aside()) == (3, 2, [])
    assert capsys.readouterr().err.count("proxy") == 1
    assert deliver(settings) == Exit.DONE


def test_a_run_that_a_proxy_hangs_up_on_does_not_block_the_others(settings, scripted, outbox):
    scripted.script = [lambda handler, body: len(body) < 10_000 and receipt(handler, body)] * 9
    large = a_run(notes="x" * 10_000)
    assert deliver(settings, [large, a_run(), a_run()]) == Exit.QUEUED
    assert [entry.read() for entry in outbox.queued()] == [large]


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"HTTP/1.1 200 OK\r\nSlow: ", b"x"),
        (b"HTTP/1.1 200 OK\r\n\r\n", b" "),
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    ],
    ids=["headers", "body", "interim"],
)
def test_an_answer_that_trickles_is_given_up(settings, scripted, outbox, monkeypatch, capsys, start, piece):
    monkeypatch.setattr("gpuagent.delivery.exchange.DEADLINE", 0.2)
    monkeypatch.setattr("gpuagent.delivery.client.ATTEMPTS", 1)
    scripted.script = [without_end(start, piece, 0.02)]
    assert deliver(settings, [a_run(), a_run()]) == Exit.QUEUED
    assert len(outbox.queued()) == 2
    assert "had not finished" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "words"), [(200, "not as gpuboard"), (404, "404")])
def test_an_endless_answer_is_cut_off(settings, scripted, capsys, status, words):
    scripted.script = [without_end(b"HTTP/1.1 %d So\r\n\r\n" % status, b" " * 2**16, 0.001)]
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    assert words in capsys.readouterr().err


def test_the_clock_goes_only_with_runs_that_it_dated(settings, scripted):
    clocks = []

    def note_clock(handler, body):
        clocks.append(handler.headers[CLOCK_HEADER])
        receipt(handler, body)

    scripted.script = [note_clock] * 2
    own, carried = a_run(machine="here"), a_run(machine="there")
    before = datetime.now(UTC)
    assert deliver(replace(settings, machine_id=own.machine.id), [own, carried]) == Exit.DONE
    assert before <= datetime.fromisoformat(clocks[0]) <= datetime.now(UTC)
    assert clocks[1] is None


@pytest.mark.parametrize("year", [2001, 2201])
def test_a_certificate_of_another_time_points_to_the_clock(settings, tmp_path, capsys, year):
    # `openssl req` takes dates only from version 3.4.
    config = "[lab]\ndatabase=index\nserial=serial\nnew_certs_dir=.\ncopy_extensions=copy\n"
    config += "policy=names\n[names]\nCN=supplied"
    write_tree(tmp_path, {"ca.cnf": config, "index": "", "serial": "01"})
    for command in (
        "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab -keyout key.pem -out csr "
        "-addext subjectAltName=IP:127.0.0.1",
        "ca -batch -selfsign -config ca.cnf -name lab -md sha256 -keyfile key.pem -in csr -out ca.pem "
        f"-startdate {year}0101000000Z -enddate {year}0201000000Z",
    ):
        execute("openssl", *command.split(), cwd=tmp_path).check_returncode()
    with serve_tls(tmp_path / "ca.pem", tmp_path / "key.pem") as server:
        assert (
            deliver(replace(settings, server=server.url, ca_file=tmp_path / "ca.pem"), [a_run()])
            == Exit.QUEUED
        )
    said = capsys.readouterr().err
    assert f"clock says {datetime.now(UTC):%Y}" in said
    assert "--ca-file" not in said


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
    with serve_tls(certificate, key) as server:
        url = server.url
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
    monkeypatch.setattr("gpuagent.delivery.client.is_loopback", lambda _: False)
    monkeypatch.setenv("all_proxy", proxy + settings.server.removeprefix("http://"))
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    said = capsys.readouterr().err
    assert "ALL_PROXY" in said
    assert "hunter2" not in said


def test_a_server_that_hangs_up_on_http_may_want_https(settings, scripted, capsys):
    scripted.script = [lambda *_: None] * 4
    assert deliver(settings, [a_run()]) == Exit.QUEUED
    assert "log in with https://" in capsys.readouterr().err
