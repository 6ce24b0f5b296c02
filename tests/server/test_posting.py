import codecs
import json
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import pytest

from gpuboard.documents import parse_run
from gpuboard.errors import Problem
from gpuboard.store import Store
from tests.server.support import CARD, contents, error_of, figure
from tests.support.runs import make_result, make_run
from tests.support.server import Service

RUNS = "/api/v1/runs"


def test_a_run_is_stored_once_however_it_is_sent_again(any_service):
    run = make_run()
    receipt = any_service.post(run)
    assert (receipt["url"], receipt["card"]) == (f"http://127.0.0.1/runs/{run['id']}", CARD)

    respelled = codecs.BOM_UTF8 + json.dumps(run, indent=2, sort_keys=True).encode()
    replay = any_service.client.post(RUNS, content=respelled)
    assert (replay.status_code, replay.json()) == (200, receipt)

    changed = any_service.client.post(RUNS, json=run | {"results": [make_result(rate=5e11)]})
    assert error_of(changed, 409)["field"] == "id"
    assert len(any_service.get("/results")["items"]) == 1
    assert figure(any_service).rate == pytest.approx(1e12)


def test_the_worker_that_stored_a_run_sees_the_lab_as_any_other_does(any_service):
    with Store(any_service.database_url) as other:
        any_service.post(make_run(software={"cupy": "14"}))
        any_service.client.patch("/api/v1/machines/lab-07", json={"name": "desk"}).raise_for_status()
        any_service.client.put(f"/api/v1/matches/{CARD}", json={"card": "geforce-gtx-580"}).raise_for_status()
        results = [make_result(flags=["noisy"], end_to_end_seconds=1), make_result("pi", status="failed")]
        any_service.post(make_run(results=results), make_run(machine="new"))
        assert contents(any_service.store.lab()) == contents(other.lab())


def test_unknown_fields_and_the_instant_are_kept(any_service):
    at = datetime(2026, 3, 1, 23, 30, tzinfo=timezone(timedelta(hours=-8)))
    run = make_run(at=at, fans=2, results=[make_result(novel={"a": [1, None]})]) | {"site": "east"}
    any_service.post(run)
    stored = any_service.get(f"/runs/{run['id']}")
    assert (stored["site"], stored["device"]["fans"], stored["card"]) == ("east", 2, CARD)
    assert stored["results"][0] == run["results"][0] | {"rate": pytest.approx(1e12), "verdict": "clean"}
    assert any_service.get("/runs")["items"][0]["started_at"] == "2026-03-02T07:30:00Z"


