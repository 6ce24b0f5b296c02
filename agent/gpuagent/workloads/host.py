"""Random inputs and the checks' arithmetic on large host arrays, in cache-sized blocks on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gpuagent.backends import HostArray
from gpuagent.workloads import Check, ceil_div

T = TypeVar("T")
BLOCK_ELEMENTS = 2**17
RANDOM_STREAM = 2**20


class Cores:
    """How many threads this process computes with."""

    count = 1

    @classmethod
    def use(cls, count: int) -> None:
        cls.count = count
        _blas().limit(limits=count)


@cache
def _blas() -> Any:
    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def map_blocks(function: Callable[[slice], T], count: int, step: int) -> list[T]:
    """Apply `function` to consecutive slices of `count` items, one stretch of slices a thread."""
    blocks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    if len(blocks) <= 1:
        return [function(block) for block in blocks]
    share = ceil_div(len(blocks), Cores.count)
    stretches = _pool(Cores.count).map(
        lambda first: [function(block) for block in blocks[first : first + share]],
        range(0, len(blocks), share),
    )
    return [value for stretch in stretches for value in stretch]


def map_rows(function: Callable[[slice], T], matrix: HostArray) -> list[T]:
    return map_blocks(function, len(matrix), max(1, BLOCK_ELEMENTS // matrix.shape[1]))


def fill_random(array: HostArray, *seed: int) -> None:
    """Floats uniform in [-1, 1), since positive inputs hide reduced precision; integers get random bits."""
    is_float = array.dtype.kind in "fc"
    flat = array.reshape(-1).view(array.real.dtype if is_float else np.uint8)

    def fill(block: slice) -> None:
        generator = np.random.Generator(np.random.SFC64([*seed, block.start]))
        values = flat[block]
        if not is_float:
            values[:] = np.frombuffer(generator.bytes(len(values)), np.uint8)
            return
        for start in range(0, len(values), BLOCK_ELEMENTS):
            piece = values[start : start + BLOCK_ELEMENTS]
            generator.random(dtype=piece.dtype, out=piece)
            piece *= 2
            piece -= 1

    map_blocks(fill, len(flat), RANDOM_STREAM)


def probe_vector(size: int) -> HostArray:
    """Random signs and weights, none near zero, so that every element of a row counts and no two alike."""
    generator = np.random.default_rng(size)
    return np.copysign(generator.uniform(0.5, 1, size), generator.uniform(-1, 1, size))


def project(matrix: HostArray, vector: HostArray) -> HostArray:
    """matrix · vector in double precision."""
    wide = vector.astype(np.result_type(matrix, vector, np.float64))

    def multiply(rows: slice) -> HostArray:
        with np.errstate(all="ignore"):
            return np.dot(matrix[rows].astype(wide.dtype, copy=False), wide)  # type: ignore[no-any-return]

    with _blas().limit(limits=1):
        return np.concatenate(map_rows(multiply, matrix))


def projection_checker(
    probe: HostArray, expected: HostArray, typical_element: float, tolerance: float
) -> Callable[[HostArray], Check]:
    """Compares answer · probe with `expected`, row by row, as a relative error per element."""

    def check(answer: HostArray) -> Check:
        with np.errstate(all="ignore"):
            worst = np.abs(project(answer, probe) - expected).max()
        error = float(worst / (typical_element * np.linalg.norm(probe)))
        return Check("fp64 random projection of every row", error, tolerance)

    return check
