"""Small synthetic labs, as the runs that their machines would post."""

import random
from datetime import UTC, datetime, timedelta
from itertools import product

from tests.support.runs import make_result, make_run, store_runs

NOW = datetime.now(UTC).replace(microsecond=0)
CASES = list(product(("gemm", "fft", "upload"), ("fp32", "fp64"), (1024, 2048), ("cuda", "opencl")))


def daily(machine, speeds, until=0, every=timedelta(days=1), **fields):
    """A run for each speed, the last `until` periods ago.

    A speed is a factor, a list of results, or factors by workload, precision, size or backend. Any other
    field may be a list with a value for each run.
    """
    noise = random.Random(f"{machine} {fields.get('device')}")
    runs = []
    for index, speed in enumerate(speeds):
        own = {name: value[index] if isinstance(value, list) else value for name, value in fields.items()}
        at = NOW - every * (len(speeds) - 1 - index + until)
        results = _results(speed, noise, own.pop("extra", {}))
        runs.append(make_run(machine=machine, at=at, results=results, **own))
    return runs


def _results(speed, noise, extra):
    if isinstance(speed, list):
        return speed
    if not isinstance(speed, dict):
        return [make_result(rate=1e11 * speed * noise.gauss(1, 0.002), **extra)]
    factors = [next((speed[part] for part in case if part in speed), 1) for case in CASES]
    return [
        make_result(*case, rate=1e10 * factor * noise.gauss(1, 0.002), **extra)
        for case, factor in zip(CASES, factors, strict=True)
    ]


def twins(count, speed=1, runs=5, **fields):
    return [run for n in range(count) for run in daily(f"twin-{n}", [speed] * runs, **fields)]


def sick_lab():
    return [
        *twins(4),
        *daily("slow", [0.8] * 5),
        *daily("upgraded", [1] * 5 + [0.9] * 3, driver=["1"] * 5 + ["2"] * 3),
        *daily("wrong", [[make_result(status="wrong")]]),
        *daily("crashing", [1, [make_result(status="failed")]]),
        *daily("gone", [1] * 5, until=20),
    ]


def found(service, *batches, **query):
    """Store the runs, and list the findings."""
    store_runs(service.store, [run for batch in batches for run in batch], on_time=True)
    return service.get("/findings", **query)["items"]


def only(findings, kind):
    assert [finding["kind"] for finding in findings] == [kind], [finding["summary"] for finding in findings]
    return findings[0]


def acknowledge(service, finding, **body):
    response = service.client.post(f"/api/v1/findings/{finding['id']}/acknowledge", json=body or None)
    assert response.status_code == 200, response.text
    return response.json()
