"""Finds a workload by its name or in a user's file."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Sized
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from gpuagent.workloads import Workload
from gpuagent.workloads.fft import Fft
from gpuagent.workloads.gemm import Gemm
from gpuagent.workloads.heat import Heat
from gpuagent.workloads.memory import Copy, Download, Upload
from gpuagent.workloads.pi import Pi

BUILT_IN: dict[str, Workload] = {
    workload.name: workload for workload in (Gemm(), Fft(), Pi(), Heat(), Copy(), Upload(), Download())
}
REQUIRED_ATTRIBUTES = ("name", "unit", "sizes", "implementations")


@dataclass(frozen=True)
class UserFile:
    """Read once, so that an edit during a run cannot change what the name stands for."""

    path: str
    source: str

    def blame(self, error: BaseException) -> str:
        """The error, after the line of this file that led to it."""
        if isinstance(error, SyntaxError) and error.filename == self.path:
            return f"line {error.lineno}: {error.msg}"
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path
        ]
        return f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {error}"


Origin = str | UserFile


@cache
def load(origin: Origin) -> Workload:
    return BUILT_IN[origin] if isinstance(origin, str) else _load_file(origin)


def _is_set(workload: Workload, name: str) -> bool:
    value = getattr(workload, name, None)
    # Sizes may be a NumPy array, which has no truth value.
    return bool(len(value) if isinstance(value, Sized) else value)


def _load_file(file: UserFile) -> Workload:
    digest = hashlib.sha256(file.source.strip().encode()).hexdigest()[:12]
    module = sys.modules[f"workload_{digest}"] = ModuleType(f"workload_{digest}")
    module.__file__ = file.path
    exec(compile(file.source, file.path, "exec"), vars(module))
    classes = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Workload) and value.__module__ == module.__name__
    ]
    if len(classes) != 1:
        raise TypeError(f"the file must define one subclass of Workload, and has {len(classes)}")
    workload: Workload = classes[0]()
    if absent := [name for name in REQUIRED_ATTRIBUTES if not _is_set(workload, name)]:
        raise TypeError(f"{classes[0].__name__} does not set {', '.join(absent)}")
    workload.name = f"{workload.name}@{digest}"
    workload.source = file.source
    return workload
