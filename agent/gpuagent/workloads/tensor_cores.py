"""Which precisions a card has tensor cores for, and what it takes to reach them."""

import re
from importlib.util import find_spec

from gpuagent.backends import Backend
from gpuagent.definitions import Precision
from gpuagent.report import Device

# The compute capability from which NVIDIA's tensor cores have each.
FIRST_CAPABILITY = {"tf32": 8.0, "fp16": 7.0, "bf16": 8.0, "fp8": 8.9, "int8": 7.2}
# TU116 and TU117 have the capability of an RTX 20, and no tensor cores.
_SMALL_TURING = re.compile(r"GTX|MX ?\d|\bT\d{3,4}\b|30HX")
# The packages of the cuda12 and cuda13 extras that only these precisions need, with their modules.
PACKAGES = {"nvmath-python": "nvmath", "ml-dtypes": "ml_dtypes"}


def tensor_precisions(device: Device) -> list[Precision]:
    return [precision for precision in FIRST_CAPABILITY if not why_no_hardware(device, precision)]


def why_no_hardware(device: Device, precision: Precision) -> str | None:
    capability, needed = float(device.compute_capability or 0), FIRST_CAPABILITY.get(precision, 0)
    if capability < needed:
        own = f"; this card's is {capability}" if capability else ""
        return f"{precision} needs NVIDIA's tensor cores of compute capability {needed} or later{own}"
    if needed and capability == 7.5 and _SMALL_TURING.search(device.name):
        return f"{precision} needs tensor cores, and this card's chip has none"
    return None


def missing_packages() -> list[str]:
    return [package for package, module in PACKAGES.items() if not find_spec(module)]


def why_no_library(cuda: Backend) -> str | None:
    if int(cuda.versions["cuda"].partition(".")[0]) < 12:
        return (
            "tensor cores are measured with CUDA 12 or later: install NVIDIA's driver R525 or later, "
            "then run `gpuagent doctor --install-cupy`"
        )
    if missing := missing_packages():
        return f"tensor cores are measured with {' and '.join(missing)}: run `gpuagent doctor --install-cupy`"
    return None
