"""The terminal's line during a run: the cases done, the time left, and what is being measured."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace
from rich.text import Text

from gpuagent.system.terminal import counted, err
from gpuagent.timing.jobs import Job

# What a case is expected to take, besides any duration that it is given. A device's own pace soon
# outweighs it: it counts as much as this many cases.
USUAL_SECONDS = 0.25
USUAL_WEIGHT = 10


class Progress:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._durations = [job.duration for job in jobs]
        # How many of the jobs belong to earlier devices.
        self._earlier = 0

    @contextmanager
    def device(self, name: str, plan: Sequence[Job]) -> Iterator[Callable[[Job], None]]:
        """Gives the function that is told each job as it starts. A planned job may be left out."""

        def place(job: Job) -> int | None:
            # A slow device may be given a smaller size than was planned.
            fits = [
                (planned.key.size, index)
                for index, planned in enumerate(plan, self._earlier)
                if type(planned) is type(job) and planned.key == replace(job.key, size=planned.key.size)
            ]
            return next((index for size, index in fits if size >= job.key.size), None)

        line = ProgressLine(name, self._durations, self._earlier)
        if not err.is_terminal:
            err.print(f"Measuring {name}: {counted(len(plan), 'case')}")
        with err.status(line, refresh_per_second=4):
            yield lambda job: line.begin(job, place(job))
        self._earlier += len(plan)


class ProgressLine:
    """Rich asks for its text at each refresh, so the time runs down during a long case too."""

    def __init__(self, name: str, durations: Sequence[float], first: int) -> None:
        self._name, self._durations = name, durations
        self._first = self._done = first
        self._started: float | None = None
        self._ends = 0.0
        self._job: Job | None = None

    def begin(self, job: Job, place: int | None) -> None:
        now = time.monotonic()
        self._started = self._started or now
        self._done = max(self._done, place or 0)
        past, coming = self._durations[self._first : self._done], self._durations[self._done :]
        overhead = max(0, now - self._started - sum(past))
        pace = (overhead + USUAL_SECONDS * USUAL_WEIGHT) / (len(past) + USUAL_WEIGHT)
        self._ends = now + sum(coming) + pace * len(coming)
        self._job = job

    def __rich__(self) -> Text:
        count = f"{self._done} of {counted(len(self._durations), 'case')}"
        if not self._job:
            return Text(f"{count} done. {self._name}: getting ready")
        left = max(1, math.ceil(self._ends - time.monotonic()))
        span = f"{left} s" if left < 100 else f"{left / 60:.0f} min"
        return Text(f"{count} done, about {span} left. {self._name}: {self._job}")
