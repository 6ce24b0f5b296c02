import statistics
import tracemalloc
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from gpuboard.figures import Figure, FigureTable, across_devices
from gpuboard.store import Store, admin, windows
from tests.findings.labs import daily
from tests.server.support import CARD, GEMM, contents
from tests.support.runs import lab_of, make_result, make_run, store_runs

G = 1e9


def run_at(rate, machine="a", **fields):
    return make_run(machine=machine, results=[make_result(rate=rate * G, **fields)])


def card_figure(*runs):
    return lab_of(*runs).cards[CARD].figures.get(GEMM)


def test_a_device_counts_its_last_five_results():
    figure = card_figure(*(run_at(rate) for rate in (900, 900, 900, 100, 110, 120, 130, 990)))
    assert figure.rate == pytest.approx(120 * G)


def test_a_machine_that_submits_often_counts_once():
    figure = card_figure(*(run_at(900) for _ in range(9)), run_at(100, "b"), run_at(200, "c"))
    assert (figure.rate, figure.low, figure.high) == pytest.approx((200 * G, 100 * G, 900 * G))
    assert (figure.count, figure.spread) == (3, pytest.approx(4))


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"flags": ["contended"]}, "contended"),
        ({"rate": 50_000}, "impossible"),
        ({"status": "wrong"}, "wrong"),
    ],
)
def test_spoiled_results_stay_visible_and_out_of_figures(fields, verdict):
    record = lab_of(run_at(500), run_at(**{"rate": 100} | fields)).cards[CARD]
    assert record.figures[GEMM].rate == pytest.approx(500 * G)
    assert record.devices[0].gaps[GEMM].verdict == verdict


@pytest.mark.parametrize("flag", ["power_capped", "host_clock", "from_a_newer_agent"])
def test_harmless_flags_leave_a_result_clean(flag):
    figure = card_figure(run_at(500), run_at(300, flags=[flag]))
    assert (figure.rate, figure.flags) == (pytest.approx(400 * G), ())


def test_a_flagged_result_stands_in_only_where_there_is_no_clean_one():
    hot = run_at(300, flags=["throttled", "power_capped"])
    assert card_figure(hot).flags == ("throttled",)
    for clean in (run_at(500), run_at(500, "b")):
        figure = card_figure(clean, hot)
        assert (figure.rate, figure.flags) == (pytest.approx(500 * G), ())


@pytest.mark.parametrize("flag", ["throttled", "noisy"])
@pytest.mark.parametrize(("slow_runs", "rate"), [(2, 500), (3, 250), (9, 250)])
def test_clean_results_give_way_once_most_of_the_last_five_are_flagged(flag, slow_runs, rate):
    runs = [run_at(500) for _ in range(5)] + [run_at(250, flags=[flag]) for _ in range(slow_runs)]
    figure = card_figure(*runs)
    assert (figure.rate, bool(figure.flags)) == (pytest.approx(rate * G), rate < 500)


@pytest.mark.parametrize(("days", "rate"), [(20, 100), (40, 50)])
def test_results_that_the_host_slowed_take_over_only_after_a_month(days, rate):
    unplugged = [make_result(rate=50 * G, flags=["on_battery"])]
    assert card_figure(*daily("a", [1] + [unplugged] * days)).rate == pytest.approx(rate * G, rel=0.01)


@pytest.mark.parametrize(
    ("status", "runs", "kept"), [("failed", 4, True), ("wrong", 5, False), ("skipped", 9, True)]
)
def test_five_failures_in_a_row_leave_no_figure(status, runs, kept):
    assert bool(card_figure(run_at(500), *(run_at(1, status=status) for _ in range(runs)))) == kept


def test_a_sustained_rate_goes_when_the_device_changes():
    sustained = {"duration": 30, "seconds": 2 * 2048**3 / (400 * G)}
    figure = card_figure(run_at(500, sustained=sustained), *(run_at(250) for _ in range(5)))
    assert figure.sustained_rate is None


def test_a_machines_page_does_not_lead_with_a_sweep_from_better_days(service):
    sweep = [make_result(size=8192, rate=110 * G)]
    store_runs(service.store, daily("a", [1, sweep] + [0.5] * 12))
    assert service.get("/fleet/a")["figures"][0]["figure"]["rate"] == pytest.approx(50 * G, rel=0.01)
    assert service.get("/fleet/a", size=8192)["history"]["size"] == 8192


