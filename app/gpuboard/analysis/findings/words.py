"""The phrases that findings share."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from gpuboard.analysis.figures import Series
from gpuboard.analysis.wording import BACKENDS, CHECKS, counted, size_text, workload_title
from gpuboard.phrases import listing

_QUOTE_LENGTH = 400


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


def backend(series: Series) -> str:
    return series.implementation if series.backend == "other" else BACKENDS[series.backend]


def case(series: Series) -> str:
    return (
        f"{workload(series.workload)} ({series.precision}, N = {size_text(series.size)}, {backend(series)})"
    )


def quoted(reason: str) -> str:
    line = " ".join(reason.split()).rstrip(".")
    return f"“{line[: _QUOTE_LENGTH - 1]}…”" if len(line) > _QUOTE_LENGTH else f"“{line}”"
