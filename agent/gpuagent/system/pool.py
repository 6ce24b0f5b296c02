"""Processes that compute side by side, for NumPy calls too short for threads to share the GIL."""

import time
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from gpuagent.system.child import Channel, Child, environment

Task = TypeVar("Task")
T = TypeVar("T")
# The worker's parent ends a hung case sooner.
PATIENCE = 24 * 3600


class Pool:
    """Its processes start when they are first needed, and end with this one."""

    _children: ClassVar[list[Child]] = []
    # The CPU time that they have spent on tasks.
    cpu_seconds = 0.0

    @classmethod
    def map(cls, function: Callable[[Task], T], tasks: Sequence[Task]) -> list[T]:
        """A process for each task; this one takes the last. Raises ChildLostError."""
        *given, own = tasks
        # Each would otherwise start a thread of OpenBLAS for every core.
        with environment(OPENBLAS_NUM_THREADS="1"):
            cls._children += [Child(_serve) for _ in given[len(cls._children) :]]
        busy = cls._children[: len(given)]
        for child, task in zip(busy, given, strict=True):
            child.send((function, task))
        last = function(own)
        answers = [child.receive(PATIENCE) for child in busy]
        cls.cpu_seconds += sum(seconds for _, seconds in answers)
        return [*(value for value, _ in answers), last]


def _serve(channel: Channel) -> None:
    counted = 0.0
    while True:
        function, task = channel.recv()
        value = function(task)
        spent = time.process_time() - counted
        channel.send((value, spent))
        counted += spent
