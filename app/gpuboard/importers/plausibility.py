"""Refusing a timing that its card cannot have given, with the likely cause."""

import math
from dataclasses import replace

from gpuagent import report
from gpuagent.definitions import SINGLE
from gpuagent.units import format_rate
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.importers.timings import FFT_1D, WITHOUT_A_MATRIX, ImportedTiming

# No device has the memory for a matrix with this side.
_NO_SIDE = 2**20


def refuse_impossible(timing: ImportedTiming, device: report.Device, card: catalog.Card) -> None:
    def possible(one: ImportedTiming) -> bool:
        if one.workload == FFT_1D:  # It has the work and the traffic of a square with as many points.
            one = replace(one, workload="fft", size=max(2, math.isqrt(one.size)))
        return not catalog.is_impossible(device, one.result([one.seconds]), card)

    if possible(timing):
        return
    side = math.isqrt(timing.size)
    has_a_side = timing.workload not in WITHOUT_A_MATRIX and side * side == timing.size
    causes = []
    if timing.device:
        causes.append("the driver's timer may be wrong; remove this test from the file")
    elif timing.given_as_rate:
        causes.append("the rate may be in another unit than its heading says")
    elif has_a_side and side >= 32 and (timing.size >= _NO_SIDE or possible(replace(timing, size=side))):
        causes.append(f"the size may count the elements of a {side}×{side} matrix; head that column elements")
    may_be_tf32 = (timing.workload, timing.precision) == ("gemm", SINGLE) and _has_tf32(card)
    if may_be_tf32 and possible(replace(timing, precision="tf32")):
        causes.append("the software may have computed in tf32")
    elif timing.precision == "fp64" and not timing.device and possible(replace(timing, precision=SINGLE)):
        causes.append("the software may have computed in fp32")
    if not timing.device:
        causes.append("the clock may have been read before the GPU had finished; synchronise first")
    result = timing.result([timing.seconds])
    rate = format_rate(result.rate or 0, result.unit or "")
    raise Problem(
        422,
        f"{timing.position} gives {rate} for {timing.workload} in {timing.precision}, which {card.name} "
        f"cannot reach. Likely cause: {'. Or '.join(causes)}. Nothing was stored.",
        field="seconds",
    )


def _has_tf32(card: catalog.Card) -> bool:
    """It came with Ampere."""
    return float(card.specs.compute_capability or 0) >= 8
