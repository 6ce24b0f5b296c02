"""Builders of synthetic runs, as the dictionaries that a script would post."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count
from tempfile import TemporaryDirectory
from uuid import uuid4

from gpuagent import report
from gpuagent.definitions import WORKLOADS
from gpuboard.store import Store
from gpuboard.store.ingest import compress, ingest

_START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
_seconds = count()
IMPLEMENTATIONS = {("gemm", "cuda"): "cuBLAS", ("fft", "cuda"): "cuFFT", ("gemm", "cpu"): "NumPy"}


def make_result(workload="gemm", precision="fp32", size=2048, backend="cuda", rate=1e12, **fields):
    """An ok result of this rate, or with `status="skipped"` and the like, one with a reason."""
    result = {
        "workload": workload,
        "version": 1,
        "precision": precision,
        "size": size,
        "backend": backend,
        "implementation": IMPLEMENTATIONS.get((workload, backend), "gpuagent"),
        "status": "ok",
    }
    if fields.get("status", "ok") != "ok":
        return result | {"reason": "a synthetic reason"} | fields
    definition = WORKLOADS.get(workload)
    work = fields.get("work") or (definition.work(size, precision) if definition else size)
    unit = definition.unit if definition else "item"
    return result | {"work": work, "unit": unit, "seconds": [work / rate] * 3} | fields


def make_run(
    name="GeForce GTX 960M",
    sm_count=5,
    machine="lab-07",
    device=None,
    at=None,
    driver="580.95",
    software=None,
    results=None,
    os=None,
    **device_fields,
):
    """The machine's id is `id-NAME`. Without `at`, each run starts a second after the one made before."""
    return {
        "schema": 1,
        "id": str(uuid4()),
        "started_at": (at or _START + timedelta(seconds=next(_seconds))).isoformat(),
        "machine": {"id": f"id-{machine}", "name": machine, "os": os},
        "device": {
            "id": device or f"{machine}/{name}"[:200],
            "kind": "gpu",
            "name": name,
            "sm_count": sm_count,
            "driver": driver,
        }
        | device_fields,
        "software": software or {},
        "results": [make_result()] if results is None else results,
    }


def store_runs(store, runs, token=None, on_time=False):
    """Quicker than posting: one transaction and no HTTP. They arrive now, or `on_time` as they start."""
    with store.change() as change:
        for fields in runs:
            document = json.dumps(fields).encode()
            run = report.read_run(document)
            ingest(change, run, compress(document), token, run.started_at if on_time else None)


def lab_of(*runs):
    with TemporaryDirectory() as folder, Store(f"sqlite:///{folder}/lab.db") as store:
        store_runs(store, runs)
        return store.lab()
