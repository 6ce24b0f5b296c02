"""Which phases the check runs on a device, and how its time is shared among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpuagent.definitions import DIAGNOSTICS, BackendName, Precision
from gpuagent.integrity.phases import SIDE, CopyPhase, GemmPhase
from gpuagent.measure.orders import Execute, Subject
from gpuagent.measure.outline import outline
from gpuagent.measure.plan import Climb
from gpuagent.report import Device, Result
from gpuagent.workloads import OWN_KERNEL

COPY, GEMM = DIAGNOSTICS
GEMM_SIZES = (512, 1024, 2048)
LONGEST_PRODUCT = 0.05


@dataclass(frozen=True)
class IntegrityCheck:
    seconds: float
    precisions: Sequence[Precision]

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float
    ) -> Iterator[Result]:
        duration = self.seconds * share / (len(self.precisions) * len(DIAGNOSTICS))
        for precision in self.precisions:
            yield execute(
                CopyPhase(Subject(COPY, 1, precision, SIDE, backend, OWN_KERNEL), "copy", 0, duration)
            )
        for precision in self.precisions:
            climb = Climb(outline("gemm"), precision, backend, execute)
            if failure := climb.approach(GEMM_SIZES[-1]):
                yield failure.model_copy(update={"workload": GEMM})
                continue
            size = max((n for n in GEMM_SIZES if climb.predict(n) <= LONGEST_PRODUCT), default=GEMM_SIZES[0])
            yield execute(
                GemmPhase(replace(climb.subject(size), workload=GEMM), "gemm", climb.forecast(size), duration)
            )