def test_origins_and_versions_are_never_mixed():
    figures = lab_of(run_at(500), run_at(100, checked=False), run_at(200, version=2)).cards[CARD].figures
    rates = {(series.origin, series.version): round(figure.rate / G) for series, figure in figures.items()}
    assert rates == {("measured", 1): 500, ("imported", 1): 100, ("measured", 2): 200}


def test_a_sustained_rate_outlives_later_bursts():
    work = 2 * 2048**3
    sustained = {"duration": 30, "seconds": work / (400 * G), "joules": 60 * work / (400 * G)}
    later = [run_at(500, end_to_end_seconds=work / (50 * G), telemetry={"power_watts": 0}) for _ in range(5)]
    figure = card_figure(run_at(500, sustained=sustained), *later)
    assert (figure.sustained_rate, figure.sustained_watts) == pytest.approx((400 * G, 60))
    assert (figure.end_to_end_rate, figure.watts) == (pytest.approx(50 * G), None)


def test_diagnostics_never_rank_and_a_users_own_workload_does():
    results = [make_result("check-copy"), make_result("parity@0123456789ab", unit="bit", rate=5)]
    figures = lab_of(make_run(results=results)).cards[CARD].figures
    assert [(series.workload, figure.unit) for series, figure in figures.items()] == [
        ("parity@0123456789ab", "bit")
    ]


def test_a_swapped_card_starts_a_history_and_a_moved_one_keeps_its_own():
    lab = lab_of(
        make_run(device="slot-0", machine="a"),
        make_run("NVIDIA GeForce GTX 960M", device="slot-0", machine="b", driver="590.1"),
        make_run("GeForce GTX 580", 16, device="slot-0", machine="b"),
    )
    assert [(d.card.slug, d.run_count) for d in lab.devices_of("id-b")] == [(CARD, 2), ("geforce-gtx-580", 1)]
    assert lab.devices_of("id-a") == []


def test_a_card_that_becomes_unreachable_stays_the_same_device():
    working = make_run("Acme 9000", 40, device="gpu")
    lost = make_run("Acme 9000", None, device="gpu", results=[], unreachable="no driver")
    [device] = lab_of(working, lost).devices_of("id-lab-07")
    assert (device.card.slug, device.facts.unreachable) == ("acme-9000-40sm", "no driver")


def test_only_the_card_that_changed_is_worked_out_again(service):
    service.post(make_run(), make_run("GeForce GTX 580", 16))
    before = service.store.lab()
    assert service.store.lab() is before
    service.post(make_run())
    after = service.store.lab()
    assert after.cards["geforce-gtx-580"] is before.cards["geforce-gtx-580"]
    assert after.cards[CARD] is not before.cards[CARD]


rates = st.floats(1, 1e15)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.dictionaries(st.integers(1, 4), st.tuples(rates, st.none() | rates)), min_size=1, max_size=6)
)
def test_the_packed_median_equals_the_plain_one(devices):
    tables = [
        FigureTable(
            {
                structs.replace(GEMM, size=n): Figure(r, "flop", r, r, 1, watts=w)
                for n, (r, w) in device.items()
            }
        )
        for device in devices
    ]
    expected = {}
    for size in {size for device in devices for size in device}:
        rates, watts = zip(*(device[size] for device in devices if size in device), strict=True)
        power = statistics.median(filter(None, watts)) if any(watts) else None
        median = statistics.median(rates)
        expected[structs.replace(GEMM, size=size)] = Figure(
            median, "flop", min(rates), max(rates), len(rates), watts=power
        )
    found = across_devices(tables)
    assert found.keys() == expected.keys()
    for series, figure in found.items():
        plain = expected[series]
        assert (figure.rate, figure.watts) == pytest.approx((plain.rate, plain.watts))
        assert figure._replace(rate=plain.rate, watts=plain.watts) == plain


# Cards with UUIDs move freely, and machines are renamed once. Who keeps a shared id does depend on arrival.
X, Y = (f"GPU-{UUID(int=number)}" for number in (1, 2))


