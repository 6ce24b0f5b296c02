"""What is held against a device apart from its latest results: open findings and a failed verification."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpuboard.findings.finding import Finding
from gpuboard.store import Store
from gpuboard.store.verifications import unfit_devices


@dataclass(frozen=True)
class Concern:
    """`problem` completes a sentence about the device."""

    title: str
    problem: str
    is_grave: bool


Concerns = Mapping[int, Sequence[Concern]]  # By device key, the grave ones first.

_UNFIT = Concern("failed verification", "failed its verification", is_grave=True)


def gather_concerns(store: Store, findings: Iterable[Finding] | None) -> Concerns:
    concerns = defaultdict(list, {device: [_UNFIT] for device in unfit_devices(store)})
    for finding in sorted(findings or (), key=lambda finding: not finding.kind.is_grave):
        kind = finding.kind
        for device in finding.devices:
            concerns[device.key].append(
                Concern(kind.title, f"has an open finding ({kind.title})", kind.is_grave)
            )
    return dict(concerns)
