"""C = A·Bᵀ on tensor cores, through cuBLASLt on CuPy's memory and current stream."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

import cupy
import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublasLt as lt
from nvmath.bindings.cublas import ComputeType, Operation

from gpuagent.backends import DeviceArray

HEURISTICS = 8
# cublasStatus_t, for a product that the library has no kernel for.
NOT_SUPPORTED = 15
DATA_TYPES = {
    "float32": CudaDataType.CUDA_R_32F,
    "float16": CudaDataType.CUDA_R_16F,
    "bfloat16": CudaDataType.CUDA_R_16BF,
    "float8_e4m3fn": CudaDataType.CUDA_R_8F_E4M3,
    "int8": CudaDataType.CUDA_R_8I,
    "int32": CudaDataType.CUDA_R_32I,
}
# By the inputs' type. TF32 is asked for here alone, so that the process's other products stay in true fp32.
COMPUTE_TYPES = {"float32": ComputeType.COMPUTE_32F_FAST_TF32, "int8": ComputeType.COMPUTE_32I}


@cache
def _handle(device: int) -> int:
    return int(lt.create())


class Matmul:
    """For row-major matrices: `rows` of A and of C, and a square B of `size`."""

    def __init__(self, rows: int, size: int, inputs: str, output: str, workspace_bytes: int) -> None:
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)
        self._handle = _handle(cupy.cuda.Device().id)
        self.version = int(lt.get_version())
        sums = "int32" if inputs == "int8" else "float32"
        self._one, self._zero = np.ones(1, sums), np.zeros(1, sums)
        compute_type = COMPUTE_TYPES.get(inputs, ComputeType.COMPUTE_32F)
        self._operation = lt.matmul_desc_create(compute_type, DATA_TYPES[sums])
        self._cleanup.callback(lt.matmul_desc_destroy, self._operation)
        # The library's matrices are column-major, so it is asked for Cᵀ = B·Aᵀ.
        transpose = np.int32(Operation.T)
        _set(lt.matmul_desc_set_attribute, self._operation, lt.MatmulDescAttribute.TRANSA, transpose)
        self._a = self._layout(inputs, rows, size)
        self._b = self._layout(inputs, size, size)
        self._c = self._layout(output, rows, size)
        self.algorithms = self._heuristics(workspace_bytes)

    def _layout(self, dtype: str, rows: int, columns: int) -> int:
        layout = int(lt.matrix_layout_create(DATA_TYPES[dtype], columns, rows, columns))
        self._cleanup.callback(lt.matrix_layout_destroy, layout)
        return layout

    def _heuristics(self, workspace_bytes: int) -> list[Any]:
        """The library's choices, the likeliest first."""
        preference = lt.matmul_preference_create()
        self._cleanup.callback(lt.matmul_preference_destroy, preference)
        wishes: dict[int, np.generic] = {
            lt.MatmulPreferenceAttribute.MAX_WORKSPACE_BYTES: np.uint64(workspace_bytes),
            # Otherwise a sum that is split over several groups may be finished in the output's type.
            lt.MatmulPreferenceAttribute.REDUCTION_SCHEME_MASK: np.uint32(lt.ReductionScheme.COMPUTE_TYPE),
        }
        for attribute, value in wishes.items():
            _set(lt.matmul_preference_set_attribute, preference, attribute, value)
        found, count = lt.MatmulHeuristicResult(HEURISTICS), np.zeros(1, np.int32)
        product = (self._handle, self._operation, self._b, self._a, self._c, self._c)
        try:
            lt.matmul_algo_get_heuristic(*product, preference, HEURISTICS, found.ptr, count.ctypes.data)
        except lt.cuBLASLtError as error:
            if error.status != NOT_SUPPORTED:
                raise
        return [found[index] for index in range(count[0])]

    def queue(
        self, algorithm: Any, a: DeviceArray, b: DeviceArray, c: DeviceArray, workspace: DeviceArray
    ) -> None:
        lt.matmul(
            self._handle,
            self._operation,
            self._one.ctypes.data,
            *(b.data.ptr, self._b),
            *(a.data.ptr, self._a),
            self._zero.ctypes.data,
            *(c.data.ptr, self._c),
            *(c.data.ptr, self._c),
            algorithm.ptr,
            *(workspace.data.ptr, workspace.nbytes),
            cupy.cuda.get_current_stream().ptr,
        )


def _set(setter: Callable[..., object], target: int, attribute: int, value: np.generic) -> None:
    buffer = np.array(value)
    setter(target, attribute, buffer.ctypes.data, buffer.nbytes)
