import csv
import io
import json
from datetime import UTC, datetime

import pytest
from msgspec import structs
from sqlalchemy import Engine, event

from gpuagent import report
from gpuboard import catalog
from gpuboard.store import admin, reference
from tests.server.support import CARD, GEMM, error_of, figure
from tests.support.runs import make_result, make_run, store_runs


def day(number):
    return datetime(2026, 3, number, 12, tzinfo=UTC)


def fill(service):
    fft = make_result("fft", "fp64", 512, "opencl", rate=1e9)
    store_runs(
        service.store,
        [
            make_run(
                machine="a", at=day(1), results=[make_result(), fft, make_result("pi", status="skipped")]
            ),
            make_run(machine="b", at=day(2), results=[make_result(), make_result("pi", checked=False)]),
            make_run("GeForce GTX 580", 16, "b", at=day(3), results=[fft]),
        ],
    )


FILTERS = {
    "": "b:fft b:gemm b:pi a:gemm a:fft a:pi",
    "card=geforce-gtx-580": "b:fft",
    "card=geforce-gt-720": "",
    "machine=a": "a:gemm a:fft a:pi",
    f"machine=id-b&card={CARD}": "b:gemm b:pi",
    "device=3": "b:fft",
    "workload=fft&workload=pi": "b:fft b:pi a:fft a:pi",
    "precision=fp64&backend=opencl&size=512": "b:fft a:fft",
    "implementation=cuBLAS": "b:gemm a:gemm",
    "verdict=skipped": "a:pi",
    "origin=imported": "b:pi",
    "origin=measured&workload=pi": "a:pi",
    "since=2026-03-02&until=2026-03-03": "b:gemm b:pi",
    "since=2026-03-03T13:00:00%2B02:00": "b:fft",
    "retracted=true": "",
}


def test_each_filter_selects_the_same_rows_in_json_and_csv(any_service):
    fill(any_service)
    for query, expected in FILTERS.items():
        as_csv = csv.DictReader(io.StringIO(any_service.client.get(f"/api/v1/results.csv?{query}").text))
        for rows in (any_service.get(f"/results?{query}")["items"], as_csv):
            assert " ".join(f"{row['machine']}:{row['workload']}" for row in rows) == expected, query
    assert [run["machine"] for run in any_service.get("/runs", card=CARD)["items"]] == ["b", "a"]
    assert [machine["name"] for machine in any_service.get("/machines", card="geforce-gtx-580")["items"]] == [
        "b"
    ]


def test_a_retracted_result_passes_only_as_retracted_and_can_still_be_found(any_service):
    own = make_result("mine", implementation="MATLAB")
    withdrawn = make_run("Acme 9000", machine="b", results=[own, make_result(status="wrong")])
    any_service.post(make_run(machine="a"), withdrawn)
    any_service.client.post(f"/api/v1/runs/{withdrawn['id']}/retract").raise_for_status()
    for query, expected in {
        "verdict=clean": "a:clean",
        "verdict=wrong": "",
        "verdict=retracted": "b:retracted b:retracted",
        "verdict=retracted&verdict=clean&workload=gemm": "b:retracted a:clean",
        "workload=mine": "b:retracted",
        "implementation=MATLAB": "b:retracted",
        "card=acme-9000-5sm": "b:retracted b:retracted",
        "device=2": "b:retracted b:retracted",
    }.items():
        rows = any_service.get(f"/results?{query}")["items"]
        assert " ".join(f"{row['machine']}:{row['verdict']}" for row in rows) == expected, query


def test_a_case_is_found_however_many_devices_tried_it_and_whenever(any_service):
    late = [make_result(size=512), make_result("check-copy", size=9)]
    store_runs(any_service.store, [make_run(machine=f"m{n}") for n in range(30)])
    any_service.post(make_run(machine="m3", results=late))
    for rebuilt in (False, True):
        counts = [len(any_service.get("/results", size=size)["items"]) for size in (2048, 512, 9, 7)]
        assert counts == [30, 1, 1, 0], rebuilt
        with any_service.store.change() as change:
            change.db.exec_driver_sql("DELETE FROM windows")
        admin.rebuild_all(any_service.store)


@pytest.mark.parametrize("query", ["verdict=wrong", "size=7", "origin=imported", "verdict=retracted"])
def test_a_search_that_finds_nothing_reads_no_ordinary_result(service, query):
    store_runs(service.store, [make_run()])
    asked = []

    def note(_connection, _cursor, statement, parameters, *_):
        asked.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        assert service.get(f"/results?{query}")["items"] == []
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    [(statement, parameters)] = [each for each in asked if "FROM results" in each[0]]
    with service.store.database.read() as db:
        plan = db.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all()
    assert "COVERING INDEX ix_results_unusual" in str(plan)


