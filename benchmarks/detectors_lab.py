"""Seeded synthetic labs for measuring the detectors. No figure here describes a real card.

Healthy twins differ by 2% (a standard deviation) and their runs by 1%. One run in twenty is 5 to 30% slow,
one in ten brings a harmless upgrade, and each machine has its own uneven schedule.
"""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Literal
from uuid import UUID

import numpy as np
from numpy.random import Generator

from gpuagent import report
from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuboard import catalog
from gpuboard.figures import Figure, FigureTable, Origin, Series
from gpuboard.figures.columns import Floats
from gpuboard.findings.assessment import assess
from gpuboard.findings.context import build_context
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import detect
from gpuboard.lab import CardRecord, DeviceRecord, Lab, MachineRecord, Placement
from gpuboard.store.findings import DeviceHistory
from gpuboard.store.run_features import RunFeatures, RunRef

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SPREAD = 0.02
RUNS_BEFORE, RUNS_AFTER = 5, 3
_CARD = catalog.identify(report.Device(id="synthetic", kind="gpu", name="Synthetic", sm_count=8))

Shape = Literal["one", "independent", "agent"]


def _cases(workloads: str, backends: str, sizes: tuple[int, ...]) -> list[Series]:
    cases = product(workloads.split(), HEADLINE_PRECISIONS, sizes, backends.split())
    return [Series(name, 1, *rest, "synthetic", "measured") for name, *rest in cases]


_SERIES: dict[Shape, tuple[Series, ...]] = {
    "one": tuple(_cases("gemm", "cuda", (2048,))[:1]),
    "independent": tuple(_cases("gemm fft pi", "cuda", (2048,))),
    "agent": (
        *_cases("gemm fft", "cuda opencl", (256, 512, 1024, 2048, 4096, 8192)),
        *_cases("pi heat", "cuda opencl", (512, 2048, 8192)),
        *_cases("copy upload download", "cuda opencl", (2048,)),
    ),
}


@dataclass(frozen=True)
class Recipe:
    """In the `agent` shape a run has 84 results that share half their noise, small sizes are up to three
    times as noisy, single results can be one-offs, workloads differ between twins, and a fifth of the runs
    are quick ones. In the `independent` shape, results share no noise."""

    shape: Shape = "one"
    devices: int = 5
    runs: tuple[int, int] = (8, 30)
    noise: float = 0.01
    one_offs: float = 0.05
    reference: bool = False


@dataclass(frozen=True)
class Fault:
    kind: str
    factor: float
    only: str | None = None  # A workload, precision or backend.
    upgrade: bool = False


def make_devices(
    random: Generator, recipe: Recipe, fault: Fault | None
) -> tuple[list[DeviceHistory], FigureTable]:
    """The histories of one card's devices, of which the first has the fault, and its reference figures."""
    histories = [_history(random, recipe, None if index else fault) for index in range(recipe.devices)]
    rates = np.exp(_level(random, recipe) + _noise(random, recipe, 1)[0])
    figures = {
        Series.of(series, "reference"): Figure(rate, "flop", rate, rate, 1)
        for series, rate in zip(_SERIES[recipe.shape], rates.tolist(), strict=True)
    }
    return histories, FigureTable(figures if recipe.reference else {})


def _level(random: Generator, recipe: Recipe) -> Floats:
    series = _SERIES[recipe.shape]
    own_share = 0.25 if recipe.shape == "agent" else 0
    by_workload = {name: random.normal() for name in sorted({one.workload for one in series})}
    own = np.array([by_workload[one.workload] for one in series])
    return 25 + SPREAD * (math.sqrt(1 - own_share) * random.normal() + math.sqrt(own_share) * own)


def _noise(random: Generator, recipe: Recipe, runs: int) -> Floats:
    series = _SERIES[recipe.shape]
    own = random.normal(size=(runs, len(series)))
    if recipe.shape != "agent":
        return recipe.noise * own
    own *= [{256: 4, 512: 2.5, 1024: 1.5}.get(one.size, 1) for one in series]
    return recipe.noise * math.sqrt(0.5) * (own + random.normal(size=(runs, 1)))


def _one_offs(random: Generator, chance: float, shape: tuple[int, int]) -> Floats:
    return np.log(1 - random.uniform(0.05, 0.3, shape)) * (random.random(shape) < chance)


def _history(random: Generator, recipe: Recipe, fault: Fault | None) -> DeviceHistory:
    series = _SERIES[recipe.shape]
    stepped = fault is not None and fault.kind == "change"
    count = RUNS_BEFORE + RUNS_AFTER if stepped else int(random.integers(*recipe.runs, endpoint=True))
    table = (
        _level(random, recipe)
        + _noise(random, recipe, count)
        + _one_offs(random, recipe.one_offs, (count, 1))
    )
    if recipe.shape == "agent":
        table += _one_offs(random, 0.01, table.shape)
    if fault:
        touched = [fault.only in (None, one.workload, one.precision, one.backend) for one in series]
        table[RUNS_BEFORE if stepped else 0 :, touched] += math.log(fault.factor)

    kernels = np.cumsum(random.random(count) < 0.1)
    quick_columns = [column for column, one in enumerate(series) if one.size == 2048]
    quick = tuple(series[column] for column in quick_columns)
    runs = []
    for row, at in enumerate(_times(random, count)):
        driver = "2" if fault and fault.upgrade and row >= RUNS_BEFORE else "1"
        versions = {"driver": driver, "OS": str(kernels[row])}
        is_quick = random.random() < 0.2
        cases, rates = (quick, table[row, quick_columns]) if is_quick else (series, table[row])
        runs.append(RunFeatures(RunRef(row + 1, UUID(int=row), at), versions, cases, rates.tolist()))
    return DeviceHistory(runs, [run.ref.at for run in runs], last_runs={})


def _times(random: Generator, count: int) -> list[datetime]:
    """Every 6 hours to every week, give or take half, with one run in ten missed."""
    period = random.choice([6, 24, 24, 72, 168])
    gaps = period * random.uniform(0.5, 1.5, count) * random.geometric(0.9, count)
    gaps[0] *= random.random()
    return [NOW - timedelta(hours=age) for age in np.cumsum(gaps)[::-1].tolist()]


def findings_of(histories: list[DeviceHistory], reference: FigureTable) -> list[Finding]:
    devices = [_device(key, "measured", FigureTable({}), one.times[-1]) for key, one in enumerate(histories)]
    everyone = (*devices, _device(-1, "reference", reference, NOW))
    machines = {
        one.machine_id: MachineRecord(
            one.machine_id, one.machine_id, {}, None, "measured", NOW, NOW, one.last_run_at, False
        )
        for one in devices
    }
    lab = Lab(0, {one.key: one for one in everyone}, {_CARD.slug: CardRecord(_CARD, everyone)}, machines, {})
    assessed = [
        assess(device, replace(history, last_runs={device.machine_id: history.runs[-1].ref}))
        for device, history in zip(devices, histories, strict=True)
    ]
    return detect(build_context(lab, assessed, NOW))


def _device(key: int, origin: Origin, figures: FigureTable, at: datetime) -> DeviceRecord:
    facts = report.Device(id=f"device-{key}", kind="gpu", name=_CARD.name)
    placements = (Placement(f"machine-{key}", None, at, at),)
    return DeviceRecord(key, facts, _CARD, origin, placements, {}, at, at, UUID(int=0), 1, figures, {})
