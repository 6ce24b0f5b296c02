"""Random inputs and the checks' arithmetic on large host arrays, on all cores."""

from collections.abc import Callable

import numpy as np

from gpuagent.backends import HostArray
from gpuagent.system.threads import blas, map_blocks, map_items
from gpuagent.workloads import Check, ceil_div

BLOCK_ELEMENTS = 2**17
RANDOM_STREAM = 2**20


def map_rows[T](function: Callable[[slice], T], matrix: HostArray) -> list[T]:
    return map_items(function, len(matrix), matrix[0].nbytes)


def fill_random(array: HostArray, *seed: int) -> None:
    """Floats uniform in [-1, 1), since positive inputs hide reduced precision; integers get random bits."""
    is_float = array.dtype.kind in "fc"
    flat = array.reshape(-1).view(array.real.dtype if is_float else np.uint8)

    def fill(block: slice) -> None:
        generator = np.random.Generator(np.random.SFC64([*seed, block.start]))
        values = flat[block]
        if is_float:
            generator.random(dtype=values.dtype, out=values)
            values *= 2
            values -= 1
        else:
            words = generator.bit_generator.random_raw(ceil_div(len(values), 8))
            values[:] = words.view(np.uint8)[: len(values)]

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

    with blas().limit(limits=1):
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
