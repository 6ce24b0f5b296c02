"""Figures from outside the lab: the reference runs, and what others have published."""

from dataclasses import dataclass
from functools import cache
from itertools import product

from gpuagent.definitions import PRECISIONS, WORKLOADS, Precision
from gpuagent.report import Run, read_run
from gpuboard.catalog.card import Card
from gpuboard.catalog.finder import CardFinder
from gpuboard.catalog.tables import FOLDER, read_table

_UNITS = {"GFLOP/s": 1e9, "TFLOP/s": 1e12, "GB/s": 1e9}
_LICENCES = {
    "SHOC": "BSD-3-Clause, UT-Battelle",
    "gearshifft": "Apache-2.0",
    "clpeak": "Apache-2.0",
    "BabelStream": "GPU-STREAM licence, University of Bristol",
    "Azure AI benchmarking guide": "MIT, Microsoft",
}
_OTHER_DEFINITIONS = {("SHOC", "fft"): "batched 1-D FFT", ("clpeak", "copy"): "read-only bandwidth"}


@dataclass(frozen=True)
class Published:
    card: Card
    workload: str
    precision: Precision
    size: int | None
    backend: str
    tool: str
    software: str
    rate: float
    other_definition: str | None
    note: str | None
    source: str
    licence: str


@cache
def reference_runs() -> tuple[Run, ...]:
    """Real gpuagent runs that ship with the product. They are never the lab's machines."""
    folder = FOLDER / "reference"
    paths = sorted((path for path in folder.iterdir() if path.name.endswith(".jsonl")), key=str)
    return tuple(read_run(line) for path in paths for line in path.read_bytes().splitlines())


@cache
def published_figures() -> tuple[Published, ...]:
    card_called = cache(CardFinder().find)
    return tuple(
        _published(card_called(row["card"]), row, workload, precision)
        for row, workload, precision in product(read_table("published.csv"), WORKLOADS, PRECISIONS)
        if f"{workload}_{precision}" in row
    )


@cache
def published_by_card() -> dict[str, list[Published]]:
    by_slug: dict[str, list[Published]] = {}
    for figure in published_figures():
        by_slug.setdefault(figure.card.slug, []).append(figure)
    return by_slug


def _published(card: Card, row: dict[str, str], workload: str, precision: Precision) -> Published:
    value = float(row[f"{workload}_{precision}"])
    size = int(row["size"]) if "size" in row else None
    if size and row["unit"] == "ms":
        rate = WORKLOADS[workload].work(size, precision) / (value / 1000)
    else:
        rate = value * _UNITS[row["unit"]]
    return Published(
        card=card,
        workload=workload,
        precision=precision,
        size=size,
        backend=row["backend"],
        tool=row["tool"],
        software=row["software"],
        rate=rate,
        other_definition=_other_definition(row, workload),
        note=row.get("note"),
        source=row["source"],
        licence=_LICENCES[row["tool"]],
    )


def _other_definition(row: dict[str, str], workload: str) -> str | None:
    # Through CUDA and ROCm it pins the host's memory, as the agent does.
    if WORKLOADS[workload].is_transfer and (row["tool"], row["backend"]) == ("clpeak", "opencl"):
        return f"{workload} with pageable memory"
    return _OTHER_DEFINITIONS.get((row["tool"], workload))
