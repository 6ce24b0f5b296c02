"""Reading a posted run. Fields that the schema does not know are kept, so they are checked here."""

import json
import math
import re
from typing import Any

from pydantic import BaseModel, ValidationError

from gpuagent import report
from gpuboard.errors import Problem, field_path, invalid

MAX_DEPTH = 32
MAX_ITEMS = 10_000
MAX_VALUES = 600_000
_MANY_VALUES = 50_000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

Location = tuple[str | int, ...]


def count_values(document: bytes) -> int:
    """Roughly, and before parsing, which takes fifty times the memory of a short value."""
    return sum(map(document.count, b",[{"))


def parse_run(document: bytes) -> report.Run:
    values = count_values(document) if len(document) > _MANY_VALUES else 0
    if values > MAX_VALUES:
        raise Problem(413, f"The run holds more than {MAX_VALUES:,} values.")
    try:
        if values > _MANY_VALUES:
            _screen(document)
        run = report.Run.model_validate_json(document)
    except ValidationError as error:
        details = error.errors(include_input=False, include_url=False)
        if details[0]["type"] == "json_invalid":
            # Pydantic gives only a line and column for a lone surrogate or deep nesting.
            _load(document)
        raise invalid(details) from None
    _check_unknown_fields(run)
    return run


def _screen(document: bytes) -> None:
    """Refuse a large, bad run cheaply. Reading JSON, Pydantic copies an object for each field it lacks."""
    if (value := _load(document)) is not None:
        report.Run.model_validate(value, strict=False)


def _load(document: bytes) -> object:
    """The document's value, checked against the general limits; None if it is not JSON."""
    try:
        value = json.loads(document)
    except RecursionError:
        raise Problem(422, f"The document is nested deeper than {MAX_DEPTH} levels.") from None
    except ValueError:
        return None
    _check(value, ())
    return value


def _check_unknown_fields(run: report.Run) -> None:
    parts: list[tuple[BaseModel | None, Location]] = [(run, ()), (run.machine, ("machine",))]
    parts.append((run.device, ("device",)))
    for index, result in enumerate(run.results):
        place = ("results", index)
        parts += [(result, place), (result.check, (*place, "check"))]
        parts.append((result.telemetry, (*place, "telemetry")))
        if sustained := result.sustained:
            parts.append((sustained, (*place, "sustained")))
            parts += [(point, (*place, "sustained", "curve", n)) for n, point in enumerate(sustained.curve)]
    for part, location in parts:
        if part and part.model_extra:
            _check(part.model_extra, location)


def _check(value: Any, location: Location) -> None:
    if fault := _fault(value, len(location)):
        field = field_path(location)
        raise Problem(422, f"{field or 'The document'}: {fault}", field=field)
    if isinstance(value, dict):
        for key, item in value.items():
            _check(key, (*location, key))
            _check(item, (*location, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, (*location, index))


def _fault(value: object, depth: int) -> str | None:
    if depth > MAX_DEPTH:
        return f"is nested deeper than {MAX_DEPTH} levels"
    if isinstance(value, dict | list) and len(value) > MAX_ITEMS:
        return f"has more than {MAX_ITEMS:,} items"
    if isinstance(value, str) and _UNSTORABLE.search(value):
        return "holds a NUL or a lone surrogate"
    if isinstance(value, float) and not math.isfinite(value):
        return "is not a finite number"
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return "is an integer of more than 64 bits"
    return None
