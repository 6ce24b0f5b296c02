"""Splits a run file into its documents, for `gpuagent submit FILE` and the server's import alike."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

# Files joined with `cat` or `copy` carry byte order marks and end-of-file marks between their runs.
_NEXT_MARK = re.compile(r"[^\s\ufeff\x1a]")


@dataclass(frozen=True)
class RunText:
    line: int
    document: bytes
    """One JSON object in UTF-8, whose fields are not yet checked."""


def split_runs(data: bytes) -> Iterator[RunText]:
    """The runs in JSON Lines, indented JSON or a JSON array. Raises ValueError on reaching a fault."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ValueError(f"The file is not UTF-8 text (at byte {error.start}); save it as UTF-8") from None
    decoder, line, start, end, in_array = json.JSONDecoder(), 1, 0, 0, False
    value = None
    while mark := _NEXT_MARK.search(text, end):
        line += text.count("\n", start, mark.start())
        start, end = mark.span()
        if mark[0] in (",]" if in_array else "["):
            in_array = mark[0] != "]"
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The run on line {line} is cut short or is not JSON: {error}") from None
        if not (isinstance(value, dict) and isinstance(value.get("schema"), int | float)):
            raise ValueError(
                f'The JSON on line {line} is not a run. A run has "schema": 1, as `gpuagent run --output` '
                "writes it. Another program's timings can be imported as CSV"
            )
        yield RunText(line, text[start:end].encode())
    if in_array:
        raise ValueError(f"The array is cut short after line {line}")
    if value is None:
        raise ValueError("The file holds no runs")
