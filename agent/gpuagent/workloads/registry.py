"""Finds a workload by its name or in a user's file."""

import hashlib
import importlib
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Sized
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from gpuagent import workloads
from gpuagent.definitions import WORKLOADS
from gpuagent.workloads import Workload
from gpuagent.workloads.tensor_gemm import TensorGemm

REQUIRED_ATTRIBUTES = ("name", "unit", "sizes", "implementations")


def _workloads_in(module: ModuleType) -> list[type[Workload]]:
    classes = filter(inspect.isclass, vars(module).values())
    return [each for each in classes if issubclass(each, Workload) and each.__module__ == module.__name__]


def _find_built_in() -> dict[str, Workload]:
    by_name: dict[str, type[Workload]] = {}
    for found in pkgutil.iter_modules(workloads.__path__, f"{workloads.__name__}."):
        classes = _workloads_in(importlib.import_module(found.name))
        by_name |= {each.name: each for each in classes if hasattr(each, "name") and each is not TensorGemm}
    return {name: by_name[name]() for name in WORKLOADS}


BUILT_IN = _find_built_in()
# The part of `gemm` that runs on tensor cores, with sizes, a library and a check of its own.
TENSOR_GEMM = "tensor-gemm"


@dataclass(frozen=True)
class UserFile:
    """Read once, so that an edit during a run cannot change what the name stands for."""

    path: str
    source: str

    def blame(self, error: BaseException) -> str:
        """The error, after the line of this file that led to it."""
        if isinstance(error, SyntaxError) and error.filename == self.path:
            return f"line {error.lineno}: {error.msg}"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self.path]
        where = f"line {lines[-1]}: " if lines else ""
        return f"{where}{type(error).__name__}: {error}"


WorkloadSource = str | UserFile


@cache
def load(source: WorkloadSource) -> Workload:
    if source == TENSOR_GEMM:
        return TensorGemm()
    return BUILT_IN[source] if isinstance(source, str) else _load_file(source)


def _is_set(workload: Workload, name: str) -> bool:
    value = getattr(workload, name, None)
    # Sizes may be a NumPy array, which has no truth value.
    return bool(len(value) if isinstance(value, Sized) else value)


def _load_file(file: UserFile) -> Workload:
    digest = hashlib.sha256(file.source.strip().encode()).hexdigest()[:12]
    module = sys.modules[f"workload_{digest}"] = ModuleType(f"workload_{digest}")
    module.__file__ = file.path
    exec(compile(file.source, file.path, "exec"), vars(module))
    classes = _workloads_in(module)
    if len(classes) != 1:
        raise TypeError(f"the file must define one subclass of Workload, and has {len(classes)}")
    workload: Workload = classes[0]()
    if absent := [name for name in REQUIRED_ATTRIBUTES if not _is_set(workload, name)]:
        raise TypeError(f"{classes[0].__name__} does not set {', '.join(absent)}")
    workload.name = f"{workload.name}@{digest}"
    workload.source = file.source
    return workload