@st.composite
def sittings(draw):
    day = draw(st.integers(0, 9))
    result = make_result(
        size=draw(st.sampled_from([1024, 2048])),
        rate=draw(st.integers(100, 3000)) * G,
        status=draw(st.sampled_from(["ok", "ok", "ok", "wrong"])),
        flags=draw(st.sampled_from([[], [], ["noisy"], ["contended"], ["on_battery"]])),
        checked=draw(st.sampled_from([True, True, True, False])),
    )
    run = make_run(
        machine=draw(st.sampled_from("ab")),
        device=draw(st.sampled_from([X, X, Y])),
        at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day),
        driver=draw(st.sampled_from("123")),
        results=[result],
    )
    run["machine"]["name"] = "old" if day < 5 else "new"
    return run


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(sittings(), min_size=12, max_size=25), st.randoms(use_true_random=False))
def test_order_of_arrival_retraction_and_rebuilding_all_give_the_same_lab(tmp_path_factory, runs, random):
    expected = contents(lab_of(*runs))
    intruder = make_run(machine=runs[0]["machine"]["id"].removeprefix("id-"), device=X, driver="bad")
    with Store(f"sqlite:///{tmp_path_factory.mktemp('lab')}/lab.db") as store:
        store_runs(store, random.sample(runs, len(runs)))
        assert contents(store.lab()) == expected
        store_runs(store, [intruder])
        admin.retract_runs(store, [UUID(intruder["id"])], retracted=True)
        assert contents(store.lab()) == expected
        admin.rebuild_all(store)
        assert contents(store.lab()) == expected


@pytest.mark.parametrize("flag", ["cpu_busy", "contended"])
def test_a_cpu_that_did_not_get_its_cores_gives_no_figure(any_service, flag):
    starved = make_result(backend="cpu", rate=1.4e9, flags=[flag])
    card = any_service.post(make_run("A Chip", 2, kind="cpu", results=[starved]))["card"]
    assert any_service.get("/results")["items"][0]["verdict"] == "contended"
    assert not any_service.store.lab().cards[card].figures
    assert "1.40 GFLOP" not in any_service.client.get("/").text
    any_service.post(make_run(results=[make_result(flags=["cpu_busy"])]))
    assert any_service.get("/results")["items"][0]["verdict"] == "flagged"


def test_a_run_writes_only_its_own_series(any_service):
    any_service.post(make_run(results=[make_result(size=size) for size in range(1000, 2500)]))
    any_service.post(make_run(results=[make_result(rate=5e11), make_result("pi", status="failed")]))
    lab = any_service.store.lab()
    with any_service.store.database.read() as db:
        assert list(map(len, windows.changed_since(db, [1], lab.revision - 1))) == [2]
    assert (len(lab.devices[1].figures), len(lab.devices[1].gaps)) == (1500, 1)
    assert lab.devices[1].figures[GEMM].rate == pytest.approx(7.5e11)


def test_an_import_keeps_the_series_that_it_brings_only_for_other_devices(any_service):
    for day, seconds, sizes in ((1, 1, {"a": 100, "b": 200}), (2, 2, {"a": 200, "b": 100})):
        lines = ["card,workload,precision,size,implementation,seconds,machine,date"]
        lines += [f"GTX 580,gemm,fp32,{n},own,{seconds},{name},2020-01-0{day}" for name, n in sizes.items()]
        any_service.client.post("/api/v1/imports", content="\n".join(lines)).raise_for_status()
    with any_service.store.database.read() as db:
        for own in windows.changed_since(db, [1, 2], -1):
            assert {series.size: one.figure.count for series, one in own.items()} == {100: 1, 200: 1}


def test_the_twins_of_a_card_do_not_pay_for_the_sweep_of_one():
    figure = Figure(1, "flop", 1, 1, 1)
    sweep = FigureTable({structs.replace(GEMM, size=size): figure for size in range(1, 4001)})
    tables = [sweep, *[FigureTable({GEMM: figure})] * 500]
    tracemalloc.start()
    try:
        assert across_devices(tables)[GEMM].count == 501
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 500 * 4000 * 8  # Less than one number for each device and size.
