"""The lab in memory, brought up to date by reading only the rows that changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from gpuboard import catalog
from gpuboard.lab import CardRecord, DeviceRecord, Lab, MachineRecord, Token
from gpuboard.store import tables
from gpuboard.store.card_overrides import corrected, read_matches, read_prices
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.reference import reference_devices

MARK_LENGTH = 12
TRAIL_LENGTH = 100 * MARK_LENGTH  # A worker that is more writes behind than this reads every row again.

_STATE = select(*tables.state.c["revision", "settings_revision", "trail"])
_CHANGED_DEVICES = select(*tables.devices.c["key", "identity", "state"]).where(
    tables.devices.c.revision > bindparam("after")
)
_CHANGED_MACHINES = select(tables.machines).where(tables.machines.c.revision > bindparam("after"))


class SavedDevice(NamedTuple):
    key: int
    identity: str
    state: DeviceState | None


@dataclass(frozen=True)
class Snapshot:
    lab: Lab
    settings_revision: int = -1
    tokens: Mapping[str, Token] = field(default_factory=dict)  # The live ones, by the hash of their secret.
    trail: str = ""

    def leads_to(self, trail: str) -> bool:
        """Whether the last write that it holds is among those of `trail`."""
        return self.trail[:MARK_LENGTH] in trail


def _empty_snapshot() -> Snapshot:
    devices = reference_devices()
    cards = _regroup({}, devices, {device.card.slug for device in devices.values()})
    return Snapshot(Lab(-1, devices, cards, machines={}, prices={}))


def refresh(db: Connection, old: Snapshot | None) -> Snapshot:
    """`db` must show one moment, so that the trail vouches for every row."""
    revision, settings_revision, trail = db.execute(_STATE).one()
    if old is None or not old.leads_to(trail):
        old = _empty_snapshot()
    if settings_revision != old.settings_revision:
        lab = replace(old.lab, prices=read_prices(db), matches=read_matches(db))
        old = Snapshot(lab, settings_revision, _live_tokens(db))
    after = {"after": old.lab.revision}
    devices = db.execute(_CHANGED_DEVICES, after)
    machines = db.execute(_CHANGED_MACHINES, after)
    return advance(
        old,
        revision,
        trail,
        (SavedDevice(key, identity, state and DeviceState.unpack(state)) for key, identity, state in devices),
        (MachineState.unpack(row.state).record(row.id, row.alias, row.retired_at) for row in machines),
    )


def advance(
    old: Snapshot,
    revision: int,
    trail: str,
    saved_devices: Iterable[SavedDevice],
    saved_machines: Iterable[MachineRecord],
) -> Snapshot:
    """The snapshot at `revision`, given all that was saved on the way there."""
    devices, withdrawn, changed = dict(old.lab.devices), dict(old.lab.withdrawn), set()
    for key, identity, state in saved_devices:
        withdrawn.pop(key, None)
        if previous := devices.pop(key, None):
            changed.add(previous.card.slug)
        if state is None:
            withdrawn[key] = old.lab.matches.get(identity, identity)
        else:
            devices[key] = state.record(key, corrected(catalog.identify(state.facts), old.lab.matches))
            changed.add(devices[key].card.slug)
    machines = {**old.lab.machines, **{machine.id: machine for machine in saved_machines}}
    cards = _regroup(old.lab.cards, devices, changed)
    lab = Lab(revision, devices, cards, machines, old.lab.prices, withdrawn, old.lab.matches)
    return replace(old, lab=lab, trail=trail)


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
