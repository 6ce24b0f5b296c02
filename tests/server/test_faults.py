"""Real server processes, killed, starved of disk and cut off from their database."""

import os
import resource
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from gpuboard.http.auth import WRITING_THREADS
from tests.server.support import CARD, contents, error_of
from tests.support.postgres import Postgres
from tests.support.runs import lab_of, make_result, make_run
from tests.support.server import GPUBOARD, Server

RESULTS = [make_result(size=size, rate=1e11) for size in range(256, 266)]


def post_until_acknowledged(client, run):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            status = client.post("/api/v1/runs", json=run).status_code
            assert status in (200, 201)
            return
        time.sleep(0.3)
    raise TimeoutError


def results_by_run(server):
    return Counter(row["run"] for row in server.get("/results", limit=10_000)["items"])


def test_sigkill_loses_no_acknowledged_run_and_leaves_none_in_part(database_url, tmp_path):
    batches = [[make_run(machine=f"m{n % 20}", results=RESULTS) for _ in range(3)] for n in range(50)]
    acknowledged = threading.Semaphore(0)

    def deliver(batch):
        for run in batch:
            post_until_acknowledged(server.client, run)
            acknowledged.release()

    with Server(tmp_path, database_url=database_url) as server, ThreadPoolExecutor(50) as clients:
        deliveries = clients.map(deliver, batches)
        for _ in range(2):
            assert all(acknowledged.acquire(timeout=120) for _ in range(30))
            server.stop(signal.SIGKILL)
            server.start()
        list(deliveries)
        runs = [run for batch in batches for run in batch]
        assert results_by_run(server) == {run["id"]: len(RESULTS) for run in runs}
        assert contents(server.store.lab()) == contents(lab_of(*runs))


def test_workers_give_up_the_port_when_their_parent_is_killed(tmp_path):
    with Server(tmp_path, command=GPUBOARD, workers=2) as server:
        server.post(make_run())
        server.client.close()
        server.process.kill()
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(OSError), socket.create_server(("127.0.0.1", server.port)):
                return
            time.sleep(0.1)
        os.killpg(server.process.pid, signal.SIGKILL)
        pytest.fail("The workers kept the port.")


def test_commits_wait_for_the_disk(any_service):
    database = any_service.store.database
    with database.write() as db:
        if database.file:
            modes = [
                db.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("synchronous", "journal_mode")
            ]
            assert modes == [2, "wal"]
        else:
            assert db.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process's files")
def test_a_disk_that_takes_no_more_gives_503_until_it_does(server):
    first, second = make_run(results=RESULTS), make_run(results=RESULTS)
    server.post(first)
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    refused = server.client.post("/api/v1/runs", json=second)
    assert "disk is full" in error_of(refused, 503)["message"]
    assert refused.headers["Retry-After"] == "5"
    assert results_by_run(server) == {first["id"]: len(RESULTS)}

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
    server.post(second)
    assert results_by_run(server) == {first["id"]: len(RESULTS), second["id"]: len(RESULTS)}


def test_reads_go_on_while_many_writes_wait(any_service, monkeypatch):
    def write(n):
        if n % 2:
            return client.put(f"/api/v1/prices/{CARD}", json={"usd": n}).status_code
        return client.post("/api/v1/runs", json=make_run()).status_code

    client, turned_away = any_service.client, threading.Semaphore(0)
    monkeypatch.setattr("gpuboard.http.auth.LOCK_SECONDS", 0.3)
    with ThreadPoolExecutor(90) as clients:
        with any_service.store.change():
            writes = [clients.submit(write, n) for n in range(90)]
            for one in writes:
                one.add_done_callback(lambda _: turned_away.release())
            assert all(turned_away.acquire(timeout=20) for _ in range(90 - WRITING_THREADS))
            for path in ("/healthz", "/api/v1/runs", "/api/v1/tokens"):
                assert client.get(path).status_code == 200
            assert sum(not one.done() for one in writes) == WRITING_THREADS
        statuses = Counter(one.result() for one in writes)
    assert (statuses[201] + statuses[204], statuses[503]) == (WRITING_THREADS, 90 - WRITING_THREADS)
    any_service.post(make_run())


def test_a_database_outage_gives_503_and_passes(tmp_path):
    with Postgres() as postgres, Server(tmp_path, database_url=postgres.new_database()) as server:
        run = make_run()
        server.post(make_run())
        postgres.stop("immediate")
        error_of(server.client.post("/api/v1/runs", json=run), 503)
        error_of(server.client.get("/healthz"), 503)
        page = server.client.get("/")
        assert (page.status_code, page.headers["Content-Type"][:9]) == (503, "text/html")
        postgres.start()
        server.post(run)
        assert len(results_by_run(server)) == 2
        assert postgres.password not in server.log.read_text()

        # A restart between requests is not noticed at all.
        postgres.stop()
        postgres.start()
        server.post(make_run())
        assert len(results_by_run(server)) == 3


def test_replicas_start_together_and_agree_at_once(postgres, tmp_path):
    url = postgres.new_database()
    one, other = Server(tmp_path, False, url, GPUBOARD, workers=2), Server(tmp_path, False, url)
    runs = [make_run(machine=f"m{n % 3}", results=[make_result(rate=(n + 1) * 1e10)]) for n in range(30)]
    one.launch()
    other.launch()
    with one, other, ThreadPoolExecutor(8) as clients:
        sent = [(server, run) for run in runs for server in (one, other)]
        statuses = clients.map(
            lambda pair: pair[0].client.post("/api/v1/runs", json=pair[1]).status_code, sent
        )
        assert Counter(statuses) == {201: 30, 200: 30}
        assert contents(one.store.lab()) == contents(lab_of(*runs))
        for writer, reader in ((one, other), (other, one)):
            writer.post(make_run(machine=f"port-{writer.port}"))
            assert reader.get(f"/machines/port-{writer.port}")["devices"][0]["card"] == CARD
        assert one.get("/machines") == other.get("/machines")
        assert (one.log.read_text() + other.log.read_text()).count("/sign-in?token=") == 1
