"""clpeak's text log and its XML, each read into the same plain records."""

import io
import json
import re
from dataclasses import dataclass, field
from xml.parsers import expat

from gpuboard.errors import Problem
from gpuboard.importers.csv_file import MAX_LINES, within_limits

_GLANCE_BYTES = 65_536
_XML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!DOCTYPE )?clpeak\b")
_DEVICE = re.compile(r"\bDevice( \d+)?: ")
_OWN_WORDS = re.compile(r"Compute units +:|precision compute \(GFLOPS\)|bandwidth \(GBPS\)")
_HEADING = re.compile(r"(?P<title>[^:]+) \((?P<unit>[GT](?:FL|I)?OPS|GBPS|[UN]S)\)")
_FACTS = {
    "driver_version": "driver",
    "compute_units": "compute_units",
    "sms": "compute_units",
    "clock_frequency": "clock",
}


@dataclass
class ClpeakTest:
    line: int
    name: str
    unit: str
    readings: list[tuple[str, str]] = field(default_factory=list)  # Each one's name and value.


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
    return bool(_XML.match(start) or (_DEVICE.search(start) and _OWN_WORDS.search(start)))


def parse(content: bytes) -> list[ClpeakDevice]:
    text = _decoded(content)
    return _XmlReader().read(text) if _XML.match(text) else _parse_log(text)


def _decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), "replace")


def _key(title: str) -> str:
    """The log's "Single-precision compute" is the XML's "single_precision_compute"."""
    return "_".join(re.findall(r"[a-z0-9]+", title[:200].lower()))


def _parse_log(text: str) -> list[ClpeakDevice]:
    """Indentation is not relied on, since forums drop it."""
    devices: list[ClpeakDevice] = []
    backend, platform = "OpenCL", ""
    for line, typed in enumerate(within_limits(io.StringIO(text, newline=None)), 1):
        words = " ".join(typed.split())
        label, _, value = words.partition(":")
        key, value = _key(label), value.strip()
        if key == "backend":
            backend, platform = value, ""
        elif key == "platform":
            platform = value
        elif re.fullmatch(r"device(_\d+)?", key):
            devices.append(ClpeakDevice(line, backend, platform, value))
        elif not devices:
            continue
        elif heading := _HEADING.fullmatch(words):
            devices[-1].tests.append(ClpeakTest(line, _key(heading["title"]), heading["unit"].lower()))
        elif devices[-1].tests and value:
            devices[-1].tests[-1].readings.append((key, value.split()[0]))
        else:
            # Version 1 adds the system that it was built for, as in "(Linux x64)".
            devices[-1].note(key, re.sub(r" \((Linux|Win|Mac|Android|FreeBSD)[^()]*\)$", "", value))
    return devices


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
            self._devices[-1].tests[-1].readings.append((self._reading, "".join(self._text).strip()))
        self._reading = None

    def _refuse_entities(self, *_: object) -> None:
        raise Problem(422, "The XML has a DOCTYPE, which clpeak never writes.")
