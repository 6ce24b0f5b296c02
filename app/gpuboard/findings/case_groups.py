"""The sets of cases that one fault may touch, and the choice of the set that best explains what was seen."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from gpuagent.definitions import TRANSFERS
from gpuboard import text
from gpuboard.figures import Series
from gpuboard.figures.columns import Floats
from gpuboard.tasks import Task, in_order

# A healthy H100's uploads vary by 18% with its host's load, while a bad link loses half. In log ratio.
LEAST_TRANSFER_EFFECT = 0.3
# The smaller sizes measure the host as much as the card.
LARGEST_SIZES = 3
WHOLE_DEVICE = 0  # The place of the group that holds every case.
# Other cases are named too if their effect is at least this share of the most prominent one.
_SIMILAR_EFFECT = 0.6


@dataclass(frozen=True, eq=False)
class CaseGroup:
    name: str  # Empty for everything that the device runs.
    columns: frozenset[int]


@dataclass(frozen=True, eq=False)
class CaseGroups:
    series: tuple[Series, ...]
    all: tuple[CaseGroup, ...]
    members: Floats  # One row a series and one column a group: 1 where it belongs.
    least_effects: Floats  # One a group.
    sweeps: tuple[list[int], ...]  # The columns that differ only in size, largest first.


@dataclass(frozen=True)
class Effect:
    """How far some cases are from where they should be."""

    log_ratio: float
    names: tuple[str, ...]
    workloads: frozenset[str]
    example: Series  # The largest size of the first of those cases.


@lru_cache(maxsize=32)
def group_cases(series: tuple[Series, ...]) -> CaseGroups:
    named: dict[tuple[int, str], set[int]] = defaultdict(set)
    sweeps = defaultdict(list)
    for column, one in enumerate(series):
        for rank, name in enumerate(_names(one)):
            named[rank, name].add(column)
        sweeps[replace(one, size=0)].append(column)

    workloads = {one.workload for one in series}
    name_of_all = text.workload(*workloads) if len(workloads) == 1 else ""
    distinct = {frozenset(range(len(series))): name_of_all}
    for (_, name), columns in sorted(named.items()):
        distinct.setdefault(frozenset(columns), name)
    members = np.zeros((len(series), len(distinct)))
    for index, group_columns in enumerate(distinct):
        members[list(group_columns), index] = 1
    return CaseGroups(
        series,
        tuple(CaseGroup(name, columns) for columns, name in distinct.items()),
        members,
        np.array([least_effect(series[column] for column in columns) for columns in distinct]),
        tuple(sorted(sweep, key=lambda column: -series[column].size) for sweep in sweeps.values()),
    )


def least_effect(series: Iterable[Series]) -> float:
    """What an effect on these cases alone must reach, beyond any detector's own threshold."""
    return LEAST_TRANSFER_EFFECT if all(one.workload in TRANSFERS for one in series) else 0


def _names(series: Series) -> tuple[str, ...]:
    """The groups of one series, simplest name first."""
    title = text.workload(series.workload)
    backend = text.backend(series)
    return (
        title,
        backend,
        series.precision,
        f"{title} ({backend})",
        f"{title} ({series.precision})",
        f"{title} ({series.precision}, {backend})",
    )


def prominence(group: CaseGroup, log_ratio: float) -> float:
    """Highest for the widest group whose effect is not diluted by cases that the fault leaves alone."""
    return float(log_ratio**2 * len(group.columns) ** 0.5)


def explain(
    series: Sequence[Series], log_ratios: Mapping[CaseGroup, float], unmeasured: Iterable[int] = ()
) -> Effect:
    """One effect from many overlapping ones: the most prominent, and those like it on other cases.

    Its example is none of the `unmeasured` columns, such as the sizes of another device's sweep.
    """
    lead, *others = sorted(log_ratios, key=lambda group: -prominence(group, log_ratios[group]))
    chosen, covered = [lead], set(lead.columns)
    for group in others:
        if covered.isdisjoint(group.columns) and log_ratios[group] / log_ratios[lead] > _SIMILAR_EFFECT:
            chosen.append(group)
            covered |= group.columns
    mean = sum(log_ratios[group] * len(group.columns) for group in chosen) / len(covered)
    names = tuple(sorted(group.name for group in chosen))
    touched = [series[column] for column in sorted(lead.columns.difference(unmeasured))]
    first = in_order(map(Task.of, touched))[0]
    example = max((one for one in touched if Task.of(one) == first), key=lambda one: one.size)
    return Effect(mean, names, frozenset(series[column].workload for column in covered), example)
