"""The parameters of a page, which are also those of its JSON route."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from gpuagent.definitions import BACKENDS, OTHER_BACKEND, PRECISIONS
from gpuboard.errors import require_known
from gpuboard.lab import Lab

PageNumber = Annotated[int, Field(ge=1, le=1_000_000)]


class ViewQuery(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        """A form sends an empty value for each control that was left alone."""
        return {
            name: [item for item in value if item] if isinstance(value, list) else value
            for name, value in parameters.items()
            if value != ""
        }


def check_names(lab: Lab, precision: str | None, backend: str | None) -> None:
    """Each must be in its table, or have come in a run."""

    def known(field: str, table: Iterable[str]) -> Iterator[str]:
        yield from table
        yield from (getattr(series, field) for series in lab.series)

    if precision:
        require_known("precision", [precision], known("precision", PRECISIONS), 422)
    if backend:
        require_known("backend", [backend], known("backend", [*BACKENDS, OTHER_BACKEND]), 422)


def page_of[Item](items: Sequence[Item], page: int, size: int) -> Sequence[Item]:
    """A list may have shrunk since its address was saved, so a page past the end is the last."""
    start = min(page - 1, max(len(items) - 1, 0) // size) * size
    return items[start : start + size]
