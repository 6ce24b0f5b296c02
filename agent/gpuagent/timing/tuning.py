"""Chooses among a kernel's candidates, once for a device, driver and source."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gpuagent.backends import KernelError, UnsupportedError
from gpuagent.system.files import write_durably
from gpuagent.workloads import Tuning

# A later candidate must win by this much, so that near ties fall the same way on every twin.
CLEAR_WIN = 0.97


def describe(tuning: Tuning) -> str | None:
    return " ".join(f"{name}={value}" for name, value in tuning.items()) or None


class Tuner:
    def __init__(self, folder: Path, *setting: object) -> None:
        self._folder = folder
        self._setting = setting

    def choose(
        self,
        candidates: Sequence[Tuning],
        key: object,
        time: Callable[[Tuning], float],
        is_disturbed: Callable[[], bool] = lambda: False,
    ) -> Tuning:
        if not candidates:
            raise UnsupportedError("no version of the kernel fits this device's work-groups and local memory")
        if len(candidates) == 1:
            return candidates[0]
        digest = hashlib.sha256(repr((self._setting, key, candidates)).encode()).hexdigest()[:32]
        path = self._folder / f"{digest}.json"
        with suppress(OSError, ValueError):
            if (cached := json.loads(path.read_bytes())) in candidates:
                return candidates[candidates.index(cached)]
        winner = _race(candidates, time)
        if is_disturbed():
            return winner
        # Without the cache the next run only races again.
        with suppress(OSError):
            write_durably(path, json.dumps(winner))
        return winner


def _race(candidates: Sequence[Tuning], time: Callable[[Tuning], float]) -> Tuning:
    winner, best_seconds = None, 0.0
    errors = []
    for candidate in candidates:
        try:
            seconds = time(candidate)
        except KernelError as error:
            errors.append(error)
            continue
        if winner is None or seconds < best_seconds * CLEAR_WIN:
            winner, best_seconds = candidate, seconds
    if winner is None:
        raise errors[0]
    return winner
