"""Names in a query. One that the lab does not know is an error with near matches, never an empty list."""

from collections.abc import Iterable
from itertools import chain

from gpuboard.errors import require_known
from gpuboard.lab import Lab
from gpuboard.views.profiles import all_cards, current_slug

__all__ = ["chosen_cards", "require_known"]


def chosen_cards(lab: Lab, typed: Iterable[str]) -> set[str]:
    slugs = [current_slug(lab, slug) for slug in typed]
    if slugs:
        require_known("card", slugs, chain(all_cards(lab), lab.withdrawn.values()))
    return set(slugs)
