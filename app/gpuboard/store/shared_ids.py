"""Ids that several machines report: clones under one machine id, or every first card under "0".

Once an id is known to be shared, its first user keeps it. The others' runs are filed under ID@NAME for a
machine, and under ID@MACHINE for a device.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby, pairwise
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, bindparam, insert, select

from gpuagent import report
from gpuboard.store.tables import devices, runs, shared_ids

IdKind = Literal["machine", "device"]
_Run = Row[*tuple[Any, ...]]

# A card that is moved, or a machine that is renamed, may go back. Only sharers go on taking turns.
MOST_CHANGES = 2
PERIOD = timedelta(days=30)
_RUNS_READ = 1000
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# A device's number or PCI address, which means something only within its machine.
_PLACE = re.compile(r"(gpu|cuda)?:?\d{1,2}|[0-9a-f:]+:[0-9a-f]{2}\.\d", re.IGNORECASE)

_KEEPERS = select(shared_ids).where(shared_ids.c.id.in_([bindparam("machine"), bindparam("device")]))


def with_own_ids(db: Connection, run: report.Run) -> report.Run:
    """The run with the ids that it is filed under."""
    rows = db.execute(_KEEPERS, {"machine": run.machine.id, "device": run.device.id})
    if not (keepers := {(row.kind, row.id): row.keeper for row in rows}):
        return run

    def own_id(kind: IdKind, reported: str, user: str) -> str:
        return reported if keepers.get((kind, reported), user) == user else _qualified(reported, user)

    machine_id = own_id("machine", run.machine.id, run.machine.name)
    machine = run.machine.model_copy(update={"id": machine_id})
    device = run.device.model_copy(update={"id": own_id("device", run.device.id, machine_id)})
    return run.model_copy(update={"machine": machine, "device": device})


def _qualified(reported: str, user: str) -> str:
    whole = f"{reported}@{user}"
    return whole if len(whole) <= report.MAX_NAME_LENGTH else hashlib.sha256(whole.encode()).hexdigest()


def runs_under(kind: IdKind, shared_id: str) -> ColumnElement[bool]:
    if kind == "machine":
        return runs.c.machine == shared_id
    return runs.c.device.in_(select(devices.c.key).where(devices.c.id == shared_id))


def note_if_shared(db: Connection, kind: IdKind, filed_id: str) -> bool:
    """Whether the runs under this id have just shown it to be shared, and so must be filed again."""
    if kind == "device" and _UUID.search(filed_id):
        return False
    if db.execute(select(shared_ids).filter_by(kind=kind, id=filed_id)).first():
        return False
    recent = _recent_runs(db, runs_under(kind, filed_id))
    if kind == "machine":
        recent = [run for run in recent if run.machine_name]
        keeper = recent[0].machine_name if _are_clones(recent) else None
    else:
        moves = sum(before.machine != after.machine for before, after in pairwise(recent))
        keeper = recent[0].machine if moves > (0 if _PLACE.fullmatch(filed_id) else MOST_CHANGES) else None
    if keeper:
        db.execute(insert(shared_ids), {"kind": kind, "id": filed_id, "keeper": keeper})
    return keeper is not None


def _recent_runs(db: Connection, which: ColumnElement[bool]) -> list[_Run]:
    """Oldest first."""
    newest = db.execute(
        select(
            *runs.c["started_at", "machine", "machine_name", "pci_address"], devices.c.id.label("device_id")
        )
        .join_from(runs, devices)
        .where(which, runs.c.retracted_at.is_(None))
        .order_by(runs.c.started_at.desc(), runs.c.seq.desc())
        .limit(_RUNS_READ)
    ).all()
    return [run for run in reversed(newest) if newest[0].started_at - run.started_at <= PERIOD]


def _are_clones(recent: Sequence[_Run]) -> bool:
    """Names that keep coming back, or that each bring their own card to one slot, are several machines."""
    names_of_card = defaultdict(set)
    cards_in_slot: dict[str, dict[str, str]] = defaultdict(dict)  # Each name's latest.
    for run in recent:
        if _UUID.search(run.device_id):
            names_of_card[run.device_id].add(run.machine_name)
        if run.pci_address:
            cards_in_slot[run.pci_address][run.machine_name] = run.device_id
    names = {run.machine_name for run in recent}
    # One card that was seen under every name shows one machine, whose name is unsteady.
    if names in names_of_card.values():
        return False
    returns = len(list(groupby(run.machine_name for run in recent))) - len(names)
    return returns >= MOST_CHANGES or any(
        len(set(cards.values())) > MOST_CHANGES for cards in cards_in_slot.values()
    )
