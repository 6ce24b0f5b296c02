"""Matrices of tensor-core types on the host.

Floats of 16 and 8 bits are held as their bits and converted by table, which is several times as fast as a
cast and runs on all cores.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuagent.backends import HostArray
from gpuagent.definitions import PRECISIONS, Precision
from gpuagent.system.threads import map_items

BITS_OF = {"float16": "uint16", "bfloat16": "uint16", "float8_e4m3fn": "uint8"}
TF32_DROPPED_BITS = 13


def stored_as(type_name: str) -> str:
    return BITS_OF.get(type_name, type_name)


def number_type(type_name: str) -> np.dtype[Any]:
    # An optional package, which teaches NumPy the names of bf16 and fp8.
    import ml_dtypes  # noqa: F401

    return np.dtype(type_name)


def _map_rows[T](function: Callable[[slice], T], matrix: HostArray) -> list[T]:
    """In blocks sized for their copies of 8 bytes an element, as indices or as doubles."""
    return map_items(function, len(matrix), 8 * matrix[0].size)


def _all_bits(type_name: str) -> HostArray:
    bits = BITS_OF[type_name]
    return np.arange(np.iinfo(bits).max + 1, dtype=bits)


@cache
def _values(type_name: str) -> HostArray:
    """The number that each bit pattern stands for."""
    with np.errstate(invalid="ignore"):
        return _all_bits(type_name).view(number_type(type_name)).astype(np.float64)


@cache
def _even_steps(type_name: str) -> HostArray:
    """The bits of evenly spaced numbers from -1 to 1, one for each bit pattern."""
    bits = _all_bits(type_name)
    numbers: HostArray = (bits + 0.5) / len(bits) * 2 - 1
    return numbers.astype(number_type(type_name)).view(bits.dtype)


def make_uniform(matrix: HostArray, precision: Precision) -> None:
    """Turns what `fill_random` gave into uniform numbers that the precision holds exactly."""
    type_name = PRECISIONS[precision].numpy_type

    def look_up(rows: slice) -> None:
        matrix[rows] = _even_steps(type_name).take(matrix[rows])

    def round_to_tf32(rows: slice) -> None:
        bits = matrix[rows].view(np.uint32)
        bits += 1 << (TF32_DROPPED_BITS - 1)
        bits &= 2**32 - (1 << TF32_DROPPED_BITS)

    if precision != "int8":
        _map_rows(round_to_tf32 if precision == "tf32" else look_up, matrix)


def widen(stored: HostArray, type_name: str) -> HostArray:
    numbers = _values(type_name).take(stored) if type_name in BITS_OF else stored
    with np.errstate(invalid="ignore"):
        return numbers.astype(np.float64, copy=False)


def sum_rows(matrix: HostArray, type_name: str, weights: HostArray) -> HostArray:
    """matrix · weights in double precision. Unlike BLAS, einsum starts no threads of its own."""
    sums = _map_rows(lambda rows: np.einsum("ij,j", widen(matrix[rows], type_name), weights), matrix)
    return np.concatenate(sums)


def sum_columns(matrix: HostArray, type_name: str, weights: HostArray) -> HostArray:
    """weights · matrix in double precision."""
    sums = _map_rows(lambda rows: np.einsum("i,ij", weights[rows], widen(matrix[rows], type_name)), matrix)
    return np.asarray(sum(sums))
