"""Rebuilding all derived data, as after an upgrade, when the catalogue may know devices by other slugs."""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import filelock
from sqlalchemy import Connection, delete, insert, select, true, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.catalog import names
from gpuboard.store import Change, derivation, filing, rebuild
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.database import Database
from gpuboard.store.tables import (
    devices,
    former_slugs,
    machines,
    matches,
    prices,
    runs,
    state,
)

logger = logging.getLogger(__name__)

_MARK = select(state.c.derivation)


def rebuild_if_outdated(database: Database) -> None:
    """One transaction, so a process that is killed changes nothing. Others wait, and find it done."""
    while True:
        with database.read() as db:
            if db.scalar(_MARK) == derivation.current():
                return
        with suppress(filelock.Timeout), database.alter() as db:
            # The lock also waits for the write of a server that is already running.
            if db.scalar(_MARK.with_for_update()) != derivation.current():
                db.execute(update(state).values(derivation=derivation.current()))
                if db.scalar(select(runs.c.seq).limit(1)):
                    logger.info("This release works out figures anew from the stored runs, once.")
                    logger.info("Rebuilt from %d runs.", rebuild_all(Change.begin(db, settings=True)))
            return
        logger.info("Waiting for another process that is writing to %s.", database)


def rebuild_all(change: Change) -> int:
    """Counts the runs."""
    _identify_again(change)
    count = rebuild.refile(change, true())
    machine_ids, device_ids = (change.db.scalars(select(table.c.id)).all() for table in (machines, devices))
    rebuild.keep_apart(change, machine_ids, device_ids)
    return count


def _identify_again(change: Change) -> None:
    """A device keeps its key under its new slug, unless it proves to be one with another device."""
    db = change.db
    rows = db.execute(select(devices.c.key, devices.c.id, devices.c.identity).order_by(devices.c.key)).all()
    taken = {(row.id, row.identity) for row in rows}
    moves: dict[str, list[str]] = defaultdict(list)
    settled = set()
    cards = {row: catalog.identify(facts) for row in rows if (facts := described(db, row.key))}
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
        follow(change, old, slugs, settled)


def follow_unlisted(change: Change) -> None:
    """After loading an export, which may name a card by the slug that it had before it was listed."""
    db = change.db
    rows = db.execute(select(devices.c.key, devices.c.identity)).all()
    named = {*db.scalars(select(prices.c.card)), *read_matches(db)}
    if not (strays := named - {row.identity for row in rows} - catalog.listed_cards().keys()):
        return
    moves: dict[str, list[str]] = defaultdict(list)
    settled = set()
    for row in rows:
        if (facts := described(db, row.key)) and (old_slugs := _unlisted_slugs(facts) & strays):
            moves[min(old_slugs)].append(row.identity)
        else:
            settled.add(row.identity)
    for old, slugs in moves.items():
        was_matched = old in read_matches(db)
        follow(change, old, slugs, settled)
        if was_matched:
            rebuild.refile(
                change, runs.c.device.in_(select(devices.c.key).where(devices.c.identity.in_(slugs)))
            )


def _unlisted_slugs(device: report.Device) -> set[str]:
    """0.1.0 kept what a virtual machine or a driver adds to a name."""
    spellings = (names.gpu_name(device.name, device.chip), names.without_maker(device.name))
    return {names.slugify(name) + (f"-{device.sm_count}sm" if device.sm_count else "") for name in spellings}


def described(db: Connection, device: int) -> report.Device | None:
    """The device as its latest run with results has it, since an unreachable card tells less."""
    history = db.execute(select(runs.c.seq, runs.c.statuses).filter_by(device=device)).all()
    if not history:
        return None
    telling = max(history, key=lambda run: (bool(run.statuses), run.seq))
    return filing.parse_stored(filing.read_body(db, telling.seq)).device


def follow(change: Change, old: str, slugs: list[str], settled: Collection[str]) -> None:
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
