"""Exact hit counts for π, from code that shares nothing with the timed implementations.

Counting 2³² points this way takes minutes, so running totals for the agent's seed ship in pi_counts.json.
`python -m gpuagent.workloads.pi_reference` prints that file anew.
"""

import json
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from importlib.resources import files
from itertools import accumulate, pairwise
from typing import Any, Literal, get_args

import numpy as np

from gpuagent.backends import HostArray
from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, Precision

Generator = Literal["kernel", "numpy"]
Real = type[np.floating[Any]]

SEED = 314159
KERNEL_STREAM = 1024
NUMPY_STREAM = 2**18
MAX_POINTS = 2**32
TABLE_STEP = 2**24
TABULATED = (0, 2**20, *range(TABLE_STEP, MAX_POINTS + 1, TABLE_STEP))


def expected_hits(generator: Generator, precision: Precision, points: int, seed: int) -> int:
    known = _table()[generator][precision] if seed == SEED else [0]
    start, hits = max((at, total) for at, total in zip(TABULATED, known, strict=False) if at <= points)
    return hits + count_hits(generator, precision, start, points, seed)


@cache
def _table() -> dict[str, dict[str, list[int]]]:
    return json.loads(files(__package__).joinpath("pi_counts.json").read_bytes())  # type: ignore[no-any-return]


def count_hits(generator: Generator, precision: Precision, start: int, stop: int, seed: int) -> int:
    """Hits among the points from `start`, where a stream begins, to `stop`."""
    real = np.dtype(PRECISIONS[precision].numpy_type).type
    draw, rule = (_kernel_points, _fused_hit) if generator == "kernel" else (_numpy_points, _unfused_hit)
    return sum(
        _count_inside(x, y, real, rule)
        for first in range(start, stop, TABLE_STEP)
        for x, y in draw(real, first, min(first + TABLE_STEP, stop), seed)
    )


def _count_inside(x: HostArray, y: HostArray, real: Real, rule: Callable[[float, float, Real], bool]) -> int:
    """Rounding matters only next to the circle; there each point is decided in exact fractions."""
    distance = x * x + y * y - 0.25
    margin = 4 * float(np.finfo(real).eps)
    close = np.flatnonzero(np.abs(distance) <= margin)
    close_hits = sum(rule(float(x[i]), float(y[i]), real) for i in close)
    return int(np.count_nonzero(distance < -margin)) + close_hits


def _rounded(value: Fraction, real: Real) -> Fraction:
    """To the nearest number of the type, ties to even."""
    if real is np.float64:
        return Fraction(float(value))
    # Going through a double would round twice.
    step = Fraction(2) ** (math.frexp(value)[1] - np.finfo(real).nmant - 1)
    return round(value / step) * step


def _fused_hit(x: float, y: float, real: Real) -> bool:
    return Fraction(y) ** 2 + _rounded(Fraction(x) ** 2 - Fraction(1, 4), real) < 0


def _unfused_hit(x: float, y: float, real: Real) -> bool:
    squares = _rounded(Fraction(x) ** 2, real) + _rounded(Fraction(y) ** 2, real)
    return _rounded(squares, real) < Fraction(1, 4)


def philox(counter: list[HostArray], key: tuple[int, int]) -> list[HostArray]:
    """Philox4x32-10 on 32-bit words held in uint64 arrays."""
    for round_number in range(10):
        key0 = np.uint64((key[0] + round_number * 0x9E3779B9) % 2**32)
        key1 = np.uint64((key[1] + round_number * 0xBB67AE85) % 2**32)
        high0, low0 = np.divmod(counter[0] * np.uint64(0xD2511F53), np.uint64(2**32))
        high1, low1 = np.divmod(counter[2] * np.uint64(0xCD9E8D57), np.uint64(2**32))
        counter = [high1 ^ counter[1] ^ key0, low1, high0 ^ counter[3] ^ key1, low0]
    return counter


def _romu_trio(x: HostArray, y: HostArray, z: HostArray) -> Iterator[HostArray]:
    while True:
        yield x
        x, y, z = z * np.uint32(3323815723), y - x, z - y
        y, z = y << 6 | y >> 26, z << 22 | z >> 10


def _coordinates(real: Real, bits: Iterator[HostArray]) -> Iterator[HostArray]:
    """In [-1/2, 1/2]."""
    while True:
        a, b, c = next(bits), next(bits), next(bits)
        if real is np.float64:
            for high in (a >> 12, b >> 12, c >> 12, (a * 4096 + b) % 2**20):
                yield (high * 2.0**32 + next(bits)) / 2.0**52 - 0.5
        else:
            for word in (a, b, c, ((a * 256 + b) * 256 + c) * 256):
                yield word.view(np.int32).astype(np.float32).astype(np.float64) / 2.0**32


def _kernel_points(real: Real, start: int, stop: int, seed: int) -> Iterator[tuple[HostArray, HostArray]]:
    """All streams advance together, one point a step."""
    firsts = np.arange(start, stop, KERNEL_STREAM, dtype=np.uint64)
    counter = [firsts // KERNEL_STREAM, *[np.zeros_like(firsts)] * 3]
    x, y, z, _ = (word.astype(np.uint32) for word in philox(counter, (seed, 0)))
    coordinates = _coordinates(real, _romu_trio(x, y, z | 1))
    for step in range(min(KERNEL_STREAM, stop - start)):
        streams = len(range(start + step, stop, KERNEL_STREAM))
        yield next(coordinates)[:streams], next(coordinates)[:streams]


def _numpy_points(real: Real, start: int, stop: int, seed: int) -> Iterator[tuple[HostArray, HostArray]]:
    size = np.dtype(real).itemsize
    for first in range(start, stop, NUMPY_STREAM):
        raw = np.random.SFC64([seed, first // NUMPY_STREAM]).random_raw(NUMPY_STREAM * size // 4)
        pairs = raw.view(f"i{size}").reshape(-1, 2)[: stop - first].astype(real).astype(np.float64)
        yield pairs[:, 0] / 256.0**size, pairs[:, 1] / 256.0**size


def running_totals(generator: Generator, precision: Precision) -> list[int]:
    hits = (count_hits(generator, precision, *span, SEED) for span in pairwise(TABULATED))
    return list(accumulate(hits, initial=0))


if __name__ == "__main__":
    table = {g: {p: running_totals(g, p) for p in HEADLINE_PRECISIONS} for g in get_args(Generator)}
    print(json.dumps(table))
