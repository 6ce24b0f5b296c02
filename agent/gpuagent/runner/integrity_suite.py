"""Which phases the check runs on a device, and how its time is shared among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gpuagent.definitions import DIAGNOSTICS, OWN_KERNEL, BackendName, Precision, ResultKey
from gpuagent.report import Device, Result
from gpuagent.runner.benchmark_suite import SizeSweep
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.integrity.phases import SIDE, CopyPhase, GemmPhase
from gpuagent.timing.jobs import Execute

COPY, GEMM = "check-copy", "check-gemm"
GEMM_SIZES = (512, 1024, 2048)
LONGEST_PRODUCT = 0.05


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
