"""Notifications, to a webhook on this machine."""

import json
import queue
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

import pytest

from gpuboard.findings import notifying
from gpuboard.store import Store, admin, tables
from tests.findings.labs import NOW, daily, found
from tests.findings.watched_lab import WatchedLab
from tests.support.runs import make_result, make_run
from tests.support.server import GPUBOARD, Server, environment

WRONG = [make_result(status="wrong")]
SECRET = "s3cr3t"
HASTY = """from gpuboard.findings import notifying, watcher
notifying.LULL /= 10
watcher._PAUSE_SECONDS = watcher._LONGEST_PAUSE_SECONDS = 0.2"""


@pytest.fixture
def hook():
    """Keeps what it accepts in `messages`, and refuses as many as `refusals` holds."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not (status := server.refusals and server.refusals.pop()):
                server.messages.put(message)
            self.send_response(status or 200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.refusals = queue.Queue(), []
        server.url = f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_two_replicas_tell_once_and_again_if_the_receiver_was_down(database_url, tmp_path, hook):
    one, other = (
        Server(tmp_path, database_url=database_url, prelude=HASTY, notify=hook.url) for _ in range(2)
    )
    other.launch()
    with other, one:
        hook.refusals.append(503)
        run = make_run(results=WRONG, at=datetime.now(UTC))
        one.post(run)
        assert hook.messages.get(timeout=60)["title"] == "gpuboard: 1 wrong answer opened"
        other.post(make_run(results=WRONG, at=datetime.now(UTC)))
        assert hook.messages.get(timeout=60)["title"] == "gpuboard: 1 wrong answer worsened"
        with one.store.change() as change:
            admin.set_retracted(change, tables.runs.c.seq > 0, True)
        assert hook.messages.get(timeout=60)["title"] == "gpuboard: 1 wrong answer cleared"
    assert hook.messages.empty()
    logs = one.log.read_text() + other.log.read_text()
    assert logs.count("Notifying address 1 (json) failed") == 1
    assert SECRET not in logs


@pytest.fixture
def told(service, hook):
    """Gives the messages that are sent so many seconds from now."""
    receiver = notifying.Receiver(1, hook.url)
    notifying.subscribe(service.store, [receiver], datetime.now(UTC))

    def after(seconds):
        service.app.state.watcher.recorded()
        notifying.tell(service.store, receiver, "http://lab", datetime.now(UTC) + timedelta(seconds=seconds))
        return [hook.messages.get() for _ in range(hook.messages.qsize())]

    return after


def test_a_burst_is_one_message_in_which_users_text_is_no_markup(service, told):
    reason = "<!channel> @everyone [a](http://b)"
    wrong = [
        make_run(machine=f"m{n}", results=[make_result(status="wrong", reason=reason)]) for n in range(30)
    ]
    found(service, wrong, daily("gone", [1] * 5, until=20))
    assert told(-5) == []
    [message] = told(11)
    assert message["title"] == "gpuboard: 30 wrong answers opened and 1 silent machine opened"
    assert "And 21 more: http://lab/findings" in message["message"]
    assert not any(markup in message["message"] for markup in ("<!", "@everyone", "]("))


def test_a_slow_roll_out_is_one_message(service, told):
    counts = []
    for name in "abc":
        found(service, daily(name, [1] * 5 + [0.9] * 3, driver=["1"] * 5 + ["2"] * 3))
        counts.append(len(told(60 * (1 + len(counts)))))
    assert counts == [1, 0, 0]


def test_a_test_message_says_which_address_failed_and_shows_no_secret(hook):
    def send(addresses):
        settings = environment("sqlite:///unused", notify=addresses)
        return subprocess.run(
            [*GPUBOARD, "finding", "test-message"], env=settings, capture_output=True, text=True
        )

    hook.refusals.append(403)
    done = send(f"{hook.url} {hook.url}2")
    assert (done.returncode, hook.messages.get_nowait()["title"]) == (1, "gpuboard: a test")
    assert "Could not send to address 1 (json)" in done.stderr
    assert SECRET not in done.stderr


def test_a_bulk_load_is_one_message_and_holds_up_no_other(database_url):
    def round_(*runs):
        """Half a minute, in which an old run arrives every five seconds."""
        for step in range(6):
            lab.deliver([*daily(f"old-{next(loaded)}", [WRONG], until=30), *(runs if step == 0 else ())])
            lab.wait(5)
        return lab.inbox.titles()

    with Store(database_url) as store:
        lab, loaded = WatchedLab(store, NOW), count()
        assert round_() == []
        assert round_(make_run(results=WRONG, at=lab.now)) == ["gpuboard: 1 wrong answer opened"]
        lab.now += timedelta(hours=2)
        assert round_() == []
        lab.wait(30)
        assert lab.inbox.titles() == ["gpuboard: 18 wrong answers opened"]


def test_a_new_receiver_hears_nothing_of_an_earlier_load(service):
    service.post(*daily("a", [WRONG], until=30))
    service.app.state.watcher.recorded()
    lab = WatchedLab(service.store, datetime.now(UTC) + timedelta(minutes=1))
    lab.wait(60)
    assert lab.inbox.titles() == []


@pytest.mark.parametrize("acknowledged", [False, True])
def test_a_finding_that_wavers_is_told_as_cleared_once_it_stays_so(tmp_path, acknowledged):
    speeds = [0.92] * 5 + ([0.95] * 2 + [0.92] * 5) * 4 + [0.95] * 10
    machines = [daily("a", speeds), *(daily(f"twin-{n}", [1] * len(speeds)) for n in range(4))]
    with Store(f"sqlite:///{tmp_path}/lab.db") as store:
        lab, states = WatchedLab(store, NOW - timedelta(days=len(speeds))), []
        for runs in zip(*machines, strict=True):
            lab.now = datetime.fromisoformat(runs[0]["started_at"])
            current = lab.deliver(runs)
            for finding in current.open if acknowledged else ():
                lab.watcher.acknowledge(finding.id, "admin", None)
            states.append(bool(current.findings))
            lab.wait(30)
    assert sum(before != after for before, after in pairwise(states)) == 10
    actions = [title.removeprefix("gpuboard: 1 slow twin ") for title in lab.inbox.titles()]
    assert actions == ["opened", "cleared", "returned", "cleared"]
