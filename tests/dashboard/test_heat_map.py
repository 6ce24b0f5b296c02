import math
import random
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gpuboard.figures import FigureTable
from gpuboard.findings.twins import against_twins, twins_of
from gpuboard.lab import CardRecord
from gpuboard.tasks import Task
from gpuboard.views.twin_table import twin_table
from tests.support.runs import lab_of, make_result, make_run, store_runs
from tests.support.verifications import make_fault, make_verification

NO_FP64 = make_result(precision="fp64", status="skipped", reason="the device has no fp64")


def slot_run(slot, machine="node", fft=1.0, upload=1.0, gemm=None, **fields):
    results = [
        gemm or make_result(),
        NO_FP64,
        make_result("fft", rate=1e11 * fft),
        make_result("upload", rate=1e9 * upload),
    ]
    address = f"0000:{slot:02x}:00.0"
    return make_run(
        machine=machine, device=f"{machine}/{slot}", pci_address=address, results=results, **fields
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_table_agrees_with_the_definition_of_twins(seed, five_twins):
    chance, devices = random.Random(seed), {}
    [card] = (card for card in five_twins.cards.values() if card.devices[0].origin == "measured")
    for device in card.devices:
        figures = {
            series: figure._replace(rate=chance.uniform(1, 2), flags=chance.choice([(), ("noisy",)]))
            for series, figure in device.figures.items()
            if chance.random() < 0.7
        }
        devices[device.key] = replace(device, figures=FigureTable(figures), retired=chance.random() < 0.2)
    lab = replace(five_twins, devices=devices, cards={card.slug: CardRecord(card.card, (*devices.values(),))})
    table = twin_table(lab, card.slug)
    for device in devices.values():
        rates = {series: figure.rate for series, figure in device.figures.items()}
        expected = against_twins(rates, twins_of(lab, device))
        for series in card.devices[0].figures:
            found, wanted = table.ratio(device, Task.of(series)), expected.get(series)
            assert (found and found.twins) == (wanted and wanted.twins)
            assert not wanted or math.isclose(found.ratio, wanted.ratio)
        assert table.twin_count(device) == len(twins_of(lab, device))


def test_a_ratio_says_how_many_twins_it_leaves_out(service):
    throttled = slot_run(3, gemm=make_result(flags=["throttled"]))
    store_runs(service.store, [slot_run(0, gemm=make_result(rate=1e9)), slot_run(1), slot_run(2), throttled])
    assert "the median of 2 of its 3 twins" in service.get("/fleet")["devices"][0]["problem"]


@pytest.fixture(scope="module")
def five_twins():
    return lab_of(*map(slot_run, range(5)))


def test_the_worst_come_first_and_the_rest_by_slot(service):
    runs = [
        slot_run(6, upload=0.8),  # Within what a busy host does to a transfer.
        slot_run(5, gemm=make_result(status="wrong")),
        slot_run(4, fft=0.9),
        slot_run(3, gemm=make_result(status="failed")),
        slot_run(2, fft=0.7),
        *map(slot_run, (1, 0)),
    ]
    store_runs(service.store, runs)
    fleet, machine = service.get("/fleet"), service.get("/fleet/node")
    assert [int(row["slot"][:2]) for row in fleet["devices"]] == [5, 3, 2, 4, 0, 1, 6]
    assert [fleet["counts"][name] for name in ("wrong", "failing", "slow")] == [1, 1, 2]
    assert fleet["devices"][2]["problem"] == "is 30% below the median of its 6 twins at FFT in fp32"
    assert [int(row["slot"][:2]) for row in machine["side_by_side"]] == list(range(7))
    assert machine["troubled"] == [row["device"] for row in fleet["devices"][:4]]
    for path, view in (("/machines", fleet), ("/machines/node", machine)):
        assert "(05:00.0) in node gave a wrong answer" in view["summary"]
        html = service.client.get(path).text
        assert re.search(r'<a class="cell slow4".*?−30%</a>', html)
        assert "fp64" not in html
    assert [row["slot"] for row in service.get("/fleet", q="node 04:00")["devices"]] == ["04:00.0"]

    service.client.patch("/api/v1/devices/node/0", json={"retired": True}).raise_for_status()
    assert "its 5 twins" in service.get("/fleet")["devices"][2]["problem"]


def test_an_old_sweep_hides_no_slowdown_and_its_failure_fades(service):
    long_ago = datetime.now(UTC) - timedelta(days=60)
    sweep = [make_result(size=size) for size in (4096, 8192, 16384)]
    failure = make_result(size=30000, status="failed")
    old = [make_run(machine=name, at=long_ago, results=[*sweep, failure]) for name in "ab"]
    new = [
        make_run(machine=name, results=[make_result(rate=rate)])
        for name, rate in [("a", 1e12), ("b", 5e11)] * 5
    ]
    store_runs(service.store, old + new)
    [standing] = service.get("/fleet/b")["figures"]
    assert (standing["over_card"], standing["fault"]) == (pytest.approx(0.5), None)


def test_a_failed_verification_marks_its_card_until_the_next(any_service):
    service = any_service
    store_runs(service.store, make_verification({}, {"faults": [make_fault("link")]}))
    for path in ("/fleet", "/fleet/node-1"):
        assert "(01:00.0) in node-1 failed its verification" in service.get(path)["summary"]
    store_runs(service.store, make_verification({}, {}))
    assert service.get("/fleet")["counts"]["failing"] == 0
    assert service.get("/fleet/node-1")["summary"].endswith("passed its verification.")


def test_slices_and_cards_without_a_slot_never_share_a_label(service):
    slices = [make_run(device=name, pci_address="0000:01:00.0", partition="1g.10gb") for name in "abab"]
    store_runs(service.store, slices + [make_run(device=name) for name in "cd"])
    assert len({row["slot"] for row in service.get("/fleet/lab-07")["side_by_side"]}) == 4


def test_runs_are_listed_by_date_whenever_they_arrive(any_service):
    runs = [slot_run(number % 2) for number in range(25)]
    store_runs(any_service.store, random.Random(1).sample(runs, len(runs)))
    first = any_service.client.get("/machines/node").text
    second = any_service.client.get(re.search(r'href="([^"]*)#runs">Older', first)[1]).text
    listed = "".join(html.partition('id="runs"')[2] for html in (first, second))
    assert re.findall(r'href="/runs/([^"]+)"', listed) == [run["id"] for run in reversed(runs)]
    assert listed.count(">01:00.0<") == 12


def test_only_an_admin_retires_a_card(service):
    service.post(make_run())
    key = service.get("/fleet/lab-07")["device"]
    reader = {"Authorization": f"Bearer {service.token('read')}"}
    assert "/retire" not in service.client.get("/machines/lab-07", headers=reader).text
    assert service.client.post(f"/devices/{key}/retire", headers=reader).status_code == 403
    assert service.client.post("/devices/99/retire").status_code == 404
    assert service.get("/fleet/lab-07")["devices"][0]["status"] == "in_place"
