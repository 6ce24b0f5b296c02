"""What the parent knows about a workload, as plain data, so that a user's code stays in child processes."""

import tokenize
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from gpuagent.definitions import BACKENDS, HEADLINE_PRECISIONS, BackendName, Precision, ResultKey
from gpuagent.errors import AgentError, Exit
from gpuagent.report import Device
from gpuagent.system.child import ChildLostError, start_call
from gpuagent.timing.jobs import with_rate
from gpuagent.workloads import Case
from gpuagent.workloads.registry import BUILT_IN, TENSOR_GEMM, UserFile, WorkloadSource, load

LOAD_PATIENCE = 60


@dataclass(frozen=True)
class WorkloadInfo:
    source: WorkloadSource
    name: str
    version: int
    precisions: Sequence[Precision]
    implementations: Mapping[BackendName, str]
    gpu_only: bool
    sizes: Sequence[int]
    quick_size: int
    common_size: int | None
    largest_cpu_size: int | None
    measuring_order: int
    # By size, for the default sizes and the one asked for.
    work: Mapping[int, float]

    def key(self, precision: Precision, size: int, backend: BackendName) -> ResultKey:
        return ResultKey(self.name, self.version, precision, size, backend, self.implementations[backend])

    def on(self, device: Device) -> Self:
        """With the default sizes that suit the device."""
        if device.kind != "cpu" or not self.largest_cpu_size:
            return self
        sizes = [size for size in self.sizes if size <= self.largest_cpu_size]
        return replace(self, sizes=sizes, quick_size=min(self.quick_size, self.largest_cpu_size))


def describe_workload(source: WorkloadSource, size: int | None = None) -> WorkloadInfo:
    workload = load(source)
    sizes = sorted(set(map(int, workload.sizes)))
    quick_size = int(workload.quick_size or sizes[-1])
    backend = next(iter(workload.implementations))
    cases = [Case(workload.precisions[0], n, backend) for n in (*sizes, quick_size, size) if n]
    return WorkloadInfo(
        source=source,
        name=workload.name,
        version=workload.version,
        precisions=tuple(workload.precisions),
        implementations=dict(workload.implementations),
        gpu_only=workload.gpu_only,
        sizes=sizes,
        quick_size=quick_size,
        common_size=workload.common_size,
        largest_cpu_size=workload.largest_cpu_size,
        measuring_order=workload.measuring_order,
        work={case.size: float(workload.work(case)) for case in cases},
    )


def find_workloads(texts: Iterable[str], size: int | None) -> list[WorkloadInfo]:
    """Each once, and GEMM with its part on tensor cores."""
    found = {workload.name: workload for workload in (find_workload(text, size) for text in texts)}
    on_tensor_cores = [describe_workload(TENSOR_GEMM, size)] if "gemm" in found else []
    return [*found.values(), *on_tensor_cores]


def find_workload(text: str, size: int | None) -> WorkloadInfo:
    """For a built-in's name or the path of a Python file."""
    if text.lower() in BUILT_IN:
        return describe_workload(text.lower(), size)
    if not text.endswith(".py"):
        raise AgentError(f"--workload takes {', '.join(BUILT_IN)} or a .py file, not {text!r}", Exit.USAGE)
    try:
        with tokenize.open(Path(text)) as file:
            source = UserFile(text, file.read())
        with start_call(_info_or_complaint, source, size) as child:
            answer: WorkloadInfo | str = child.receive(LOAD_PATIENCE)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise AgentError(f"Cannot read {text}: {error}", Exit.USAGE) from error
    except ChildLostError as error:
        raise AgentError(f"{text}: while loading, it {error}", Exit.USAGE) from error
    if isinstance(answer, str):
        raise AgentError(f"{text}: {answer}", Exit.USAGE)
    return answer


def _info_or_complaint(file: UserFile, size: int | None) -> WorkloadInfo | str:
    try:
        workload = load(file)
        for names, known in (
            (workload.precisions, HEADLINE_PRECISIONS),
            (workload.implementations, BACKENDS),
        ):
            if unknown := [name for name in names if name not in known]:
                return f"{unknown[0]!r} is not allowed: it should be one of {', '.join(known)}"
        found = describe_workload(file, size)
        # Whatever the server would refuse is refused before anything is measured.
        for backend, precision, n in product(found.implementations, found.precisions, found.work):
            with_rate(found.key(precision, n, backend), work=found.work[n], unit=workload.unit, seconds=[1])
    except ValidationError as error:
        first = error.errors()[0]
        return f"{first['loc'][0]} {first['input']!r} is not allowed: {first['msg']}"
    except (Exception, SystemExit) as error:
        return file.blame(error)
    return found
