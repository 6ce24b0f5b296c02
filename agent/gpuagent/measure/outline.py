"""What the planner knows about a workload, as plain data, so that a user's code stays in child processes."""

import tokenize
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from gpuagent.child import ChildLostError, start_call
from gpuagent.definitions import BackendName, Precision
from gpuagent.errors import AgentError, Exit
from gpuagent.measure.orders import Subject
from gpuagent.workloads import Case
from gpuagent.workloads.registry import BUILT_IN, Origin, UserFile, load

LOAD_PATIENCE = 60


@dataclass(frozen=True)
class Outline:
    origin: Origin
    name: str
    version: int
    precisions: Sequence[Precision]
    implementations: Mapping[BackendName, str]
    gpu_only: bool
    sizes: Sequence[int]
    quick_size: int
    common_size: int | None
    # By size, for the default sizes and the one asked for.
    work: Mapping[int, float]

    def subject(self, precision: Precision, size: int, backend: BackendName) -> Subject:
        return Subject(self.name, self.version, precision, size, backend, self.implementations[backend])


def outline(origin: Origin, size: int | None = None) -> Outline:
    workload = load(origin)
    sizes = sorted(set(map(int, workload.sizes)))
    quick_size = int(workload.quick_size or sizes[-1])
    backend = next(iter(workload.implementations))
    work = {
        n: float(workload.work(Case(workload.precisions[0], n, backend)))
        for n in (*sizes, quick_size, size)
        if n
    }
    return Outline(
        origin,
        workload.name,
        workload.version,
        tuple(workload.precisions),
        dict(workload.implementations),
        workload.gpu_only,
        sizes,
        quick_size,
        workload.common_size,
        work,
    )


def find_outline(text: str, size: int | None) -> Outline:
    """For a built-in's name or the path of a Python file."""
    if text.lower() in BUILT_IN:
        return outline(text.lower(), size)
    if not text.endswith(".py"):
        raise AgentError(f"--workload takes {', '.join(BUILT_IN)} or a .py file, not {text!r}", Exit.USAGE)
    try:
        with tokenize.open(Path(text)) as file:
            origin = UserFile(text, file.read())
        with start_call(_outline_or_complaint, origin, size) as child:
            answer: Outline | str = child.receive(LOAD_PATIENCE)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise AgentError(f"Cannot read {text}: {error}", Exit.USAGE) from error
    except ChildLostError as error:
        raise AgentError(f"{text}: while loading, it {error}", Exit.USAGE) from error
    if isinstance(answer, str):
        raise AgentError(f"{text}: {answer}", Exit.USAGE)
    return answer


def _outline_or_complaint(file: UserFile, size: int | None) -> Outline | str:
    try:
        found = outline(file, size)
        # Whatever the server would refuse is refused before anything is measured.
        for backend in found.implementations:
            for precision in found.precisions:
                for n, work in found.work.items():
                    found.subject(precision, n, backend).result(
                        "ok", work=work, unit=load(file).unit, seconds=[1]
                    )
    except ValidationError as error:
        first = error.errors()[0]
        return f"{first['loc'][0]} {first['input']!r} is not allowed: {first['msg']}"
    except (Exception, SystemExit) as error:
        return file.blame(error)
    return found
