"""Which phases `check` and `verify` run on a device, and how its time is shared among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gpuagent.baselines import ARITHMETIC, MEMORY, TRANSFERS
from gpuagent.definitions import DIAGNOSTICS, OWN_KERNEL, SINGLE, BackendName, Precision, ResultKey
from gpuagent.report import Device, Result
from gpuagent.runner.benchmark_suite import SizeSweep
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.integrity.phases import CopyPhase, GemmPhase, LinkPhase
from gpuagent.timing.integrity.ring import SIDE
from gpuagent.timing.jobs import Execute
from gpuagent.workloads.registry import TENSOR_GEMM
from gpuagent.workloads.tensor_cores import tensor_precisions

COPY, GEMM = "check-copy", "check-gemm"
GEMM_SIZES = (512, 1024, 2048)
LONGEST_PRODUCT = 0.05
LOAD_SHARES = {TRANSFERS: 0.1, MEMORY: 0.2, ARITHMETIC: 0.7}
DRIVER = "driver"
PRODUCT_SIZES = {"gpu": 2048, "cpu": 1024}
# SMs or cores, from which a device needs a product of twice the size to be kept busy.
LARGE_DEVICE = 16
# Every card with tensor cores has it, and it takes an H200 to its power limit.
TENSOR_PRECISION = "fp16"
TENSOR_SIZE = 8192


@dataclass(frozen=True)
class IntegritySuite:
    seconds: float
    precisions: Sequence[Precision]

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float
    ) -> Iterator[Result]:
        duration = self.seconds * share / (len(self.precisions) * len(DIAGNOSTICS))
        for precision in self.precisions:
            key = ResultKey(COPY, 1, precision, SIDE, backend, OWN_KERNEL)
            yield execute(CopyPhase(key, "copy", duration=duration))
        for precision in self.precisions:
            sweep = SizeSweep(describe_workload("gemm"), precision, backend, execute)
            if failure := sweep.approach(GEMM_SIZES[-1]):
                yield failure.model_copy(update={"workload": GEMM})
                continue
            size = max((n for n in GEMM_SIZES if sweep.predict(n) <= LONGEST_PRODUCT), default=GEMM_SIZES[0])
            key = replace(sweep.key(size), workload=GEMM)
            yield execute(GemmPhase(key, "gemm", sweep.forecast(size), duration))


@dataclass(frozen=True)
class VerificationSuite:
    """Arithmetic comes last and lasts longest, so that its rate is that of a warm node."""

    seconds: float

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float = 1
    ) -> Iterator[Result]:
        for load, phase, implementation in ((TRANSFERS, LinkPhase, DRIVER), (MEMORY, CopyPhase, OWN_KERNEL)):
            if load == TRANSFERS and device.kind == "cpu":
                continue
            key = ResultKey(COPY, 1, SINGLE, SIDE, backend, implementation)
            yield (result := execute(phase(key, "copy", 0, *self._timetable(load))))
            if result.status == "failed":
                return
        for sweep, size in _heaviest_products(device, backend, execute):
            if failure := sweep.approach(size):
                result = failure.model_copy(update={"workload": GEMM})
                break
            key, source = replace(sweep.key(size), workload=GEMM), sweep.workload.source
            result = execute(GemmPhase(key, source, sweep.forecast(size), *self._timetable(ARITHMETIC)))
            if result.status != "skipped":
                break
        yield result

    def _timetable(self, load: str) -> tuple[float, int]:
        return self.seconds * LOAD_SHARES[load], list(LOAD_SHARES).index(load)


def _heaviest_products(device: Device, backend: BackendName, execute: Execute) -> list[tuple[SizeSweep, int]]:
    """The first that runs is used. They follow from the model and from no timing, so twins do the same."""
    is_large = (device.sm_count or 0) >= LARGE_DEVICE
    size = PRODUCT_SIZES[device.kind] * (2 if is_large else 1)
    plain = SizeSweep(describe_workload("gemm"), SINGLE, backend, execute), size
    if backend != "cuda" or TENSOR_PRECISION not in tensor_precisions(device):
        return [plain]
    return [
        (SizeSweep(describe_workload(TENSOR_GEMM), TENSOR_PRECISION, backend, execute), TENSOR_SIZE),
        plain,
    ]


def load_name(key: ResultKey) -> str:
    if key.workload == GEMM:
        return ARITHMETIC
    return TRANSFERS if key.implementation == DRIVER else MEMORY


def load_unit(key: ResultKey) -> str:
    return "flop" if key.workload == GEMM else "byte"
