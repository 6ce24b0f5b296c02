"""C = A·Bᵀ for N×N matrices, in the precisions that tensor cores compute in."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray, UnsupportedError
from gpuagent.definitions import PRECISIONS, TENSOR_PRECISIONS
from gpuagent.workloads import Array, Call, Case, Check, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import BuiltIn
from gpuagent.workloads.host import probe_vector
from gpuagent.workloads.tensor_cores import why_no_hardware, why_no_library
from gpuagent.workloads.tensor_values import make_uniform, stored_as, sum_columns, sum_rows

if TYPE_CHECKING:
    from gpuagent.backends.cublaslt import Matmul

OUTPUT_TYPES = {"tf32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "bfloat16", "int8": "int32"}
OUTPUT_ROUNDOFF = {"float32": 2**-24, "float16": 2**-11, "bfloat16": 2**-8}
# Hopper keeps only about 14 bits of a sum of fp8 products, which is still far more than the output does.
SUM_ROUNDOFF = 2**-24
WORKSPACE_BYTES = 64 * 2**20
PART_ROWS = 256
# Tensor cores read 8-bit rows in pieces of this many bytes.
ALIGNMENT = 16
# With these weights every sum of the int8 check is an integer that fp64 holds exactly.
LARGEST_WEIGHT = 1024


class TensorGemm(BuiltIn):
    name = "gemm"
    sizes = (4096, 8192)
    quick_size = common_size = 4096
    precisions = TENSOR_PRECISIONS
    implementations = {"cuda": "cuBLASLt"}
    gpu_only = True
    checker_drops_inputs = True
    # Moving the matrices takes a hundred times as long, and fp32's time already says so.
    has_end_to_end = False
    # After about this long, an H200 reaches its power cap and the rate begins to fall.
    burst_limit = 0.04
    measuring_order = 4

    def arrays(self, case: Case) -> Sequence[Array]:
        inputs, output = _types(case)
        return [Array((case.size, case.size), stored_as(name)) for name in (inputs, inputs, output)]

    def scratch_bytes(self, case: Case) -> int:
        return WORKSPACE_BYTES

    def prepare(self, case: Case, *inputs: HostArray) -> None:
        for matrix in inputs:
            make_uniform(matrix, case.precision)

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        if reason := why_no_hardware(backend.device, case.precision) or why_no_library(backend):
            raise UnsupportedError(reason)
        if PRECISIONS[case.precision].bytes == 1 and case.size % ALIGNMENT:
            larger = ceil_div(case.size, ALIGNMENT) * ALIGNMENT
            raise UnsupportedError(f"{case.precision} needs a multiple of {ALIGNMENT}, such as {larger}")
        matmul = _matmul(backend, case, case.size)
        return [{"heuristic": index, "cublaslt": matmul.version} for index in range(len(matmul.algorithms))]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        a, b, c = arrays
        workspace = backend.keep("workspace", lambda: backend.empty((WORKSPACE_BYTES,), np.uint8))

        def launch(part: range) -> None:
            rows = slice(part.start * PART_ROWS, min(part.stop * PART_ROWS, case.size))
            matmul = _matmul(backend, case, rows.stop - rows.start)
            # A part of the rows is another product, for which the library may have fewer choices.
            algorithm = matmul.algorithms[min(tuning["heuristic"], len(matmul.algorithms) - 1)]
            matmul.queue(algorithm, a[rows], b, c[rows], workspace)

        return Call(launch, parts=ceil_div(case.size, PART_ROWS))

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        a, b = inputs
        input_type, output_type = _types(case)
        is_exact = case.precision == "int8"
        probe = np.rint(probe_vector(case.size) * LARGEST_WEIGHT)
        expected = sum_rows(a, input_type, sum_columns(b, input_type, probe))

        def check(answer: HostArray) -> Check:
            errors = np.abs(sum_rows(answer, output_type, probe) - expected)
            if is_exact:
                return Check("rows whose exact projection differs", np.count_nonzero(errors), tolerance=0)
            # Rounding the output costs 0.43 roundoffs on average. Tensor cores cut their sums off, and do
            # not round them, so that error grows as N.
            tolerance = 3 * OUTPUT_ROUNDOFF[output_type] + (case.size / 2 + 16) * SUM_ROUNDOFF
            typical = math.sqrt(case.size) / 3 * np.linalg.norm(probe)
            return Check("fp64 random projection of every row", errors.max() / typical, tolerance)

        return check


def _types(case: Case) -> tuple[str, str]:
    """Of the inputs and of the output."""
    return PRECISIONS[case.precision].numpy_type, OUTPUT_TYPES[case.precision]


def _matmul(backend: Backend, case: Case, rows: int) -> "Matmul":
    from gpuagent.backends.cublaslt import Matmul

    matmul = backend.keep(("matmul", rows), lambda: Matmul(rows, case.size, *_types(case), WORKSPACE_BYTES))
    if not matmul.algorithms:
        raise UnsupportedError(f"cuBLASLt has no {case.precision} kernel for this size on this card")
    return matmul
