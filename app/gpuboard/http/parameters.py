"""Names in a query. One that the lab does not know is an error with near matches, never an empty list."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated

from fastapi import Query

from gpuagent.report import MAX_NAME_LENGTH
from gpuboard.errors import require_known
from gpuboard.lab import Lab

Search = Annotated[str, Query(max_length=MAX_NAME_LENGTH, description="Words that must all be found")]


def chosen_cards(lab: Lab, typed: Iterable[str]) -> set[str]:
    slugs = [lab.current_slug(slug) for slug in typed]
    if slugs:
        require_known("card", slugs, chain(lab.slugs, lab.withdrawn.values()))
    return set(slugs)
