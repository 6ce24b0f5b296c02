"""The precisions, backends and workloads, once each, and the key that names what was measured.

A run may name others than these. The server keeps and shows them, and judges nothing that it does not know.
This module imports little, because `--help` reads it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

# Names, whether or not the tables below have them.
Precision = str
BackendName = str


class ResultKey(msgspec.Struct, frozen=True, order=True, array_like=True, cache_hash=True):
    """What a result measured. A run holds one result a key."""

    workload: str
    version: int
    precision: Precision
    size: int
    backend: BackendName
    implementation: str

    def key_fields(self) -> dict[str, Any]:
        """The six fields by name, without those that a subclass adds."""
        return {name: getattr(self, name) for name in ResultKey.__struct_fields__}


@dataclass(frozen=True)
class PrecisionDefinition:
    bytes: int
    numpy_type: str
    # None for a precision that only tensor cores compute in, and so only GEMM.
    kernel_type: str | None
    # What people write for it in a sheet.
    aliases: tuple[str, ...] = ()


PRECISIONS = {
    "fp32": PrecisionDefinition(4, "float32", "float", ("single", "float", "float32", "f32")),
    "fp64": PrecisionDefinition(8, "float64", "double", ("double", "float64", "f64")),
    "tf32": PrecisionDefinition(4, "float32", None, ("tensorfloat32",)),
    "fp16": PrecisionDefinition(2, "float16", None, ("half", "float16", "f16")),
    "bf16": PrecisionDefinition(2, "bfloat16", None, ("bfloat16",)),
    "fp8": PrecisionDefinition(1, "float8_e4m3fn", None, ("e4m3", "float8", "f8")),
    "int8": PrecisionDefinition(1, "int8", None, ("i8",)),
}
SINGLE, DOUBLE = "fp32", "fp64"
# What a workload runs in unless it says otherwise, and what comparisons lead with.
HEADLINE_PRECISIONS = (SINGLE, DOUBLE)
TENSOR_PRECISIONS = tuple(name for name, precision in PRECISIONS.items() if not precision.kernel_type)


@dataclass(frozen=True)
class BackendDefinition:
    title: str
    # Whether it compiles kernels, rather than calling the host's libraries.
    runs_kernels: bool
    # The one maker whose cards it drives, if it is not for every card.
    vendor: str | None = None


# The agent drives each through the module of its name in `gpuagent.backends`, in this order.
BACKENDS = {
    "cpu": BackendDefinition("CPU", runs_kernels=False),
    "cuda": BackendDefinition("CUDA", runs_kernels=True, vendor="NVIDIA"),
    "opencl": BackendDefinition("OpenCL", runs_kernels=True),
}
# The backend of a timing from other software.
OTHER_BACKEND = "other"
# The implementation that the agent's own kernels report.
OWN_KERNEL = "gpuagent"


@dataclass(frozen=True)
class WorkloadDefinition:
    """What agent and server must agree on about version 1 of a built-in workload."""

    title: str
    unit: str
    work: Callable[[int, Precision], float]
    is_headline: bool = False
    # The units whose peak it cannot pass. "matrix" counts the tensor cores too.
    arithmetic: Literal["vector", "matrix"] | None = None
    # How often it must at least read or write an N×N matrix of reals in device memory.
    memory_passes: int = 0
    # Moving bytes has no precision, though the wire format gives it one.
    only_moves_bytes: bool = False
    # It crosses the link to the host, and so measures the host as much as the card.
    is_transfer: bool = False


def matrix_bytes(size: int, precision: Precision) -> int:
    return size * size * PRECISIONS[precision].bytes


def _read_and_written(size: int, precision: Precision) -> int:
    return 2 * matrix_bytes(size, precision)


def _fft_flops(size: int, _: Precision) -> float:
    return 5 * size * size * math.log2(size * size)


FMAS_A_SEED = 16384
WORKLOADS = {
    "gemm": WorkloadDefinition("GEMM", "flop", lambda n, _: 2 * n**3, is_headline=True, arithmetic="matrix"),
    "fft": WorkloadDefinition(
        "FFT", "flop", _fft_flops, is_headline=True, arithmetic="vector", memory_passes=4
    ),
    "pi": WorkloadDefinition("Monte Carlo π", "sample", lambda n, _: n, is_headline=True),
    "fma": WorkloadDefinition("FMA peak", "flop", lambda n, _: 2 * FMAS_A_SEED * n, arithmetic="vector"),
    "heat": WorkloadDefinition("Heat stencil", "byte", _read_and_written, memory_passes=2),
    "copy": WorkloadDefinition(
        "Memory copy", "byte", _read_and_written, memory_passes=2, only_moves_bytes=True
    ),
    "upload": WorkloadDefinition("Upload", "byte", matrix_bytes, only_moves_bytes=True, is_transfer=True),
    "download": WorkloadDefinition("Download", "byte", matrix_bytes, only_moves_bytes=True, is_transfer=True),
}
HEADLINE_WORKLOADS = tuple(name for name, workload in WORKLOADS.items() if workload.is_headline)
TRANSFERS = frozenset(name for name, workload in WORKLOADS.items() if workload.is_transfer)
# The phases of `gpuagent check`, with their titles. Their status matters; their rates are never ranked.
DIAGNOSTICS = {"check-copy": "memory check", "check-gemm": "GEMM check"}
