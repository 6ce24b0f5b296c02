"""The sets of cases that one fault may touch, and the choice of the set that best explains what was seen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gpuboard import text
from gpuboard.figures import Series
from gpuboard.figures.columns import Floats
from gpuboard.views.shown_rate import TRANSFERS, Task, in_order

# A healthy H100's uploads vary by 18% with its host's load, while a bad link loses half. In log ratio.
LEAST_TRANSFER_EFFECT = 0.3
# The smaller sizes measure the host as much as the card.
TELLING_SIZES = 3


@dataclass(frozen=True, eq=False)
class Scope:
    name: str  # Empty for everything that the device runs.
    columns: frozenset[int]


@dataclass(frozen=True, eq=False)
class Scopes:
    series: tuple[Series, ...]
    scopes: tuple[Scope, ...]  # The first holds every series.
    members: Floats  # One row a series and one column a scope: 1 where it belongs.
    least_effects: Floats  # One a scope.
    ladders: tuple[list[int], ...]  # The columns that differ only in size, largest first.


class Effect(NamedTuple):
    """How far some cases are from where they should be."""

    log_ratio: float
    names: tuple[str, ...]
    workloads: frozenset[str]
    example: Series  # The largest size of the first of those cases.


@lru_cache(maxsize=32)
def scopes_of(series: tuple[Series, ...]) -> Scopes:
    named: dict[tuple[int, str], set[int]] = defaultdict(set)
    ladders = defaultdict(list)
    for column, one in enumerate(series):
        for rank, name in enumerate(_names(one)):
            named[rank, name].add(column)
        ladders[replace(one, size=0)].append(column)

    workloads = {one.workload for one in series}
    distinct = {frozenset(range(len(series))): text.workload(*workloads) if len(workloads) == 1 else ""}
    for (_, name), columns in sorted(named.items()):
        distinct.setdefault(frozenset(columns), name)
    members = np.zeros((len(series), len(distinct)))
    for index, members_of_scope in enumerate(distinct):
        members[list(members_of_scope), index] = 1
    return Scopes(
        series,
        tuple(Scope(name, columns) for columns, name in distinct.items()),
        members,
        np.array([least_effect(series[column] for column in columns) for columns in distinct]),
        tuple(sorted(ladder, key=lambda column: -series[column].size) for ladder in ladders.values()),
    )


def least_effect(series: Iterable[Series]) -> float:
    """What an effect on these cases alone must reach, beyond any detector's own bar."""
    return LEAST_TRANSFER_EFFECT if all(one.workload in TRANSFERS for one in series) else 0


def _names(series: Series) -> tuple[str, ...]:
    """The scopes of one series, simplest name first."""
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


def prominence(scope: Scope, log_ratio: float) -> float:
    """Highest for the widest scope whose effect is not diluted by cases that the fault leaves alone."""
    return float(log_ratio**2 * len(scope.columns) ** 0.5)


def explain(series: Sequence[Series], seen: Iterable[tuple[Scope, float]]) -> Effect:
    """One effect from many overlapping ones: the most prominent, and those like it on other cases."""
    chosen: list[tuple[Scope, float]] = []
    covered: set[int] = set()
    for scope, log_ratio in sorted(seen, key=lambda pair: -prominence(*pair)):
        if covered.isdisjoint(scope.columns) and (not chosen or log_ratio / chosen[0][1] > 0.6):
            chosen.append((scope, log_ratio))
            covered |= scope.columns
    mean = sum(log_ratio * len(scope.columns) for scope, log_ratio in chosen) / len(covered)
    names = tuple(sorted(scope.name for scope, _ in chosen))
    touched = [series[column] for column in sorted(chosen[0][0].columns)]
    first = in_order(map(Task.of, touched))[0]
    example = max((one for one in touched if Task.of(one) == first), key=lambda one: one.size)
    return Effect(mean, names, frozenset(series[column].workload for column in covered), example)