def test_a_mistake_gives_near_matches(service):
    fill(service)
    for url, status, suggestion in [
        ("results?crad=x", 422, "card"),
        ("ranking?precison=fp64", 422, "precision"),
        ("results?card=gtx-960m", 404, CARD),
        ("runs?machine=A", 404, "a"),
        ("results.csv?workload=gem", 404, "gemm"),
        ("results?precision=fp46", 404, "fp64"),
        ("results?backend=CUDA", 404, "cuda"),
        ("history?device=1&workload=ftt", 404, "fft"),
    ]:
        assert suggestion in error_of(service.client.get(f"/api/v1/{url}"), status)["suggestions"], url
    for field, value in [
        ("limit", 0),
        ("cursor", "x"),
        ("since", "soon"),
        ("until", "0001-01-01T00:00+09:00"),
    ]:
        assert error_of(service.client.get("/api/v1/runs", params={field: value}), 422)["field"] == field
    error_of(service.client.get("/api/v1/nothing"), 404)
    error_of(service.client.delete("/api/v1/runs"), 405)


def test_a_number_is_not_taken_for_unix_time(service):
    for typed in ("2027", "20261201", "202612011200", "2026.12", "-1", "1798761600"):
        for path, field in (("runs", "since"), ("results.csv", "until")):
            error = error_of(service.client.get(f"/api/v1/{path}", params={field: typed}), 422)
            assert (error["field"], "such as 2027-01-31" in error["message"]) == (field, True)


@pytest.mark.parametrize(("path", "limit"), [("/runs", 7), ("/results", 13), ("/machines", 9)])
def test_paging_is_stable_while_runs_arrive(any_service, path, limit):
    results = [make_result(size=size) for size in (512, 256, 1024)]
    store_runs(any_service.store, [make_run(machine=f"m{n}", results=results) for n in range(30)])
    expected, seen, query = any_service.get(path, limit=1000)["items"], [], {}
    while query.get("cursor", "") is not None:
        page = any_service.get(path, limit=limit, **query)
        seen += page["items"]
        query["cursor"] = page["next"]
        any_service.post(make_run(machine="late", at=day(1)))
    assert seen == expected
    assert len(seen) == (90 if path == "/results" else 30)


def test_history_is_in_order_of_measurement_without_retracted_runs(any_service):
    runs = [make_run(at=day(n), driver=str(n), results=[make_result(rate=n * 1e11)]) for n in (3, 1, 4, 2)]
    any_service.post(*runs)
    any_service.client.post(f"/api/v1/runs/{runs[0]['id']}/retract")
    points = any_service.get("/history", device=1, workload="gemm", limit=2)["items"]
    assert [(point["driver"], round(point["rate"] / 1e11)) for point in points] == [("2", 2), ("4", 4)]

    any_service.post(make_run(results=[make_result(size=512)]))
    unclear = error_of(any_service.client.get("/api/v1/history?device=1&workload=gemm"), 422)
    assert (unclear["field"], unclear["suggestions"]) == ("size", ["512", "2048"])


def test_a_machine_shows_its_figures_and_gaps(service):
    fill(service)
    [device] = service.get("/machines/a")["devices"]
    assert {row["workload"]: row["rate"] for row in device["figures"]} == pytest.approx(
        {"gemm": 1e12, "fft": 1e9}
    )
    assert [(gap["workload"], gap["reason"]) for gap in device["gaps"]] == [("pi", "a synthetic reason")]


def test_names_stay_text_in_csv_cells(service):
    service.post(make_run(machine='=SUM(1,"2")', driver="@x", results=[make_result(implementation="-1+1")]))
    [row] = csv.DictReader(io.StringIO(service.client.get("/api/v1/results.csv").text))
    assert (row["machine"], row["driver"], row["implementation"]) == ('\'=SUM(1,"2")', "'@x", "'-1+1")


@pytest.fixture
def shipped(monkeypatch):
    """One synthetic run in place of those that ship."""
    run = report.read_run(json.dumps(make_run(results=[make_result(rate=5e11), make_result("pi")])))
    monkeypatch.setattr(catalog, "reference_runs", lambda: (run,))
    caches = (reference.reference_runs, reference.reference_devices)
    for cache in caches:
        cache.cache_clear()
    yield run
    for cache in caches:
        cache.cache_clear()


def test_reference_runs_give_figures_of_their_own_and_are_listed_only_when_asked_for(shipped, service):
    assert [service.get(path)["items"] for path in ("/runs", "/results", "/machines")] == [[], [], []]
    assert [run["id"] for run in service.get("/runs", origin="reference")["items"]] == [str(shipped.id)]
    [row] = service.get("/results", origin="reference", workload="gemm", card=CARD)["items"]
    assert (row["origin"], row["rate"]) == ("reference", pytest.approx(5e11))
    assert service.get(f"/runs/{shipped.id}")["origin"] == "reference"
    error_of(service.client.post("/api/v1/runs", content=shipped.to_json()), 409)

    service.post(make_run())
    assert figure(service).rate == pytest.approx(1e12)
    assert figure(service, series=structs.replace(GEMM, origin="reference")).rate == pytest.approx(5e11)
