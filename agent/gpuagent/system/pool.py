"""Processes that compute side by side, for NumPy calls too short for threads to share the GIL."""

import time
from collections.abc import Callable, Sequence
from typing import ClassVar

from gpuagent.system.child import Channel, Child, environment

# The memory of an interpreter with NumPy, beside what it shares with the others.
PROCESS_BYTES = 32 * 2**20


class Pool:
    """Its processes start when they are first needed, and end with this one."""

    _children: ClassVar[list[Child]] = []
    # The CPU time that they have spent on tasks.
    cpu_seconds = 0.0

    @classmethod
    def map[Task, T](cls, function: Callable[[Task], T], tasks: Sequence[Task], processes: int) -> list[T]:
        """A process takes the next task when it is free. Raises ChildLostError."""
        # One without a task would not be waited for, and would still be loading during the next timed call.
        processes = min(len(tasks), processes)
        if processes == 1:
            return [function(task) for task in tasks]
        # Each would otherwise start a thread of OpenBLAS for every core.
        with environment(OPENBLAS_NUM_THREADS="1"):
            cls._children += [Child(_serve) for _ in range(len(cls._children), processes)]
        waiting, busy = enumerate(tasks), dict[Child, int]()
        values: dict[int, T] = {}
        free = cls._children[:processes]
        while True:
            for child, (index, task) in zip(free, waiting, strict=False):
                child.send((function, task))
                busy[child] = index
            if not busy:
                return [values[index] for index in range(len(tasks))]
            free = Child.wait_for_any(busy)
            for child in free:
                values[busy.pop(child)], seconds = child.receive(0)
                cls.cpu_seconds += seconds


def _serve(channel: Channel) -> None:
    counted = 0.0
    while True:
        function, task = channel.recv()
        value = function(task)
        spent = time.process_time() - counted
        channel.send((value, spent))
        counted += spent
