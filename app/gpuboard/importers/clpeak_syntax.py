"""clpeak's text log, its XML and its JSON, each read into the same plain records."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat

import msgspec

from gpuboard.errors import Problem
from gpuboard.importers.csv_file import MAX_LINES, within_limits

_GLANCE_BYTES = 65_536
_XML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!DOCTYPE )?clpeak\b")
_JSON = re.compile(r'\s*{\s*"schema":\s*"clpeak/run"')
_DEVICE = re.compile(r"\bDevice( \d+)?: ")
_OWN_WORDS = re.compile(r"Compute units +:|-precision compute|Global memory bandwidth|bandwidth \(GBPS\)")
_READING = re.compile(r"(?P<number>\S+) ?(?P<unit>[KMGTP]?(FLOPS|OPS|B/s)|[nuµm]?s)\b", re.ASCII)
_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})?")
_UNIT = re.compile(r"(?P<prefix>[kmgtp]?)(flops|bps|b/s)")
_HEADING = re.compile(r"(?P<title>[^:]+) \((?P<unit>[GT](?:FL|I)?OPS|GBPS|[UN]S)\)")
_FACTS = {
    "driver_version": "driver",
    "compute_units": "compute_units",
    "sms": "compute_units",
    "clock_frequency": "clock",
}


class ClpeakReading(NamedTuple):
    name: str
    value: str
    unit: str

    @property
    def rate(self) -> float:
        """Operations or bytes a second. It is 0 for "inf" or a word, where a timer or the test failed."""
        unit = _UNIT.fullmatch(self.unit.lower())
        if not (unit and _NUMBER.fullmatch(self.value)):
            return 0
        return float(self.value) * 1000.0 ** ["", *"kmgtp"].index(unit["prefix"])


@dataclass
class ClpeakTest:
    """`unit` is empty where each reading gives its own, as since version 3."""

    line: int
    name: str
    unit: str = ""
    readings: list[ClpeakReading] = field(default_factory=list)

    def add(self, name: str, value: str, unit: str = "") -> None:
        self.readings.append(ClpeakReading(name, value, self.unit or unit))


@dataclass
class ClpeakDevice:
    line: int
    backend: str
    platform: str
    name: str
    driver: str = ""
    compute_units: str = ""
    clock: str = ""
    tests: list[ClpeakTest] = field(default_factory=list)

    def note(self, fact: str, value: str) -> None:
        if fact in _FACTS:
            setattr(self, _FACTS[fact], value)


def recognises(content: bytes) -> bool:
    start = _decoded(content[:_GLANCE_BYTES])
    return bool(
        _XML.match(start) or _JSON.match(start) or (_DEVICE.search(start) and _OWN_WORDS.search(start))
    )


def parse(content: bytes) -> list[ClpeakDevice]:
    text = _decoded(content)
    if _JSON.match(text):
        return _parse_json(text)
    return _XmlReader().read(text) if _XML.match(text) else _parse_log(text)


def _decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), "replace")


def _key(title: str) -> str:
    """The log's "Single-precision compute" is the XML's "single_precision_compute"."""
    return "_".join(re.findall(r"[a-z0-9]+", title[:200].lower()))


def _parse_log(text: str) -> list[ClpeakDevice]:
    """Indentation is not relied on, since forums drop it."""
    readers: list[_DeviceReader] = []
    backend, platform = "OpenCL", ""
    for line, typed in enumerate(within_limits(io.StringIO(text, newline=None)), 1):
        words, depth = " ".join(typed.split()), len(typed) - len(typed.lstrip())
        label, _, value = words.partition(":")
        key, value = _key(label), value.strip()
        if key == "backend":
            backend, platform = value, ""
        elif re.fullmatch(r"platform(_\d+)?", key):
            platform = value
        elif re.fullmatch(r"device(_\d+)?", key):
            readers.append(_DeviceReader(ClpeakDevice(line, backend, platform, value), depth))
        elif readers and value:
            readers[-1].read_value(key, value)
        elif readers and words:
            readers[-1].read_title(line, words, depth)
    return [reader.device for reader in readers]


@dataclass
class _DeviceReader:
    device: ClpeakDevice
    depth: int
    # Since version 3 a title has no unit, and is known for one only when a reading follows it.
    titled: ClpeakTest | None = None

    def read_title(self, line: int, words: str, depth: int) -> None:
        if heading := _HEADING.fullmatch(words):
            self.device.tests.append(ClpeakTest(line, _key(heading["title"]), heading["unit"].lower()))
            self.titled = None
        elif depth <= self.depth + 2:  # What --describe adds is deeper.
            self.titled = ClpeakTest(line, _key(words.partition("[")[0]))

    def read_value(self, key: str, value: str) -> None:
        tests = self.device.tests
        if self.titled and (reading := _READING.match(value)):
            if not self.titled.readings:
                tests.append(self.titled)
            self.titled.add(key, reading["number"], reading["unit"])
        elif tests:
            tests[-1].add(key, value.split()[0])
        else:
            # Version 1 adds the system that it was built for, as in "(Linux x64)".
            self.device.note(key, re.sub(r" \((Linux|Win|Mac|Android|FreeBSD)[^()]*\)$", "", value))


class _JsonMetric(msgspec.Struct):
    id: str
    value: float | None = None


class _JsonTest(msgspec.Struct):
    id: str
    unit: str = ""
    metrics: list[_JsonMetric] = []


class _JsonDevice(msgspec.Struct):
    backend: str
    name: str
    platform: str = ""
    driver: str = ""
    properties: list[dict[str, str]] = []
    tests: list[_JsonTest] = []


class _JsonRun(msgspec.Struct):
    devices: list[_JsonDevice]


def _parse_json(text: str) -> list[ClpeakDevice]:
    """Version 3 writes this in place of XML."""
    if text.count("{") > MAX_LINES:
        raise Problem(413, f"The file has more than {MAX_LINES:,} elements.")
    try:
        run = msgspec.json.decode(text, type=_JsonRun)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Problem(422, f"clpeak's JSON is cut short or damaged: {error}.") from None
    # Each device and each test has one such list, by which it is found in the file.
    device_lines, test_lines = _lines_of('"tests"', text), _lines_of('"metrics"', text)
    devices = []
    for listed in run.devices:
        device = ClpeakDevice(
            next(device_lines, 1), listed.backend, listed.platform, listed.name, listed.driver
        )
        for fact in listed.properties:
            device.note(_key(fact.get("key", "")), fact.get("value", ""))
        for test in listed.tests:
            device.tests.append(ClpeakTest(next(test_lines, 1), _key(test.id), test.unit))
            for metric in test.metrics:
                device.tests[-1].add(_key(metric.id), f"{metric.value or 0:.0f}")
        devices.append(device)
    return devices


def _lines_of(word: str, text: str) -> Iterator[int]:
    return (line for line, typed in enumerate(io.StringIO(text), 1) if word in typed)


class _XmlReader:
    """Version 1 names a test or a reading by its tag, and version 2 by an attribute."""

    def __init__(self) -> None:
        self._devices: list[ClpeakDevice] = []
        self._platform = ""
        self._reading: str | None = None
        self._text: list[str] = []
        self._elements = 0
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text.append
        self._parser.StartDoctypeDeclHandler = self._refuse_entities

    def read(self, text: str) -> list[ClpeakDevice]:
        try:
            self._parser.Parse(text.strip("\x1a").lstrip(), True)
        except expat.ExpatError as error:
            raise Problem(422, f"clpeak's XML is cut short or damaged: {error}.") from None
        return self._devices

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        if self._elements > MAX_LINES:
            raise Problem(413, f"The file has more than {MAX_LINES:,} elements.")
        line, name = self._parser.CurrentLineNumber, attributes.get("name", tag)
        self._text.clear()
        if tag == "platform":
            self._platform = name
        elif tag in ("device", "run"):
            backend, platform = (
                attributes.get("backend", "OpenCL"),
                attributes.get("platform", self._platform),
            )
            name, driver = attributes.get("device", name), attributes.get("driver", "")
            self._devices.append(ClpeakDevice(line, backend, platform, name.strip(), driver))
            for fact, value in attributes.items():
                self._devices[-1].note(fact, value)
        elif not self._devices:
            return
        elif tag == "prop":
            self._devices[-1].note(_key(name), attributes.get("value", ""))
        elif "unit" in attributes:
            self._devices[-1].tests.append(ClpeakTest(line, _key(name), attributes["unit"]))
        elif self._devices[-1].tests:
            self._reading = _key(name)

    def _end(self, _tag: str) -> None:
        if self._reading is not None and self._devices[-1].tests:
            self._devices[-1].tests[-1].add(self._reading, "".join(self._text).strip())
        self._reading = None

    def _refuse_entities(self, *_: object) -> None:
        raise Problem(422, "The XML has a DOCTYPE, which clpeak never writes.")
