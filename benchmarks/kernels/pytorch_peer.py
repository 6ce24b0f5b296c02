"""PyTorch's products on tensor cores, with the agent's memory, stream, timing and check."""

import cupy
import torch

from benchmarks.kernels.peers import Untuned
from gpuagent.backends import Backend, DeviceArray
from gpuagent.definitions import PRECISIONS
from gpuagent.workloads import Call, Case, Tuning
from gpuagent.workloads.tensor_gemm import OUTPUT_TYPES, TensorGemm


def as_tensor(array: DeviceArray, dtype: str) -> torch.Tensor:
    return torch.from_dlpack(array.view("uint8")).view(getattr(torch, dtype))


class PyTorchGemm(Untuned, TensorGemm):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        torch.cuda.set_stream(torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr))
        torch.backends.cuda.matmul.allow_tf32 = True
        a, b = (as_tensor(array, PRECISIONS[case.precision].numpy_type) for array in arrays[:2])
        c = as_tensor(arrays[2], OUTPUT_TYPES[case.precision])
        if case.precision == "int8":
            return Call(lambda _: torch._int_mm(a, b.T, out=c))
        if case.precision == "fp8":
            one = torch.ones((), device="cuda")
            return Call(lambda _: torch._scaled_mm(a, b.T, one, one, out_dtype=c.dtype, out=c))
        return Call(lambda _: torch.mm(a, b.T, out=c))
