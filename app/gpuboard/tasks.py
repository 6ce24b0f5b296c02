"""A workload in one precision, which is what cards are ranked and compared on."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from gpuagent.definitions import (
    HEADLINE_PRECISIONS,
    HEADLINE_WORKLOADS,
    PRECISIONS,
    WORKLOADS,
    Precision,
    ResultKey,
)
from gpuagent.report import Result
from gpuboard import text


class Task(NamedTuple):
    """A later version is a workload of its own, `gemm.v2`, and is never mixed in."""

    workload: str
    precision: Precision

    @classmethod
    def of(cls, key: ResultKey | Result) -> Self:
        name = key.workload if key.version == 1 else f"{key.workload}.v{key.version}"
        return cls(name, key.precision)

    @property
    def title(self) -> str:
        return text.task_title(self.workload, self.precision)


HEADLINE_TASKS = tuple(
    Task(workload, precision) for workload in HEADLINE_WORKLOADS for precision in HEADLINE_PRECISIONS
)
DEFAULT_TASK = HEADLINE_TASKS[0]
# The one that stands for the tensor cores beside the headline.
TRAINING_TASK = Task(DEFAULT_TASK.workload, "bf16")


def in_order(tasks: Iterable[Task]) -> list[Task]:
    """By workload, then by precision."""
    return sorted(
        set(tasks),
        key=lambda task: (place_in(WORKLOADS, task.workload), place_in(PRECISIONS, task.precision)),
    )


def place_in(table: Iterable[str], name: str) -> tuple[int, str]:
    """A sort key: the names that a table has, in its order, and then any others by name."""
    known = list(table)
    return known.index(name) if name in known else len(known), name
