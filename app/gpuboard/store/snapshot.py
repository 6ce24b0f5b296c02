"""The lab in memory, brought up to date by reading only the rows that changed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter

from sqlalchemy import Connection, bindparam, select

from gpuboard import catalog
from gpuboard.lab import CardRecord, DeviceRecord, Lab, Token
from gpuboard.placements import replaced_among
from gpuboard.store import derivation, tables, windows
from gpuboard.store.card_overrides import corrected, read_former_slugs, read_matches, read_prices
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.reference import reference_devices

MARK_LENGTH = 12
TRAIL_LENGTH = 100 * MARK_LENGTH  # A worker that is more writes behind than this reads every row again.

_STATE = select(tables.state)
_CHANGED_DEVICES = select(*tables.devices.c["key", "identity", "state", "retired_at"]).where(
    tables.devices.c.revision > bindparam("after")
)
_CHANGED_MACHINES = select(tables.machines).where(tables.machines.c.revision > bindparam("after"))


@dataclass(frozen=True)
class Snapshot:
    lab: Lab
    settings_revision: int = -1
    tokens: Mapping[str, Token] = field(default_factory=dict)  # The live ones, by the hash of their secret.
    trail: str = ""

    def leads_to(self, trail: str) -> bool:
        """Whether the last write that it holds is among those of `trail`."""
        return self.trail[:MARK_LENGTH] in trail


def empty_snapshot() -> Snapshot:
    devices = reference_devices()
    cards = _regroup({}, devices, {device.card.slug for device in devices.values()})
    return Snapshot(Lab(-1, devices, cards, machines={}, prices={}))


def refresh(db: Connection, old: Snapshot | None) -> Snapshot:
    """`db` must show one moment, so that the trail vouches for every row."""
    state = db.execute(_STATE).one()
    derivation.require_current(state.derivation)
    if old is None or not old.leads_to(state.trail):
        old = empty_snapshot()
    lab, tokens = old.lab, old.tokens
    if state.settings_revision != old.settings_revision:
        lab = replace(
            lab, prices=read_prices(db), matches=read_matches(db), former_slugs=read_former_slugs(db)
        )
        tokens = _live_tokens(db)
    machines = dict(lab.machines)
    for row in db.execute(_CHANGED_MACHINES, {"after": lab.revision}):
        machines[row.id] = MachineState.unpack(row.state).record(row.id, row.alias, row.retired_at)
    lab = replace(_with_changed_devices(db, lab), machines=machines, revision=state.revision)
    return Snapshot(lab, state.settings_revision, tokens, state.trail)


def _with_changed_devices(db: Connection, lab: Lab) -> Lab:
    devices, withdrawn = dict(lab.devices), dict(lab.withdrawn)
    changed = []  # The records before and after.
    rows = db.execute(_CHANGED_DEVICES, {"after": lab.revision}).all()
    windows_of_each = windows.changed_since(db, (row.key for row in rows), lab.revision)
    for row, new_windows in zip(rows, windows_of_each, strict=True):
        withdrawn.pop(row.key, None)
        if previous := devices.pop(row.key, None):
            changed.append(previous)
        if row.state is None:
            withdrawn[row.key] = lab.matches.get(row.identity, row.identity)
            continue
        state = DeviceState.unpack(row.state)
        card = catalog.identify(state.facts)
        if card.slug != row.identity:  # Other runs told more than these facts do.
            card = catalog.listed_cards().get(row.identity) or card.model_copy(update={"slug": row.identity})
        card = corrected(card, lab.matches)
        devices[row.key] = state.record(row.key, card, new_windows, previous, retired_at=row.retired_at)
        changed.append(devices[row.key])
    cards = _regroup(lab.cards, devices, {device.card.slug for device in changed})
    lab = replace(lab, devices=devices, withdrawn=withdrawn, cards=cards)
    machine_ids = {placement.machine_id for device in changed for placement in device.placements}
    replaced = {machine_id: replaced_among(lab.stays_in(machine_id)) for machine_id in machine_ids}
    return replace(lab, replaced={**lab.replaced, **replaced})


def _regroup(
    old: Mapping[str, CardRecord], devices: Mapping[int, DeviceRecord], changed: set[str]
) -> dict[str, CardRecord]:
    """The other cards keep their records, and with them the figures already computed."""
    cards = {slug: record for slug, record in old.items() if slug not in changed}
    groups = defaultdict(list)
    for device in devices.values():
        if device.card.slug in changed:
            groups[device.card.slug].append(device)
    for slug, group in groups.items():
        group.sort(key=attrgetter("key"))
        # An unlisted card's specifications come from a report, and an import has none.
        best = max(group, key=lambda device: (device.origin != "imported", device.last_run_at))
        cards[slug] = CardRecord(best.card, tuple(group))
    return dict(sorted(cards.items()))


def _live_tokens(db: Connection) -> dict[str, Token]:
    rows = db.execute(select(tables.tokens).where(tables.tokens.c.revoked_at.is_(None)))
    return {row.secret_hash: Token(row.key, row.name, row.scope) for row in rows}
