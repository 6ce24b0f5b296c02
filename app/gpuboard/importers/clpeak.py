"""The figures of clpeak, from its text log, XML or JSON, in the forms of versions 1 to 3."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from gpuagent import report
from gpuagent.definitions import DOUBLE, SINGLE, WORKLOADS, Precision
from gpuboard.errors import Problem
from gpuboard.importers import cells, clpeak_syntax
from gpuboard.importers.clpeak_syntax import ClpeakDevice, ClpeakTest, recognises
from gpuboard.importers.timings import FileContents, FilePosition, ImportedTiming, SkippedRow

__all__ = ["read", "recognises"]


@dataclass(frozen=True)
class _Counterpart:
    """The workload that is nearest to one of clpeak's tests."""

    test: str
    readings: str  # A pattern. The best reading that fits is the figure, as a peak is.
    workload: str
    precision: Precision
    size: int  # clpeak gives none. This is the workload's largest by default.
    difference: str = ""


_COUNTERPARTS = (
    _Counterpart("single_precision_compute", r"float\d*(_mt)?", "fma", SINGLE, 2**23),
    _Counterpart("double_precision_compute", r"double\d*(_mt)?", "fma", DOUBLE, 2**23),
    _Counterpart("global_memory_bandwidth", r"float\d*", "copy", SINGLE, 8192, "reads only"),
    _Counterpart("transfer_bandwidth", "h2d_pinned", "upload", SINGLE, 4096),
    _Counterpart("transfer_bandwidth", "d2h_pinned", "download", SINGLE, 4096),
    _Counterpart("transfer_bandwidth", "enqueuewritebuffer|h2d", "upload", SINGLE, 4096, "own buffers"),
    _Counterpart("transfer_bandwidth", "enqueuereadbuffer|d2h", "download", SINGLE, 4096, "own buffers"),
)
# These drive a card beside its maker's driver, and give other figures.
_OTHER_DRIVER = re.compile("clvk|rusticl|clover|portable computing language", re.IGNORECASE)
# A log does not say what kind a device is.
_CPU = re.compile(
    r"^(pthread|cpu-|llvmpipe)|\b(CPU|APU|Processor|Xeon|Ryzen|EPYC)\b(?!.*(radeonsi|RADV))|Core\(TM\)", re.I
)
_DRIVERS_ADDITIONS = re.compile(r"^(pthread-|cpu-[\w.]+-)|[:+](sram-?ecc|xnack)[-+]?")


def read(content: bytes) -> FileContents:
    contents = FileContents()
    for same_device in _by_device(clpeak_syntax.parse(content)):
        # The log names no machine. Its own figures tell it from another log of the same card.
        readings = repr([test.readings for listed in same_device.listings for test in listed.tests])
        mark = hashlib.sha256(f"{same_device.number} {readings}".encode()).hexdigest()
        # Vulkan may give no count, and clvk gives 1.
        units = max(_whole(listed.compute_units) or 0 for listed in same_device.listings) or None
        for listed in same_device.listings:
            _add(contents, listed, _device(listed, mark, units))
    if not contents.timings:
        raise Problem(422, "The clpeak log has no figure for fp32, fp64, memory bandwidth or transfers.")
    return contents


@dataclass(frozen=True)
class _SameDevice:
    number: int  # Among the log's devices of its name.
    listings: list[ClpeakDevice]


def _by_device(listings: list[ClpeakDevice]) -> list[_SameDevice]:
    """A card is listed once under each API. A name that comes again under the same API is another card."""
    seen = Counter[tuple[str, str]]()
    groups = defaultdict(list)
    for listed in listings:
        seen[_software(listed), listed.name] += 1
        groups[listed.name, seen[_software(listed), listed.name]].append(listed)
    return [_SameDevice(number, group) for (_, number), group in groups.items()]


def _software(listed: ClpeakDevice) -> str:
    driver = _OTHER_DRIVER.search(listed.platform)
    return f"clpeak {listed.backend}" + (f" on {driver[0]}" if driver else "")


def _device(listed: ClpeakDevice, mark: str, units: int | None) -> report.Device:
    name = _text(_DRIVERS_ADDITIONS.sub("", listed.name), listed)
    is_cpu = listed.backend == "CPU" or _CPU.search(listed.name)
    return report.Device(
        id=mark,
        kind="cpu" if is_cpu else "gpu",
        name=name or "Unnamed device",
        chip=name if re.fullmatch(r"gfx\w+", name) else None,
        sm_count=units,
        driver=_text(listed.driver, listed) or None,
        clock_mhz=_whole(listed.clock),
    )


def _add(contents: FileContents, listed: ClpeakDevice, device: report.Device) -> None:
    timings: dict[_Counterpart, ImportedTiming] = {}
    for test in listed.tests:
        counterparts = [each for each in _COUNTERPARTS if test.name.startswith(each.test)]
        found = [(each, rate) for each in counterparts if (rate := _best_rate(test, each))]
        for each, rate in found:
            timing = ImportedTiming(
                position=FilePosition(test.line),
                card=device.name,
                device=device,
                workload=each.workload,
                precision=each.precision,
                size=each.size,
                implementation=_text(", ".join(filter(None, (_software(listed), each.difference))), listed),
                seconds=WORKLOADS[each.workload].work(each.size, each.precision) / rate,
                given_as_rate=True,
            )
            # A CPU has a test for each instruction set.
            timings[each] = min(timing, timings.get(each, timing), key=lambda one: one.seconds)
        if not counterparts:
            contents.ignored_columns.append(test.name.replace("_", " "))
        elif not found:
            contents.skipped.append(SkippedRow(None, test.line, "a test without a figure"))
    if not timings:
        contents.skipped.append(SkippedRow(None, listed.line, "a device without a figure"))
    contents.timings += timings.values()


def _best_rate(test: ClpeakTest, counterpart: _Counterpart) -> float | None:
    rates = (reading.rate for reading in test.readings if re.fullmatch(counterpart.readings, reading.name))
    best = max(rates, default=0)
    return best if 1e6 <= best < 1e18 else None


def _whole(fact: str) -> int | None:
    number = re.match(r"[1-9][0-9]{0,5}\b", fact)
    return int(number[0]) if number else None


def _text(fact: str, listed: ClpeakDevice) -> str:
    try:
        return cells.name(fact.replace("\0", ""))
    except ValueError as error:
        raise Problem(422, f"Line {listed.line}: the device's name or driver {error}.") from None
