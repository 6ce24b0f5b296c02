"""Bit-for-bit comparison where the data is: in kernels, or in NumPy for a backend that has none."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray, Kernel
from gpuagent.definitions import DOUBLE, SINGLE
from gpuagent.system.threads import map_blocks
from gpuagent.workloads.host import BLOCK_ELEMENTS

SOURCE = files(__package__).joinpath("kernels.cl").read_text("utf-8")
MIXER = 0x9E3779B97F4A7C15
LOG_LENGTH = 4096
BYTES_A_THREAD = 16
_UNSIGNED = {2: "unsigned short", 4: "uint", 8: "ulong"}


@dataclass(frozen=True)
class LoggedMismatch:
    tag: int
    index: int
    actual: int


class Comparer:
    """Queues the kernels of these names, over `length` elements, and reads the log of their mismatches."""

    def __init__(self, backend: Backend, element: np.dtype[Any]) -> None:
        self._backend, self._element_bytes = backend, element.itemsize
        self._log = backend.upload(np.zeros(1 + 3 * LOG_LENGTH, np.uint64))

    def fill(self, target: DeviceArray, length: int, origin: int) -> None:
        self._launch("fill", length, target, np.uint64(origin))

    def copy_checked(
        self, source: DeviceArray, target: DeviceArray, length: int, origin: int, tag: int
    ) -> None:
        self._launch("copy_checked", length, source, target, np.uint64(origin), np.uint32(tag), self._log)

    def compare(self, actual: DeviceArray, expected: DeviceArray, length: int) -> None:
        self._launch("compare", length, actual, expected, self._log)

    def kernel(self, name: str) -> Kernel:
        size, group_size = self._element_bytes, self._backend.group_size
        defines = {"MIXER": hex(MIXER), "LOG_LENGTH": LOG_LENGTH, "ELEMENT": _UNSIGNED[size]}
        return self._backend.kernel(SOURCE, name, group_size, DOUBLE if size == 8 else SINGLE, **defines)

    def _launch(self, name: str, length: int, *arguments: object) -> None:
        threads = length * self._element_bytes // BYTES_A_THREAD
        self.kernel(name)(threads // self._backend.group_size, *arguments)

    def mismatches(self) -> tuple[int, list[LoggedMismatch]]:
        """How many there have been, and the first of them."""
        log = self._backend.download(self._log, (1 + 3 * LOG_LENGTH,), np.uint64)
        count = int(log[0])
        return count, [LoggedMismatch(*row) for row in log[1:].reshape(-1, 3)[:count].tolist()]


class HostComparer:
    """The same, on all of the host's cores."""

    def __init__(self, element: np.dtype[Any]) -> None:
        self._word = np.dtype(f"u{element.itemsize}")
        self._mixer = np.uint64(MIXER).astype(self._word)
        self._steps: HostArray = np.arange(BLOCK_ELEMENTS, dtype=self._word) * self._mixer
        self._count = 0
        self._log: list[LoggedMismatch] = []

    def _words(self, array: HostArray) -> HostArray:
        words: HostArray = array.reshape(-1).view(self._word)
        return words

    def _pattern(self, origin: int, block: slice) -> HostArray:
        first = (origin + block.start) * MIXER % 256**self._word.itemsize
        pattern: HostArray = self._steps[: block.stop - block.start] + self._word.type(first)
        return pattern

    def fill(self, target: HostArray, length: int, origin: int) -> None:
        words = self._words(target)
        map_blocks(
            lambda block: np.copyto(words[block], self._pattern(origin, block)), length, BLOCK_ELEMENTS
        )

    def copy_checked(self, source: HostArray, target: HostArray, length: int, origin: int, tag: int) -> None:
        seen, copy = self._words(source), self._words(target)

        def wrong_places(block: slice) -> HostArray:
            copy[block] = seen[block]
            places = np.flatnonzero(copy[block] != self._pattern(origin, block))
            places += block.start
            return places

        self._record(tag, copy, map_blocks(wrong_places, length, BLOCK_ELEMENTS))

    def compare(self, actual: HostArray, expected: HostArray, length: int) -> None:
        seen = self._words(actual)
        self._record(0, seen, [np.flatnonzero(seen != self._words(expected))])
        seen.fill(np.iinfo(self._word).max)

    def _record(self, tag: int, words: HostArray, places: list[HostArray]) -> None:
        indices = np.concatenate(places)
        self._count += len(indices)
        kept = indices[: LOG_LENGTH - len(self._log)].tolist()
        self._log += [LoggedMismatch(tag, index, int(words[index])) for index in kept]

    def mismatches(self) -> tuple[int, list[LoggedMismatch]]:
        return self._count, self._log


def open_comparer(backend: Backend, element: np.dtype[Any]) -> Comparer | HostComparer:
    return Comparer(backend, element) if backend.runs_kernels else HostComparer(element)
