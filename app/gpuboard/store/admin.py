"""What an admin can change. Nothing here destroys a run."""

from collections.abc import Collection
from datetime import UTC, datetime
from uuid import UUID

from sqlalchemy import ColumnElement, delete, insert, select, update

from gpuboard import catalog
from gpuboard.errors import Problem, require_known
from gpuboard.lab import DeviceRecord, MachineRecord
from gpuboard.store import Change, Store, rebuild, upgrade
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.database import among
from gpuboard.store.device_cache import MachineState
from gpuboard.store.filing import save_device, save_machine
from gpuboard.store.runs import with_ids
from gpuboard.store.tables import devices, machines, matches, prices, runs
from gpuboard.store.tokens import keys_named

LOWEST_PRICE, HIGHEST_PRICE = 0.01, 10_000_000


def retract_runs(store: Store, run_ids: Collection[UUID], *, retracted: bool) -> int:
    """Retract or restore all of them or none, and count the runs that changed."""
    with store.change() as change:
        which = with_ids(run_ids)
        if missing := set(run_ids).difference(change.db.scalars(select(runs.c.id).where(which))):
            raise Problem(404, f"This lab has no run {min(missing)}.", field="run")
        # From now on these are the admin's own choice, which restoring their token leaves alone.
        change.db.execute(update(runs).where(which).values(retracted_with_token=False))
        return set_retracted(change, which, retracted)


def retract_token_runs(store: Store, name: str, *, retracted: bool) -> int:
    with store.change() as change:
        which = among(runs.c.token, keys_named(change.db, name))
        if retracted:
            return set_retracted(change, which, True, with_token=True)
        return set_retracted(change, which & runs.c.retracted_with_token, False)


def set_retracted(
    change: Change, which: ColumnElement[bool], retracted: bool, *, with_token: bool = False
) -> int:
    differing = runs.c.retracted_at.is_(None) if retracted else runs.c.retracted_at.is_not(None)
    rows = change.db.execute(select(runs.c.device, runs.c.machine).where(which, differing)).all()
    marks = {"retracted_at": _now_if(retracted), "retracted_with_token": with_token}
    change.db.execute(update(runs).where(which, differing).values(marks))
    rebuild.restate(change, {row.device for row in rows}, {row.machine for row in rows})
    return len(rows)


def rename_machine(store: Store, machine_id: str, name: str | None) -> None:
    """Without a name, the machine goes by the one that its agent reports."""
    with store.change() as change:
        if other := _namesake(change, machine_id, name):
            which = f"{'The retired machine' if other.retired else 'The machine'} {other.id}"
            message = f"{which} is called {other.name!r}. Choose another name, or rename that one first."
            raise Problem(409, message, field="name")
        save_machine(change, machine_id, alias=name)


def _namesake(change: Change, machine_id: str, alias: str | None) -> MachineRecord | None:
    """The other machine that this one would be taken for, if it had this alias."""
    rows = {row.id: row for row in change.db.execute(select(machines))}
    own = rows.pop(machine_id)
    wanted = MachineState.unpack(own.state).record(machine_id, alias, None).name.casefold()
    others = (
        MachineState.unpack(row.state).record(row.id, row.alias, row.retired_at) for row in rows.values()
    )
    # A sheet names the lab's own machines, so an imported machine's name is not taken.
    measured = (other for other in others if other.origin == "measured")
    return next((other for other in measured if wanted in (other.name.casefold(), other.id.casefold())), None)


def retire_machine(store: Store, machine_id: str, *, retired: bool) -> None:
    with store.change() as change:
        save_machine(change, machine_id, retired_at=_now_if(retired))


def retire_device(store: Store, device: DeviceRecord, *, retired: bool) -> None:
    # Its machine's clock may be a little ahead, and its last run must not bring it back.
    retired_at = max(datetime.now(UTC), device.last_run_at) if retired else None
    with store.change() as change:
        save_device(change, device.key, retired_at=retired_at)


def set_price(store: Store, card: str, usd: float | None) -> str:
    """Gives the card that has the price: another, if the devices of `card` are filed there."""
    lab = store.lab()
    require_known("card", [card], {*lab.slugs, *lab.prices, *lab.successors})
    if card not in lab.slugs:
        card = lab.former_slugs.get(card, card)
    with store.change(settings=True) as change:
        db, corrections = change.db, read_matches(change.db)
        if card not in corrections.values():
            card = corrections.get(card, card)
        slugs = [slug for slug in {card, *corrections} if corrections.get(slug, slug) == card]
        db.execute(delete(prices).where(prices.c.card.in_(slugs)))
        if usd is not None:
            held = set(db.scalars(select(devices.c.identity).where(devices.c.identity.in_(slugs))))
            db.execute(insert(prices), [{"card": slug, "usd": usd} for slug in held or slugs])
    return card


def set_match(store: Store, identity: str, card: str | None) -> None:
    """File the devices that were matched as `identity` under a card of the catalogue, or undo that."""
    if card is not None:
        require_known("card", [card], catalog.listed_cards())
    with store.change(settings=True) as change:
        known = {*change.db.scalars(select(devices.c.identity)), *read_matches(change.db)}
        require_known("match", [identity], known)
        file_under(change, identity, card or identity)


def file_under(change: Change, identity: str, card: str) -> None:
    db = change.db
    db.execute(delete(matches).where(matches.c.identity == identity))
    if card != identity:
        db.execute(insert(matches), {"identity": identity, "card": card})
    # The other card has other ceilings, so other results may be impossible.
    rebuild.refile(change, runs.c.device.in_(select(devices.c.key).where(devices.c.identity == identity)))


def rebuild_all(store: Store) -> int:
    with store.change(settings=True) as change:
        return upgrade.rebuild_all(change)


def _now_if(condition: bool) -> datetime | None:
    return datetime.now(UTC) if condition else None
