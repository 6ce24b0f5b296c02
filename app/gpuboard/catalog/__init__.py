"""Card facts, name matching, ceilings, and the figures that ship with the product."""

from gpuboard.catalog.card import Card, Specs
from gpuboard.catalog.ceilings import ceiling, is_impossible, peak
from gpuboard.catalog.identification import CardFinder, identify, listed_cards
from gpuboard.catalog.published import Published, published_figures, reference_runs
from gpuboard.catalog.tables import digest

__all__ = [
    "Card",
    "CardFinder",
    "Published",
    "Specs",
    "ceiling",
    "digest",
    "identify",
    "is_impossible",
    "listed_cards",
    "peak",
    "published_figures",
    "reference_runs",
]
