"""How numbers, workloads and implementations read in a message, a table or a chart."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from gpuagent.definitions import WORKLOADS, ResultKey

BACKENDS = {"cuda": "CUDA", "opencl": "OpenCL", "cpu": "CPU", "other": "Other software"}
OWN_KERNELS = "gpuagent"
_MOVES_BYTES = ("copy", "upload", "download")
CHECKS = {"check-copy": "memory check", "check-gemm": "GEMM check"}
_NAMES_ITS_API = re.compile("CUDA|OpenCL|cuBLAS|cuFFT|clFFT")
_QUOTE_LENGTH = 400


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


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


def listed(names: Iterable[str], most: int = 3) -> str:
    """Gives "a, b and c", or "a, b, c and 4 more"."""
    parts = list(dict.fromkeys(names))
    if len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most} more"]
    return listing(parts) if parts else ""


def on(scopes: Iterable[str]) -> str:
    """Gives " on FFT and GEMM", or nothing for the scope of a whole device, which has no name."""
    where = listed(scopes)
    return f" on {where}" if where else ""


def speed(log_ratio: float) -> str:
    percent = abs(math.expm1(log_ratio)) * 100
    decimals = 1 if percent < 9.95 or 99 < percent < 100 else 0
    return f"{percent:,.{decimals}f}% {'faster' if log_ratio > 0 else 'slower'}"


def duration(span: timedelta) -> str:
    minutes = span / timedelta(minutes=1)
    if minutes < 55:
        return counted(max(1, round(minutes)), "minute")
    return (
        counted(round(minutes / 60), "hour") if minutes < 23 * 60 else counted(round(minutes / 1440), "day")
    )


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def workload(name: str) -> str:
    return f"the {CHECKS[name]}" if name in CHECKS else workload_title(name)


def backend(series: ResultKey) -> str:
    return series.implementation if series.backend == "other" else BACKENDS[series.backend]


def case(series: ResultKey) -> str:
    return (
        f"{workload(series.workload)} ({series.precision}, N = {size_text(series.size)}, {backend(series)})"
    )


def quoted(reason: str) -> str:
    line = " ".join(reason.split()).rstrip(".")
    return f"“{line[: _QUOTE_LENGTH - 1]}…”" if len(line) > _QUOTE_LENGTH else f"“{line}”"
