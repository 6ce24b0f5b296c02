"""One pass of fft.cl: its stages, its work-groups, and the macros that build it for a device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuagent.backends import DeviceLimits
from gpuagent.workloads import ceil_div

WORDS = {4: "uint", 8: "uint2", 16: "uint4"}
# The longest columns' first step that the rows' pass does as it loads, reading each row that many times.
MAX_FOLD = 4


class PassKind(IntEnum):
    ROWS = 0
    SPLIT = 1
    COLUMNS = 2


class Stages(NamedTuple):
    """The radix of each stage of a transform, and the threads that share its butterflies."""

    radices: tuple[int, ...]
    threads: int

    @property
    def length(self) -> int:
        return math.prod(self.radices)

    @property
    def points(self) -> list[int]:
        """What the busiest thread holds in each stage."""
        return [ceil_div(self.length // radix, self.threads) * radix for radix in self.radices]

    @property
    def cost(self) -> tuple[int, int]:
        """The number of stages matters most, then the work, counting that of idle threads."""
        return len(self.radices), self.threads * sum(self.points)


def _factorings(length: int, count: int, largest: int) -> Iterator[tuple[int, ...]]:
    """The ways to write `length` as `count` factors, largest first."""
    if count == 0 and length == 1:
        yield ()
    elif count > 0 and length <= largest**count:
        for radix in range(largest, 1, -1):
            if length % radix == 0:
                yield from ((radix, *rest) for rest in _factorings(length // radix, count - 1, radix))


@cache
def stages(length: int, points: int, pieces: int = 1) -> Stages:
    """The fewest stages in which a thread holds at most `points`, and of those the least idle.

    More than one piece adds a last stage, which joins them.
    """

    def shared_out(factors: tuple[int, ...]) -> Stages:
        radices = (*factors, pieces) if pieces > 1 else factors
        threads = max(ceil_div(length * pieces // radix, max(1, points // radix)) for radix in radices)
        return Stages(radices, threads)

    for count in range(1, length.bit_length()):
        if options := [shared_out(factors) for factors in _factorings(length, count, points)]:
            return min(options, key=lambda option: option.cost)
    raise ValueError(f"{length} has a prime factor above {points}")


class Layout(NamedTuple):
    """How numbers cross local memory."""

    word_bytes: int
    is_padded: bool


@dataclass(frozen=True)
class Pass:
    kind: PassKind
    n: int
    stages: Stages
    lanes: int
    first: int
    pieces: int = 1

    @property
    def group_size(self) -> int:
        return self.stages.threads * self.lanes

    @property
    def groups(self) -> int:
        if self.kind == PassKind.ROWS:
            return ceil_div(self.n * self.pieces, self.lanes)
        return ceil_div(self.n // self.pieces, self.lanes) * (self.n * self.pieces // self.stages.length)

    def local_bytes(self, layout: Layout) -> int:
        length = self.stages.length
        padding = length // self.stages.radices[0] if layout.is_padded else 0
        return (length + padding) * self.lanes * layout.word_bytes

    def layout(self, number_bytes: int, limits: DeviceLimits) -> Layout | None:
        """The fastest that fits the device; None if the pass does not."""
        # An odd stride meets every bank without padding.
        needs_padding = self.stages.radices[0] % 2 == 0
        layouts = [Layout(size, needs_padding) for size in (16, 8, 4) if size <= number_bytes]
        for layout in (*layouts, Layout(4, is_padded=False)):
            if self.local_bytes(layout) <= limits.local_memory and self.group_size <= limits.group_size:
                return layout
        return None

    def defines(self, number_bytes: int, limits: DeviceLimits) -> dict[str, object]:
        layout, radices = self.layout(number_bytes, limits), self.stages.radices
        assert layout, "only plans that fit are built"
        each_stage = (
            f"DO({stage}, {radix}, {math.prod(radices[:stage])}, {following})"
            for stage, (radix, following) in enumerate(zip(radices, (*radices[1:], 1), strict=True))
        )
        return {
            "N": self.n,
            "PASS": int(self.kind),
            "FIRST": self.first,
            "FOLD": int(self.kind == PassKind.ROWS and 1 < self.first <= MAX_FOLD),
            "PIECES": self.pieces,
            "LANES": self.lanes,
            "LENGTH": self.stages.length,
            "THREADS": self.stages.threads,
            "POINTS": max(self.stages.points),
            "STAGES": len(radices),
            "EACH_STAGE(DO)": " ".join(each_stage),
            "FIRST_RADIX": radices[0],
            "LAST_RADIX": radices[-1],
            "TURNS": "{" + ", ".join(_turns(radix, number_bytes) for radix in radices) + "}",
            "WORD": WORDS[layout.word_bytes],
            "PARTS": number_bytes // layout.word_bytes,
            "PAD": int(layout.is_padded),
            "EARLY_TWIDDLES": int(limits.registers is None),
        }


def _turns(radix: int, number_bytes: int) -> str:
    """The roots of unity as a C array. Extra precision makes equal parts equal, which saves products."""
    angles = -2 * np.arccos(np.longdouble(-1)) * np.arange(radix) / radix
    suffix = "f" if number_bytes == 8 else ""
    parts = np.exp(1j * angles).astype(np.complex128).view(np.float64)
    return "{" + ", ".join(f"{part:.17e}{suffix}" for part in parts) + "}"
