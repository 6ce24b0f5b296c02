"""The card tables that ship with the product. SOURCES.md describes their columns."""

import csv
import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from gpuagent.definitions import PRECISIONS, Precision
from gpuboard.catalog import names
from gpuboard.catalog.card import Card, Specs

FOLDER = files("gpuboard.catalog")


@dataclass(frozen=True)
class Listing:
    """A card, with what devices that are this card may report. Names are in the form of `names.key`."""

    card: Card
    spellings: frozenset[str]
    families: frozenset[str]
    pci_ids: frozenset[str]


def read_table(name: str) -> list[dict[str, str]]:
    """The rows, each without its empty cells."""
    rows = csv.DictReader((FOLDER / name).read_text(encoding="utf-8").splitlines())
    return [{column: cell for column, cell in row.items() if cell} for row in rows]


@cache
def digest() -> str:
    """Changes with the tables, the rules or the definitions, any of which outdates derived data."""
    paths = [path for path in FOLDER.iterdir() if path.name.endswith((".csv", ".py"))]
    paths.append(files("gpuagent") / "definitions.py")
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(paths, key=lambda path: path.name))
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def listings() -> dict[str, Listing]:
    return {listing.card.slug: listing for listing in map(_listing, read_table("cards.csv"))}


@cache
def listed_cards() -> dict[str, Card]:
    return {slug: listing.card for slug, listing in listings().items()}


def index(keys_of: Callable[[Listing], Iterable[str]]) -> Callable[[str | None], tuple[Card, ...]]:
    """A look-up of the cards that have a key, built at its first use. A model's usual version comes first."""

    @cache
    def by_key() -> dict[str | None, tuple[Card, ...]]:
        cards: dict[str | None, tuple[Card, ...]] = {}
        for listing in sorted(listings().values(), key=lambda each: each.card.slug != each.card.model):
            for key in keys_of(listing):
                cards[key] = (*cards.get(key, ()), listing.card)
        return cards

    return lambda key: by_key().get(key, ())


versions = index(lambda listing: [listing.card.model])


@cache
def nvidia_arithmetic() -> dict[str, dict[str, str]]:
    return {row["compute_capability"]: row for row in read_table("nvidia.csv")}


def tensor_rates(name: str, generation: str | None) -> dict[Precision, int]:
    """`generation` is a compute capability, or else an architecture."""
    for row in _tensor_rows(generation or ""):
        if re.search(row.get("names", ""), name):
            return {precision: int(row[precision]) for precision in PRECISIONS if precision in row}
    return {}


@cache
def _tensor_rows(generation: str) -> list[dict[str, str]]:
    return [row for row in read_table("tensor.csv") if re.fullmatch(row["generation"], generation)]


def _listing(row: dict[str, str]) -> Listing:
    tensor = tensor_rates(row["name"], row.get("compute_capability") or row.get("architecture"))
    card = Card(
        slug=names.slugify(row["name"].replace(" SMs", "sm")),
        name=row["name"],
        model=names.slugify(row.get("version_of", row["name"])),
        listed=True,
        sm_count=int(row["sm_count"]),
        specs=Specs.model_validate(row | {"sources": row["sources"].split(), "tensor_per_clock": tensor}),
    )
    return Listing(
        card,
        spellings=_keys(row.get("aliases", "")) | {names.key(card.name)},
        families=_keys(row.get("families", "")),
        pci_ids=frozenset(row.get("pci_ids", "").split()),
    )


def _keys(cell: str) -> frozenset[str]:
    return frozenset(names.key(name) for name in cell.split("|") if name)
