"""How lists, numbers, times and what was measured read in a message, a table or a chart."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from gpuagent import definitions
from gpuagent.definitions import DIAGNOSTICS, OTHER_BACKEND, OWN_KERNEL, SINGLE, WORKLOADS, ResultKey

_QUOTE_LENGTH = 400
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Libraries whose names say which API they use.
_NAMES_ITS_API = re.compile("cuBLAS|cuFFT|clFFT")

# What a claim rests on, by the origin of its figures.
SCOPES = {
    "measured": "In this lab",
    "reference": "In the reference runs",
    "imported": "By imported timings",
    "published": "By published figures",
    "spec": "By specifications alone",
}

# Words


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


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


def plural(count: int, one: str, several: str | None = None) -> str:
    """The form of a noun or verb that agrees with the count."""
    return one if count == 1 else several or f"{one}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(count, noun)}"


def quoted(reason: str) -> str:
    line = " ".join(reason.split()).rstrip(".")
    return f"“{line[: _QUOTE_LENGTH - 1]}…”" if len(line) > _QUOTE_LENGTH else f"“{line}”"


# Numbers and ratios


def digits(value: float) -> str:
    """Three significant digits, without an exponent at any size that a person would read."""
    rounded = float(f"{value:.2e}")
    if 100 <= rounded < 1e9:
        return f"{rounded:,.0f}"
    return f"{rounded:#.3g}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}".removesuffix(".00")


def times(ratio: float) -> str:
    return f"{digits(ratio)}×"


def percent(share: float) -> str:
    return f"{digits(share * 100)}%"


def against(ratio: float) -> str:
    """Goes before what the ratio is to: "12% below" the median."""
    if abs(ratio - 1) < 0.005:
        return "level with"
    if ratio >= 2:
        return times(ratio)
    return f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"


def speed(log_ratio: float) -> str:
    """Such as "12% slower"."""
    change = abs(math.expm1(log_ratio)) * 100
    decimals = 1 if change < 9.95 or 99 < change < 100 else 0
    return f"{change:,.{decimals}f}% {'faster' if log_ratio > 0 else 'slower'}"


def fraction(slowdown: float) -> str:
    """fp64 to fp32 as vendors write it: 1:24, or 1.10:1 where fp64 is the faster."""
    if slowdown < 1:
        return f"{digits(1 / slowdown)}:1"
    return "1:" + re.sub(r"\.0+$", "", digits(slowdown))


# Times


def duration(span: timedelta) -> str:
    if span < timedelta(minutes=55):
        return counted(max(1, round(span / timedelta(minutes=1))), "minute")
    if span < timedelta(hours=23):
        return counted(round(span / timedelta(hours=1)), "hour")
    return counted(round(span / timedelta(days=1)), "day")


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


# What was measured. A name that the tables lack stands for itself.


def workload_title(workload: str) -> str:
    name, _, version = workload.partition(".v")
    own, _, digest = name.partition("@")
    title = WORKLOADS[name].title if name in WORKLOADS else DIAGNOSTICS.get(name, own)
    title += f" ({digest[:6]})" if digest else ""
    return f"{title}, version {version}" if version else title


def workload(name: str) -> str:
    """The title as it stands in a sentence."""
    return f"the {DIAGNOSTICS[name]}" if name in DIAGNOSTICS else workload_title(name)


def task_title(workload: str, precision: str) -> str:
    title = workload_title(workload)
    only_moves_bytes = workload in WORKLOADS and WORKLOADS[workload].only_moves_bytes
    return title if only_moves_bytes and precision == SINGLE else f"{title} in {precision}"


def size_text(size: int) -> str:
    """Powers of two too long to read, such as π's sample counts, are written as powers."""
    if size < 2**20 or size.bit_count() > 1:
        return str(size)
    return "2" + str(size.bit_length() - 1).translate(_SUPERSCRIPTS)


def backend_title(name: str) -> str:
    if name == OTHER_BACKEND:
        return "Other software"
    return definitions.BACKENDS[name].title if name in definitions.BACKENDS else name


def backend(key: ResultKey) -> str:
    return key.implementation if key.backend == OTHER_BACKEND else backend_title(key.backend)


def software_text(backend: str | None, implementation: str) -> str:
    """The implementation, with its backend where the name leaves that open."""
    if backend is None:
        return implementation
    title = backend_title(backend)
    if implementation == OWN_KERNEL:
        return f"our {title} kernel"
    on_host = backend in definitions.BACKENDS and not definitions.BACKENDS[backend].runs_kernels
    if (
        on_host
        or backend == OTHER_BACKEND
        or title in implementation
        or _NAMES_ITS_API.search(implementation)
    ):
        return implementation
    return f"{implementation} ({title})"


def case(key: ResultKey) -> str:
    return f"{workload(key.workload)} ({key.precision}, N = {size_text(key.size)}, {backend(key)})"
