"""Devices that get another slug, from a newer catalogue or a run that tells more. They keep their keys."""

import logging
from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.catalog import names
from gpuboard.store import Change, filing, rebuild
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.tables import devices, former_slugs, matches, prices, runs, state

logger = logging.getLogger(__name__)


def identify_again(change: Change) -> None:
    """A device keeps its key under its new slug, unless it proves to be one with another device."""
    db = change.db
    rows = db.execute(select(devices.c.key, devices.c.id, devices.c.identity).order_by(devices.c.key)).all()
    taken = {(row.id, row.identity) for row in rows}
    moves: dict[str, list[str]] = defaultdict(list)
    settled = set()
    cards = {row: catalog.identify(facts) for row in rows if (facts := _described(db, row.key))}
    fuller = catalog.fuller_cards(cards.values())
    for row, card in cards.items():
        slug = fuller.get(card.slug, card).slug
        if slug == row.identity:
            settled.add(slug)
            continue
        moves[row.identity].append(slug)
        if (row.id, slug) not in taken:
            taken.add((row.id, slug))
            db.execute(update(devices).where(devices.c.key == row.key).values(identity=slug))
    for old, slugs in moves.items():
        _follow(change, old, slugs, settled)


def follow_unlisted(change: Change, *, has_former_slugs: bool) -> None:
    """After loading an export, which may name a card by the slug that it had before it was listed."""
    db = change.db
    rows = db.execute(select(devices.c.key, devices.c.identity).order_by(devices.c.key)).all()
    in_use = {row.identity for row in rows} | catalog.listed_cards().keys()
    named = {*db.scalars(select(prices.c.card)), *read_matches(db)}
    moves: dict[str, list[str]] = defaultdict(list)
    settled = set()
    for row in rows:
        facts = _described(db, row.key)
        old_slugs = _unlisted_slugs(facts) - in_use if facts else set()
        if has_former_slugs:  # Otherwise any of them may be in somebody's link.
            old_slugs &= named
        for old in sorted(old_slugs):
            moves[old].append(row.identity)
        if not old_slugs:
            settled.add(row.identity)
    for old, slugs in moves.items():
        was_matched = old in read_matches(db)
        _follow(change, old, slugs, settled)
        if was_matched:
            rebuild.refile(
                change, runs.c.device.in_(select(devices.c.key).where(devices.c.identity.in_(slugs)))
            )


def follow_pci_id(change: Change, device: report.Device) -> None:
    """An agent that starts to report the PCI id may show that its card is, say, the laptop's version."""
    if not device.pci_id:
        return
    old, new = (catalog.identify(one).slug for one in (device.model_copy(update={"pci_id": None}), device))
    if old != new:
        identities = set(change.db.scalars(select(devices.c.identity).filter_by(id=device.id)))
        if old in identities and new not in identities:
            _move(change, old, new, devices.c.id == device.id)


def join_imports(change: Change, device: report.Device) -> None:
    """Timings imported under the name of an unlisted card go to that card when its first device reports."""
    db, card = change.db, catalog.identify(device)
    if card.listed or db.scalar(select(func.count()).where(devices.c.identity == card.slug)) != 1:
        return
    unlisted = devices.c.identity.not_in(list(catalog.listed_cards()))
    if db.scalar(select(devices.c.key).where(unlisted, devices.c.id.startswith("imported-")).limit(1)):
        keys = db.scalars(select(func.max(devices.c.key)).where(unlisted).group_by(devices.c.identity))
        cards = [catalog.identify(facts) for key in keys.all() if (facts := _described(db, key))]
        for old, fuller in catalog.fuller_cards(cards).items():
            _move(change, old, fuller.slug, devices.c.id.startswith("imported-"))


def _move(change: Change, old: str, new: str, which: ColumnElement[bool]) -> None:
    db, of_old = change.db, devices.c.identity == old
    db.execute(update(devices).where(of_old, which).values(identity=new, revision=change.revision))
    _follow(change, old, [new], settled=set(db.scalars(select(devices.c.identity).where(of_old))))
    db.execute(update(state).values(settings_revision=change.revision))


def _unlisted_slugs(device: report.Device) -> set[str]:
    """0.1.0 kept what a virtual machine or a driver adds to a name."""
    spellings = (names.gpu_name(device.name, device.chip), names.without_maker(device.name))
    return {names.slugify(name) + (f"-{device.sm_count}sm" if device.sm_count else "") for name in spellings}


def _described(db: Connection, device: int) -> report.Device | None:
    """The device as its latest run with results has it, since an unreachable card tells less."""
    history = db.execute(select(runs.c.seq, runs.c.statuses).filter_by(device=device)).all()
    if not history:
        return None
    telling = max(history, key=lambda run: (bool(run.statuses), run.seq))
    return filing.parse_stored(filing.read_body(db, telling.seq)).device


def _follow(change: Change, old: str, slugs: list[str], settled: Collection[str]) -> None:
    """What was set for `old` goes to the `slugs` that its devices have now. `settled` ones were in use."""
    db, corrections = change.db, read_matches(change.db)
    card = corrections.get(old)
    usd = db.scalar(select(prices.c.usd).filter_by(card=old))
    for slug in dict.fromkeys(slugs):
        if card and card != corrections.get(slug, slug):
            if slug in settled or slug in corrections:  # The match would take other devices along.
                logger.warning("The devices that were matched to %s are now known as %s.", card, slug)
            else:
                db.execute(insert(matches), {"identity": slug, "card": card})
                corrections[slug] = card
        if usd is not None and db.scalar(select(prices.c.usd).filter_by(card=slug)) is None:
            db.execute(insert(prices), {"card": slug, "usd": usd})
    if old not in settled and old not in catalog.listed_cards():
        db.execute(delete(prices).filter_by(card=old))
        db.execute(delete(matches).filter_by(identity=old))
        db.execute(delete(former_slugs).where(former_slugs.c.former.in_([old, *slugs])))
        db.execute(update(former_slugs).filter_by(slug=old).values(slug=slugs[0]))
        db.execute(insert(former_slugs), {"former": old, "slug": slugs[0]})
