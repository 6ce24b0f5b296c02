"""Which CuPy suits a card. Its compute capability and its driver decide together."""

import importlib.metadata
import sys
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Wheel:
    extra: str
    oldest_card: float
    newest_card: float
    oldest_driver: int
    # The driver release that first offers `oldest_driver`.
    release: int

    @property
    def package(self) -> str:
        return f"cupy-{self.extra}x"

    def compiles_for(self, capability: str) -> bool:
        return self.oldest_card <= float(capability) <= self.newest_card

    def suits(self, capability: str, cuda_version: int) -> bool:
        return self.compiles_for(capability) and cuda_version >= self.oldest_driver


WHEELS = (
    Wheel("cuda13", oldest_card=7.5, newest_card=99.9, oldest_driver=13000, release=580),
    Wheel("cuda12", oldest_card=5.0, newest_card=12.9, oldest_driver=12000, release=525),
    Wheel("cuda11", oldest_card=3.5, newest_card=9.0, oldest_driver=11020, release=460),
)
# CuPy 13.6, the last for CUDA 11, has no wheel for a newer Python.
NEWEST_PYTHON_FOR_CUDA11 = (3, 13)


def is_too_old(capability: str | None) -> bool:
    return bool(capability and float(capability) < WHEELS[-1].oldest_card)


def installed_cupy() -> list[str]:
    """The names of the CuPy distributions here. Two at once break each other."""
    names = ["cupy", *(wheel.package for wheel in WHEELS)]
    return [name for name in names if any(importlib.metadata.distributions(name=name))]


def choose_wheel(
    capabilities: Sequence[str], cuda_version: int, preferred: Sequence[str] = ()
) -> Wheel | None:
    """The wheel that reaches most of these cards; among equals, a preferred package, else the newest."""

    def reach(wheel: Wheel) -> int:
        return sum(wheel.suits(capability, cuda_version) for capability in capabilities)

    available = [w for w in WHEELS if w.extra != "cuda11" or sys.version_info[:2] <= NEWEST_PYTHON_FOR_CUDA11]
    best = max(available, key=lambda wheel: (reach(wheel), wheel.package in preferred))
    return best if reach(best) else None
