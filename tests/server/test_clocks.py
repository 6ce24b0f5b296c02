"""A run is filed at the time that the server believes."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.report import CLOCK_HEADER, read_run
from gpuboard.store import Store, admin
from gpuboard.store.archive import export_lines, load_export
from gpuboard.store.dating import EARLIEST_MEASURED, TOLERANCE, believed_start
from tests.findings.labs import daily, only
from tests.server.support import contents, error_of
from tests.support.runs import make_result, make_run, store_runs

ARRIVAL = datetime(2027, 6, 1, tzinfo=UTC)
RIGHT, HOUR, DAY, YEAR = (timedelta(hours=hours) for hours in (0, 1, 24, 24 * 365))


def believed(at, offset=None, **result):
    run = read_run(json.dumps(make_run(at=at, results=[make_result(**result)])))
    return believed_start(run, ARRIVAL, offset)


@pytest.mark.parametrize(
    ("age", "off_at_the_run", "off_at_sending", "believed_age"),
    [
        (400 * DAY, RIGHT, None, 400 * DAY),
        (400 * DAY, RIGHT, HOUR / 60, 400 * DAY),
        (DAY, -8 * YEAR, None, RIGHT),
        (DAY, YEAR, None, RIGHT),
        (RIGHT, 3 * HOUR, None, RIGHT),
        (2 * DAY, 3 * HOUR, 3 * HOUR, 2 * DAY),
        (2 * DAY, -3 * HOUR, -3 * HOUR, 2 * DAY),
        (DAY, YEAR, YEAR, DAY),
        (90 * DAY, -57 * YEAR, -57 * YEAR, 90 * DAY),
        (DAY, RIGHT, -8 * YEAR, DAY),
        (DAY, RIGHT, YEAR, DAY),
        (DAY, -57 * YEAR, RIGHT, RIGHT),
        (DAY, -57 * YEAR, -8 * YEAR, RIGHT),
    ],
)
def test_the_believed_start(age, off_at_the_run, off_at_sending, believed_age):
    assert believed(ARRIVAL - age + off_at_the_run, off_at_sending) == ARRIVAL - believed_age


def test_imported_timings_keep_their_dates():
    for at in (ARRIVAL - 15 * YEAR, ARRIVAL + 12 * HOUR):
        assert believed(at, checked=False) == at


def test_a_server_whose_own_clock_was_reset_corrects_nothing():
    run = read_run(json.dumps(make_run(at=ARRIVAL)))
    assert believed_start(run, ARRIVAL - 50 * YEAR, 50 * YEAR) == ARRIVAL


times = st.integers(-2020, 7970).map(lambda years: ARRIVAL + years * YEAR)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(times, times)
def test_any_two_clocks_give_a_possible_time(at, clock):
    assert EARLIEST_MEASURED <= believed(at, clock - ARRIVAL) <= ARRIVAL + TOLERANCE


def test_a_clock_reset_to_2019_hides_no_slow_card(any_service, tmp_path):
    service, store = any_service, any_service.store
    store_runs(store, daily("reset", [1] * 5, until=1), on_time=True)
    slow = [
        make_run(machine="reset", at=datetime(2019, 1, day, tzinfo=UTC), results=[make_result(rate=5e10)])
        for day in (1, 2, 3)
    ]
    service.post(*slow)
    assert only(service.get("/findings")["items"], "change")["effect"] == pytest.approx(-0.5, abs=0.02)

    shown = service.get(f"/runs/{slow[0]['id']}")
    assert (shown["started_at"], shown["dated_at"]) == ("2019-01-01T00:00:00Z", shown["received_at"])
    assert "it said 2019-01-01" in service.client.get(f"/runs/{slow[0]['id']}").text
    assert service.client.post("/api/v1/runs", json=slow[0]).status_code == 200
    assert service.get("/runs", until="2025-01-01")["items"] == []
    before = contents(store.lab())
    admin.rebuild_all(store)
    assert contents(store.lab()) == before


def test_the_senders_clock_shifts_a_run_and_an_export_keeps_that(any_service, tmp_path):
    service, clock = any_service, datetime(1970, 1, 9, tzinfo=UTC)
    run = make_run(at=clock - 2 * DAY, results=[make_result(status="wrong")])
    error_of(service.client.post("/api/v1/runs", json=run, headers={CLOCK_HEADER: "noon"}), 422)
    service.client.post("/api/v1/runs", json=run, headers={CLOCK_HEADER: clock.isoformat()})
    since = datetime.fromisoformat(only(service.get("/findings")["items"], "wrong_answer")["since"])
    assert abs(datetime.now(UTC) - 2 * DAY - since) < HOUR
    with Store(f"sqlite:///{tmp_path}/moved.db") as moved:
        with moved.change(settings=True) as change:
            load_export(change, export_lines(service.store))
        assert contents(moved.lab()) == contents(service.store.lab())
