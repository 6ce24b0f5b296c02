"""The installed CUDA packages that stand in a CuPy's way, and who else needs them."""

import importlib.metadata
import re

from gpuagent.devices.cupy_choice import Wheel

# CUDA 13's libraries have no "-cu13" in their names. Installing CUDA 12's leaves them in place, and CuPy
# loads the newest that it finds.
_CUDA_13_LIBRARY = re.compile(
    r"nvidia-(cuda-nvrtc|cuda-runtime|cublas|cufft|curand|cusolver|cusparse|nvjitlink)"
)
# Each of these has one name for every CUDA, so installing a CuPy replaces it.
_VERSIONED_AS_CUDA = ("cuda-toolkit", "cuda-bindings")
_BROUGHT_BY_CUPY = re.compile(
    rf"cupy.*|nvmath-python|cuda-(toolkit|bindings|core)|{_CUDA_13_LIBRARY.pattern}(-cu\d+)?"
)


def in_the_way_of(wheel: Wheel) -> list[str]:
    """The installed packages of another CUDA, which must go for this CuPy to work."""
    if wheel.extra == "cuda11":
        return []  # It takes its libraries from the system.
    return sorted(
        name
        for name, package in _installed().items()
        if (wheel.extra == "cuda12" and _CUDA_13_LIBRARY.fullmatch(name))
        or (name in _VERSIONED_AS_CUDA and f"cuda{package.version.partition('.')[0]}" != wheel.extra)
    )


def broken_by(wheel: Wheel) -> list[str]:
    """The user's other packages, such as PyTorch, that need what is in this CuPy's way."""
    obstacles = set(in_the_way_of(wheel))
    return sorted(
        name
        for name, package in _installed().items()
        if not _BROUGHT_BY_CUPY.fullmatch(name) and obstacles & set(map(_name_in, package.requires or ()))
    )


def _installed() -> dict[str, importlib.metadata.Distribution]:
    # An interrupted install leaves a package without a name.
    return {_name_in(package.name or ""): package for package in importlib.metadata.distributions()}


def _name_in(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()
