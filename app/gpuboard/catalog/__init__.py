"""Card facts, name matching, ceilings, and the figures that ship with the product."""

from gpuboard.catalog.card import Card, Specs
from gpuboard.catalog.ceilings import ceiling, is_impossible, peak
from gpuboard.catalog.finder import CardFinder, fuller_cards, version_note
from gpuboard.catalog.identification import could_be, identify
from gpuboard.catalog.published import Published, published_by_card, published_figures, reference_runs
from gpuboard.catalog.tables import digest, listed_cards

__all__ = [
    "Card",
    "CardFinder",
    "Published",
    "Specs",
    "ceiling",
    "could_be",
    "digest",
    "fuller_cards",
    "identify",
    "is_impossible",
    "listed_cards",
    "peak",
    "published_by_card",
    "published_figures",
    "reference_runs",
    "version_note",
]
