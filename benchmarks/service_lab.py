"""A synthetic lab for the service benchmark. Only the names of its cards are real."""

from datetime import UTC, datetime, timedelta
from uuid import UUID

import numpy as np
import orjson

from gpuagent.definitions import HEADLINE_PRECISIONS, WORKLOADS
from gpuboard import catalog

MACHINES = 500
CARDS = 25
TWINS = 200  # Devices of the first card.
BUSY_MACHINES = 2  # These have BUSY_RUNS runs at any size of lab, for a history of 200 points.
BUSY_RUNS = 200

_SIDES = [256, 512, 1024, 2048, 4096, 8192]
_CASES = [
    *((w, p, n) for w in ("gemm", "fft") for p in HEADLINE_PRECISIONS for n in _SIDES),
    *(("pi", p, 2**power) for p in HEADLINE_PRECISIONS for power in (20, 24, 28, 32)),
    *(("heat", p, n) for p in HEADLINE_PRECISIONS for n in (2048, 8192)),
    *(("copy", "fp32", n) for n in (2048, 8192)),
    *((w, "fp32", 4096) for w in ("upload", "download")),
]
SERIES = [(*case, backend) for backend in ("cuda", "opencl") for case in _CASES]
_LIBRARIES = {("gemm", "cuda"): "cuBLAS", ("fft", "cuda"): "cuFFT"}


def cards():
    usable = [
        card
        for card in catalog.listed_cards().values()
        if card.slug == card.model and card.specs.bandwidth_gb_s and catalog.peak(card, "fp64")
    ]
    return usable[-2 * CARDS :: 2]


class SyntheticLab:
    def __init__(self, results, seed=0):
        self.cards = cards()
        self.run_count = results // len(SERIES)
        self._random = np.random.default_rng([seed, results])
        self._quality = np.random.default_rng(0).normal(1, 0.02, MACHINES)
        self._quality[25::50] = 0.8  # So that there are findings to show.
        self._seconds = {
            card.slug: [_typical_seconds(card, *case[:3]) for case in SERIES] for card in self.cards
        }

    def history(self):
        """Every stored run, oldest first: each machine daily, and the busy ones hourly."""
        now, ordinary = datetime.now(UTC), MACHINES - BUSY_MACHINES
        plan = [(now - timedelta(hours=n), busy) for busy in range(BUSY_MACHINES) for n in range(BUSY_RUNS)]
        plan += [
            (now - timedelta(days=n / ordinary), BUSY_MACHINES + n % ordinary)
            for n in range(self.run_count - len(plan))
        ]
        return (self.document(machine, at) for at, machine in sorted(plan))

    def arrivals(self, count):
        machines = self._random.integers(MACHINES, size=count).tolist()
        return [self.document(machine, datetime.now(UTC)) for machine in machines]

    def document(self, machine, at):
        card = self.cards[0 if machine < TWINS else 1 + machine % (CARDS - 1)]
        results = [
            self._result(case, typical / self._quality[machine])
            for case, typical in zip(SERIES, self._seconds[card.slug], strict=True)
        ]
        run = {
            "schema": 1,
            "id": UUID(bytes=self._random.bytes(16), version=4),
            "started_at": at,
            "machine": {"id": machine_id(machine), "name": machine_id(machine), "os": "Synthetic Linux 6.1"},
            "device": {
                "id": f"synthetic-gpu-{machine}",
                "kind": "gpu",
                "name": card.name,
                "sm_count": card.sm_count,
                "driver": "580.95",
                "compute_capability": card.specs.compute_capability,
                "power_limit_watts": card.specs.watts,
            },
            "software": {"gpuagent": "0.1.0", "cupy": "14.0.1", "pyopencl": "2026.1", "numpy": "2.4.6"},
            "results": results,
        }
        return orjson.dumps(run, option=orjson.OPT_SERIALIZE_NUMPY)

    def _result(self, case, typical):
        workload, precision, size, backend = case
        random, definition = self._random, WORKLOADS[workload]
        median = typical * random.normal(1.2 if backend == "opencl" else 1, 0.01)
        return {
            "workload": workload,
            "version": 1,
            "precision": precision,
            "size": size,
            "backend": backend,
            "implementation": _LIBRARIES.get((workload, backend), "gpuagent"),
            "status": "ok",
            "work": int(definition.work(size, precision)),
            "unit": definition.unit,
            "seconds": random.normal(median, median * 0.003, random.integers(10, 91)).astype(np.float32),
            "end_to_end_seconds": np.float32(median * 3),
            "check": {"method": "random projections", "error": random.random() * 1e-7, "tolerance": 1e-5},
            "telemetry": {
                "clock_mhz": 1500,
                "memory_clock_mhz": 2600,
                "power_watts": round(random.uniform(150, 250), 1),
                "temperature_c": round(random.uniform(50, 70)),
                "pcie_generation": 4,
                "pcie_width": 16,
            },
        }


def machine_id(number):
    return f"synthetic-{number:03}"


def _typical_seconds(card, workload, precision, size):
    ceiling = catalog.ceiling(card, workload, precision, size) or catalog.peak(card, precision) / 100
    return WORKLOADS[workload].work(size, precision) / (0.7 * ceiling) + 1e-5
