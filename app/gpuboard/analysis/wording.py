"""How numbers, workloads and implementations read in a sentence, a table or a chart."""

import re

from gpuagent.report import WORKLOADS
from gpuboard.lab import Gap

BACKENDS = {"cuda": "CUDA", "opencl": "OpenCL", "cpu": "CPU", "other": "Other software"}
OWN_KERNELS = "gpuagent"
_MOVES_BYTES = ("copy", "upload", "download")
CHECKS = {"check-copy": "memory check", "check-gemm": "GEMM check"}
_NAMES_ITS_API = re.compile("CUDA|OpenCL|cuBLAS|cuFFT|clFFT")


def digits(value: float) -> str:
    """Three significant digits, without an exponent at any size that a person would read."""
    rounded = float(f"{value:.2e}")
    if 100 <= rounded < 1e9:
        return f"{rounded:,.0f}"
    return f"{rounded:#.3g}"


def times(ratio: float) -> str:
    return f"{digits(ratio)}×"


def percent(share: float) -> str:
    return f"{digits(share * 100)}%"


def against(ratio: float) -> str:
    """Goes before what the ratio is to: "12% below" the median."""
    if abs(ratio - 1) < 0.005:
        return "level with"
    return times(ratio) if ratio >= 2 else f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"


def gap_text(gap: Gap) -> str:
    return f"{gap.verdict}: {gap.reason}" if gap.reason else gap.verdict


def fraction(penalty: float) -> str:
    """fp64 to fp32 as vendors write it: 1:24, or 1.10:1 where fp64 is the faster."""
    if penalty < 1:
        return f"{digits(1 / penalty)}:1"
    return "1:" + re.sub(r"\.0+$", "", digits(penalty))


def dollars(amount: float) -> str:
    return f"${amount:,.2f}".removesuffix(".00")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def workload_title(workload: str) -> str:
    name, _, version = workload.partition(".v")
    own, _, digest = name.partition("@")
    title = WORKLOADS[name].title if name in WORKLOADS else CHECKS.get(name, own)
    title += f" ({digest[:6]})" if digest else ""
    return f"{title}, version {version}" if version else title


def task_title(workload: str, precision: str) -> str:
    """Moving bytes has no precision, though the wire format gives it one."""
    title = workload_title(workload)
    return title if workload in _MOVES_BYTES and precision == "fp32" else f"{title} in {precision}"


def size_text(size: int) -> str:
    """Powers of two too long to read, such as π's sample counts, are written as powers."""
    if size < 2**20 or size.bit_count() > 1:
        return str(size)
    return "2" + str(size.bit_length() - 1).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def software_text(backend: str | None, implementation: str) -> str:
    if implementation == OWN_KERNELS and backend:
        return f"our {BACKENDS[backend]} kernel"
    if backend in ("cuda", "opencl") and not _NAMES_ITS_API.search(implementation):
        return f"{implementation} ({BACKENDS[backend]})"
    return implementation
