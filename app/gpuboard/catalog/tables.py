"""The card tables that ship with the product. SOURCES.md describes their columns."""

import csv
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from gpuboard.catalog import names
from gpuboard.catalog.card import Card, Specs

FOLDER = files("gpuboard.catalog")


@dataclass(frozen=True)
class Listing:
    card: Card
    keys: frozenset[str]
    family: str | None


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
def listings() -> tuple[Listing, ...]:
    return tuple(_listing(row) for row in read_table("cards.csv"))


@cache
def nvidia_arithmetic() -> dict[str, dict[str, str]]:
    return {row["compute_capability"]: row for row in read_table("nvidia.csv")}


def _listing(row: dict[str, str]) -> Listing:
    card = Card(
        slug=names.slugify(row["name"].replace(" SMs", "sm")),
        name=row["name"],
        model=names.slugify(row.get("version_of", row["name"])),
        listed=True,
        sm_count=int(row["sm_count"]),
        specs=Specs.model_validate(row | {"sources": row["sources"].split()}),
    )
    spellings = filter(None, [row["name"], *row.get("aliases", "").split("|")])
    family = names.key(row["family"]) if "family" in row else None
    return Listing(card, frozenset(map(names.key, spellings)), family)
