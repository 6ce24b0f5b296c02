"""Answers, serialised here because FastAPI's own encoding costs more than most routes do."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def json_response(content: object, status: int = 200) -> Response:
    """Takes dataclasses, named tuples, Pydantic models, mappings, times and NumPy values."""
    body = orjson.dumps(content, _plain, orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, media_type="application/json")


def _plain(value: Any) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "_asdict"):
        return value._asdict()
    raise TypeError(type(value).__name__)


def csv_response(filename: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(_csv_chunks(header, iter(rows)), headers=disposition, media_type="text/csv")


def _csv_chunks(header: Sequence[str], rows: Iterator[Sequence[object]]) -> Iterator[str]:
    batch: list[Sequence[object]] = [header]
    while batch:
        chunk = io.StringIO()
        # A spreadsheet would run text that begins like a formula.
        csv.writer(chunk).writerows(
            [f"'{cell}" if type(cell) is str and cell.startswith(_FORMULA_STARTS) else cell for cell in row]
            for row in batch
        )
        yield chunk.getvalue()
        batch = list(islice(rows, 500))
