"""The kernels that both APIs share, through CUDA 11.8's real compiler and for the GT 720's chip."""

import ctypes
import locale
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from importlib.resources import files

import pytest

from gpuagent.backends import KernelError
from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.timing import stopwatch
from gpuagent.timing.integrity.comparer import Comparer
from gpuagent.workloads import Case
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.simulated import GT_720, Clock, SimulatedCard

pytestmark = pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="no wheel of the compiler")

DIALECT = files("gpuagent.backends").joinpath("cuda_dialect.h").read_bytes()
OPTIONS = (b"-arch=sm_35", b"--device-as-default-execution-space", b"-ftz=true")


class CompilingCard(SimulatedCard):
    def __init__(self):
        super().__init__(GT_720, "cuda", Clock())
        folder = distribution("nvidia-cuda-nvrtc-cu11").locate_file("nvidia/cuda_nvrtc/lib")
        ctypes.CDLL(folder / "libnvrtc-builtins.so.11.8")
        self._nvrtc = ctypes.CDLL(folder / "libnvrtc.so.11.2")
        self.built = []

    def _compile(self, source, name, group_size):
        # This compiler leaves its thread in an ASCII locale, which setlocale does not undo.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._build, source).result()
        self.built.append(name)
        return super()._compile(source, name, group_size)

    def _build(self, source):
        program, log = ctypes.c_void_p(), ctypes.create_string_buffer(2**20)
        text = (DIALECT.decode("ascii") + source).encode("ascii")
        self._nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, b"kernel.cu", 0, None, None)
        if self._nvrtc.nvrtcCompileProgram(program, len(OPTIONS), (ctypes.c_char_p * len(OPTIONS))(*OPTIONS)):
            self._nvrtc.nvrtcGetProgramLog(program, log)
            raise KernelError.from_build(log.value.decode())


@pytest.fixture
def card():
    before = locale.getencoding()
    yield CompilingCard()
    assert locale.getencoding() == before


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_every_shared_kernel_compiles(card, precision):
    for name, size in (("pi", 2**20), ("heat", 64), ("heat", 63), ("copy", 64)):
        workload, case = BUILT_IN[name], Case(precision, size, "cuda")
        [tuning] = workload.candidates(card, case)
        workload.bind(card, case, tuning, *(card.empty(*array) for array in workload.arrays(case)))
    Comparer(card, case.real).kernel("compare")
    card.kernel(stopwatch.SOURCE, "evict", card.group_size)
    assert card.built == ["count_hits", "diffuse", "diffuse", "copy", "compare", "evict"]


def test_a_broken_kernel_is_reported_with_its_own_line(card):
    with pytest.raises(KernelError, match=r"\(2\): error: .*missing"):
        card.kernel("// π\n__kernel void broken() { missing(); }", "broken", 1)
