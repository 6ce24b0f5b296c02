"""Which card a device is filed under, once an admin's corrections apply."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from gpuboard import catalog
from gpuboard.store.tables import former_slugs, matches, prices

_ALL = select(matches)


def read_matches(db: Connection) -> dict[str, str]:
    return {row.identity: row.card for row in db.execute(_ALL)}


def read_former_slugs(db: Connection) -> dict[str, str]:
    return {row.former: row.slug for row in db.execute(select(former_slugs))}


def read_prices(db: Connection) -> dict[str, float]:
    """By card. A price is stored by what its devices were matched as, and so follows them to any card."""
    corrections = read_matches(db)
    stored = {row.card: row.usd for row in db.execute(select(prices).order_by(prices.c.card))}
    brought = {corrections[slug]: usd for slug, usd in stored.items() if slug in corrections}
    return brought | {slug: usd for slug, usd in stored.items() if slug not in corrections}


def corrected(card: catalog.Card, corrections: Mapping[str, str]) -> catalog.Card:
    return catalog.listed_cards().get(corrections.get(card.slug, ""), card)