def test_a_failure_in_mid_write_stores_nothing(any_service, monkeypatch):
    run = make_run()
    with monkeypatch.context() as patch:
        patch.setattr("gpuboard.store.filing.add_results", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            any_service.client.post(RUNS, json=run)
    assert any_service.get("/runs")["items"] == any_service.get("/machines")["items"] == []
    any_service.post(run)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def with_result(**fields):
    return make_run(results=[make_result() | fields])


BAD_RUNS = {
    "NaN": (with_result(seconds=[float("nan")]), "results[0].seconds[0]"),
    "infinity": (with_result(seconds=[1, float("inf")]), "results[0].seconds[1]"),
    "zero time": (with_result(seconds=[0]), "results[0].seconds[0]"),
    "negative time": (with_result(seconds=[-1]), "results[0].seconds[0]"),
    "rate overflows": (with_result(seconds=[1e-320]), "results[0].seconds[0]"),
    "too many samples": (with_result(seconds=[1] * 201), "results[0].seconds"),
    "wrong work": (with_result(work=2048**3), "results[0].work"),
    "no reason": (make_run(results=[make_result(status="failed", reason=None)]), "results[0].reason"),
    "same result twice": (make_run(results=[make_result(), make_result()]), "results"),
    "too many results": (make_run(results=[make_result(size=n) for n in range(1, 2002)]), "results"),
    "NUL": (make_run(driver="5\0"), "device.driver"),
    "terminal escape": (make_run(driver="\x1b[2J"), "device.driver"),
    "lone surrogate": (make_run(driver="\ud800"), "device.driver"),
    "end of time": (make_run(at=datetime(9999, 1, 1, tzinfo=UTC)), "started_at"),
    "no time zone": (make_run() | {"started_at": "2026-01-01T10:00:00"}, "started_at"),
    "unknown schema": (make_run() | {"schema": 2}, "schema"),
    "NaN in an unknown field": (with_result(telemetry={"x": [float("nan")]}), "results[0].telemetry.x[0]"),
    "NUL in an unknown key": (make_run() | {"a\0": 1}, "a\\x00"),
    "huge integer": (make_run(serial=10**30), "device.serial"),
    "long unknown list": (make_run() | {"x": [0] * 10_001}, "x"),
    "deep": (make_run() | {"x": nested(40)}, "x" + "[0]" * 32),
    "deeper than the parser goes": (make_run() | {"x": nested(300)}, "x" + "[0]" * 32),
}


def test_bad_input_names_the_field_and_stores_nothing(any_service):
    responses = {
        name: any_service.client.post(RUNS, content=json.dumps(run)) for name, (run, _) in BAD_RUNS.items()
    }
    fields = {name: error_of(response, 422)["field"] for name, response in responses.items()}
    assert fields == {name: field for name, (_, field) in BAD_RUNS.items()}
    for body in (b"", b"{", b"[]", b"null", b"\xff\xfe", b"[" * 100_000):
        assert error_of(any_service.client.post(RUNS, content=body), 422)["message"]
    error_of(any_service.client.post(RUNS, json=make_run(results=[{}] * 400_000)), 413)
    assert any_service.get("/runs")["items"] == []


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"software": dict.fromkeys(map(str, range(60_000)), 1)}, "software"),
        ({"software": dict.fromkeys(map(str, range(9_000)), 1)}, "software"),
        ({"results": [{"x": [[{"a": 1}] * 100] * 300}]}, "results[0].workload"),
        ({"device": {"x": [[{"a": 1}] * 100] * 300}}, "device.id"),
    ],
    ids=["very-many-facts", "many-facts", "bulky-result", "bulky-device"],
)
def test_a_refusal_takes_little_more_memory_than_reading_the_document(changes, field):
    document = json.dumps(make_run() | changes).encode()
    parse_run(json.dumps(make_run()).encode())
    tracemalloc.start()
    try:
        json.loads(document)
        _, reading = tracemalloc.get_traced_memory()
        with pytest.raises(Problem) as refusal:
            parse_run(document)
        _, refusing = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert refusal.value.field == field
    assert refusing < 2 * reading


def test_a_large_run_is_accepted(service):
    service.post(make_run(results=[make_result(size=n) | {"seconds": [0.5] * 200} for n in range(2, 300)]))


def test_bodies_past_the_limit_are_refused(tmp_path):
    with Service(f"sqlite:///{tmp_path}/lab.db", max_body_bytes=100_000) as service:
        assert "100,000 bytes" in error_of(service.client.post(RUNS, content=b" " * 100_001), 413)["message"]
        error_of(service.client.post(RUNS, content=iter([b" " * 60_000] * 2)), 413)
        error_of(service.client.post("/api/v1/tokens", json={"name": "x" * 70_000}), 413)
        service.post(make_run() | {"padding": "x" * 90_000})


def test_requests_past_the_rate_limit_are_refused_until_the_next_minute(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuboard.http.middleware._this_minute", lambda: 1)
    with Service(f"sqlite:///{tmp_path}/lab.db", requests_per_minute=3) as service:
        responses = [service.client.get("/api/v1/runs") for _ in range(4)]
        assert [response.status_code for response in responses] == [200, 200, 200, 429]
        assert responses[-1].headers["Retry-After"] == "60"
        monkeypatch.setattr("gpuboard.http.middleware._this_minute", lambda: 2)
        assert service.client.get("/api/v1/runs").status_code == 200
