"""Synthetic labs. The rates are made up from each card's ceiling, and are no card's real figures."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuboard import catalog
from gpuboard.lab import CardRecord
from tests.support.runs import make_result, make_run

OLD_CARDS = ("geforce-gt-720", "geforce-gtx-580", "geforce-gtx-960m")
COMMONEST = "h100-sxm5-80-gb"
CPU = "Synthetic CPU"


def gpu_results(card, sizes=(256, 1024, 2048), speed=1.0):
    on_cuda = (card.specs.compute_capability or "0") >= "3.5"
    for backend, share in (("cuda", 0.7), ("opencl", 0.5))[not on_cuda :]:
        for workload in ("gemm", "fft", "pi", "heat", "copy"):
            for precision in HEADLINE_PRECISIONS[: 1 if workload == "copy" else 2]:
                for size in sizes:
                    yield _gpu_result(
                        card, workload, precision, size, backend, share * speed * size / (size + 300)
                    )


def _gpu_result(card, workload, precision, size, backend, share):
    if not catalog.peak(card, precision):
        return make_result(
            workload, precision, size, backend, status="skipped", reason="the device has no fp64"
        )
    top = catalog.ceiling(card, workload, precision, size) or catalog.peak(card, precision) / 40
    result = make_result(workload, precision, size**3 if workload == "pi" else size, backend, top * share)
    seconds = result["seconds"][0]
    return result | {
        "seconds": [seconds * factor for factor in (1.01, 1, 0.99, 1, 1.02)],
        "end_to_end_seconds": seconds + 0.001 + size * size * 4e-9,
        "check": {"method": "a synthetic check", "error": 1e-7, "tolerance": 1e-5},
        "telemetry": {"clock_mhz": card.specs.clock_mhz, "temperature_c": 61},
    }


def gpu_run(slug, machine, sizes=(256, 1024, 2048), speed=1.0, **fields):
    card = catalog.listed_cards()[slug]
    return make_run(
        card.name, card.sm_count, machine, results=list(gpu_results(card, sizes, speed)), **fields
    )


def cpu_run(machine, rate=3e10):
    results = [
        make_result(workload, precision, size, "cpu", rate * share)
        for workload, share in (("gemm", 1), ("fft", 0.2))
        for precision in HEADLINE_PRECISIONS
        for size in (256, 1024, 2048)
    ]
    return make_run(CPU, 4, machine, kind="cpu", driver=None, results=results)


def three_cards():
    """lab-0 to lab-2 hold the three older cards. lab-2 has a history with a driver change, and two twins."""
    start = datetime.now(UTC) - timedelta(days=9)
    history = [
        gpu_run(
            OLD_CARDS[2], "lab-2", speed=speed, at=start + timedelta(days=day), driver=driver, os="Linux 6.8"
        )
        for day, (driver, speed) in enumerate([("570.1", 1.0)] * 3 + [("580.9", 0.9)] * 3)
    ]
    twins = [gpu_run(OLD_CARDS[2], f"lab-{number}", speed=speed) for number, speed in ((3, 1.0), (4, 1.03))]
    return [
        gpu_run(OLD_CARDS[0], "lab-0"),
        gpu_run(OLD_CARDS[1], "lab-1"),
        *history,
        *twins,
        cpu_run("lab-2"),
    ]


def large_lab():
    """500 machines of 10 devices: 200 with one card, and the others with 60 more."""
    chance = random.Random(6)
    usual = [card for card in catalog.listed_cards().values() if card.slug == card.model]
    cards = [card for card in usual if card.specs.compute_capability and card.specs.bandwidth_gb_s][-120::2]
    for number, slot in product(range(500), range(10)):
        card = catalog.listed_cards()[COMMONEST] if number < 200 else cards[number % len(cards)]
        results = gpu_results(card, (1024, 4096), chance.gauss(1, 0.015))
        yield make_run(
            card.name,
            card.sm_count,
            f"node-{number:03}",
            device=f"gpu-{number}-{slot}",
            pci_address=f"0000:{slot:02}:00.0",
            results=list(results),
        )


def multiplied(lab, count):
    """With copies of its devices, half of them of the first, since storing so many runs takes long."""
    own = [device for device in lab.devices.values() if device.origin == "measured"]
    devices = {key: replace(own[key % 2 and key // 2 % len(own)], key=key) for key in range(count)}
    cards = {
        card.slug: CardRecord(
            card, tuple(device for device in devices.values() if device.card.slug == card.slug)
        )
        for card in {device.card for device in own}
    }
    return replace(lab, devices=devices, cards=dict(sorted(cards.items())))
