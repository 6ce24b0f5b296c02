"""Which passes of fft.cl make up a 2-D transform, and which such plans to race on a device."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple

from gpuagent.backends import DeviceLimits
from gpuagent.workloads.fft_pass import MAX_FOLD, Pass, PassKind, stages

PRIMES = (2, 3, 5, 7)
# The pieces of a row are joined by one butterfly, and fft.cl has none larger.
MAX_PIECES = 63
# Fewer threads than this do not fill a GPU's scheduler, so short rows share a group.
ROW_THREADS = 64
MODEST_GROUP = 256
# What a thread may hold: a butterfly of the largest prime at least.
POINTS = range(max(PRIMES), 33)
# Shorter columns gain nothing from folding, and larger matrices are faster in three passes.
SHORTEST_FOLDED = 500
LONGEST_TWO_PASS = 8192


def nearest_sizes(n: int) -> tuple[int, int]:
    """The nearest products of the kernel's primes on either side of n. Both are n if it is one."""
    sizes = [1]
    for prime in PRIMES:
        powers = [prime**exponent for exponent in range(n.bit_length() + 1)]
        sizes = [size * power for size in sizes for power in powers if size * power < 2 * n]
    return max(size for size in sizes if size <= n), min(size for size in sizes if size >= n)


class FftPlan(NamedTuple):
    # The most points that a thread holds.
    row_points: int
    column_points: int
    # Adjacent columns that one group transforms.
    lanes: int
    # The length of the columns' first step; 1 for none.
    first: int = 1
    # How many groups share a row.
    pieces: int = 1

    def passes(self, n: int) -> list[Pass]:
        row = stages(n // self.pieces, self.row_points)
        rows = Pass(
            PassKind.ROWS, n, row, min(n, max(1, ROW_THREADS // row.threads)), self.first, self.pieces
        )
        lanes = min(self.lanes, n)
        column = stages(n // self.first, self.column_points, self.pieces)
        columns = Pass(PassKind.COLUMNS, n, column, lanes, self.first, self.pieces)
        if self.first <= MAX_FOLD:
            return [rows, columns]
        return [
            rows,
            Pass(PassKind.SPLIT, n, stages(self.first, self.column_points), lanes, self.first),
            columns,
        ]

    def fits(self, n: int, number_bytes: int, limits: DeviceLimits) -> bool:
        return self.first < n and all(step.layout(number_bytes, limits) for step in self.passes(n))


def _divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


def _first_step(n: int, pieces: int) -> int:
    """The length that gives the two passes over columns about the same work."""
    return min(_divisors(n)[:-1], key=lambda first: max(first, n * pieces // first))


def _piece_counts(n: int) -> list[int]:
    return [pieces for pieces in _divisors(n)[:-1] if pieces <= MAX_PIECES]


def _modest_plans(n: int, number_bytes: int, limits: DeviceLimits) -> Iterator[FftPlan]:
    """Three passes of short transforms, wide enough for any memory system. Later ones fit smaller devices."""
    widest = (256 if n >= 4096 else 128) // number_bytes
    for pieces, row_points in product(_piece_counts(n), (8, 16, 32) if limits.registers else (16, 32)):
        if stages(n // pieces, row_points).threads <= MODEST_GROUP:
            for halvings, column_points in product(range(widest.bit_length()), (8, 16, 32)):
                yield FftPlan(row_points, column_points, widest >> halvings, _first_step(n, pieces), pieces)


def _power_of_two_plans(n: int, number_bytes: int) -> list[FftPlan]:
    """The default sizes race only a few chosen plans, since each costs time to compile."""
    narrow, medium, wide = (row_bytes // number_bytes for row_bytes in (32, 64, 256))
    # Two passes, with columns as long as a group holds, and what is left of them folded into the rows.
    folded = [FftPlan(16, points, medium, max(1, n // 1024)) for points in (32 if n >= 1024 else 8, 16)]
    if n < 4096:
        return [*folded, FftPlan(16, 16, narrow)]
    if n == 4096:
        return [FftPlan(32, 16, narrow, 2), *folded]
    first = _first_step(n, 1)
    return [FftPlan(32, 16, narrow, 2), FftPlan(32, 16, wide, first), FftPlan(16, 8, wide, first)]


def _row_points(length: int) -> int:
    """A row's threads also do its loads, so idle ones cost more than registers do."""
    return min(POINTS, key=lambda points: stages(length, points).cost)


def _column_points(length: int) -> int:
    """The fewest that need no extra stage."""
    return min(POINTS, key=lambda points: len(stages(length, points).radices))


def _two_pass_plans(n: int, number_bytes: int) -> Iterator[FftPlan]:
    """Folding makes the columns shorter, so that a group can take more of them."""
    for first in range(1, MAX_FOLD + 1):
        length = n // first
        if n % first == 0 and (first == 1 or length >= SHORTEST_FOLDED):
            lanes = (64 if length <= 1024 else 32) // number_bytes
            yield FftPlan(_row_points(n), _column_points(length), lanes, first)


def _three_pass_plans(n: int, number_bytes: int) -> Iterator[FftPlan]:
    for pieces in _piece_counts(n):
        first = _first_step(n, pieces)
        column_points = max(_column_points(length) for length in (first, n // first) if length > 1)
        yield FftPlan(_row_points(n // pieces), column_points, 256 // number_bytes, first, pieces)


def plans(n: int, number_bytes: int, limits: DeviceLimits) -> list[FftPlan]:
    """The candidates that fit the device. The first is the most modest, for cards too slow to race on."""

    def fitting(candidates: Iterable[FftPlan], most: int | None = None) -> list[FftPlan]:
        return list(islice((plan for plan in candidates if plan.fits(n, number_bytes, limits)), most))

    modest = fitting(_modest_plans(n, number_bytes, limits), 1)
    if not limits.is_gpu:
        return modest
    if n > LONGEST_TWO_PASS:
        others = fitting(_three_pass_plans(n, number_bytes), 2)
    elif n.bit_count() == 1:
        others = fitting(_power_of_two_plans(n, number_bytes))
    else:
        others = fitting(_two_pass_plans(n, number_bytes)) + fitting(_three_pass_plans(n, number_bytes), 1)
    return list(dict.fromkeys(modest + others))
