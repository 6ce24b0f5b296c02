"""Storing a run: whole or not at all, and once however often it is sent."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from isal import isal_zlib as zlib
from sqlalchemy import Row, bindparam, insert, select

from gpuagent import report
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.lab import MachineRecord
from gpuboard.store import Change, filing, rebuild, tables
from gpuboard.store.card_overrides import corrected
from gpuboard.store.dating import believed_start
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.reference import reference_runs
from gpuboard.store.result_rows import entries_of
from gpuboard.store.snapshot import SavedDevice
from gpuboard.store.tables import documents, machines, matches, runs

# Three look-ups in one, since each is a round trip to Postgres. `state` supplies the one row.
_KNOWN = select(
    *runs.c["seq", "device"], matches.c.card, *machines.c["state", "alias", "retired_at"]
).select_from(
    tables.state.outerjoin(runs, runs.c.id == bindparam("run"))
    .outerjoin(matches, matches.c.identity == bindparam("identity"))
    .outerjoin(machines, machines.c.id == bindparam("machine"))
)
_ADD_RUN, _ADD_DOCUMENT = insert(runs), insert(documents)


@dataclass(frozen=True)
class Stored:
    device: int
    new: bool
    saved: tuple[SavedDevice, MachineRecord] | None = None  # If these two are all that changed.


def compress(document: bytes) -> bytes:
    return zlib.compress(document, 1)


def ingest(
    change: Change,
    posted: report.Run,
    body: bytes,
    token: int | None = None,
    received_at: datetime | None = None,
    *,
    clock_offset: timedelta | None = None,
    started_at: datetime | None = None,
) -> Stored:
    """`body` is the compressed document of `posted`. `started_at` is for a run that was dated before."""
    db, received_at = change.db, received_at or datetime.now(UTC)
    run = filing.as_filed(db, posted, started_at or believed_start(posted, received_at, clock_offset))
    identity = catalog.identify(run.device)
    known = db.execute(_KNOWN, {"run": run.id, "identity": identity.slug, "machine": run.machine.id}).one()
    if known.seq is not None:
        if (stored := filing.read_body(db, known.seq)) != body and filing.parse_stored(stored) != posted:
            raise Problem(409, f"Run {run.id} is already stored with other content.", field="id")
        return Stored(known.device, new=False)
    if run.id in reference_runs():
        raise Problem(409, f"Run {run.id} is a reference run that ships with gpuboard.", field="id")

    entries = entries_of(run, corrected(identity, {identity.slug: known.card}))
    device, packed = filing.find_device(change, run, identity.slug)
    state = DeviceState.unpack(packed) if packed else DeviceState()
    familiar = state.has_tried(entries)
    # A device that is new may still bear the id of another card, in another machine.
    moved = state.machine_id != run.machine.id
    state.add_run(run)
    state.add_entries(run.started_at, entries)
    filing.save_device(change, device, state)
    machine, renamed = _note_machine(change, run, received_at, known)

    row = filing.describe(run) | {"device": device, "token": token, "received_at": received_at}
    seq = filing.new_key(db.execute(_ADD_RUN, row))
    db.execute(_ADD_DOCUMENT, {"run": seq, "body": body})
    filing.add_results(db, seq, entries)
    if not familiar:
        filing.add_cases(db, device, seq)
    if rebuild.keep_apart(change, [run.machine.id] if renamed else [], [run.device.id] if moved else []):
        return Stored(db.execute(select(runs.c.device).where(runs.c.seq == seq)).scalar_one(), new=True)
    return Stored(device, new=True, saved=(SavedDevice(device, identity.slug, state), machine))


def _note_machine(
    change: Change, run: report.Run, received_at: datetime, known: Row[*tuple[Any, ...]]
) -> tuple[MachineRecord, bool]:
    """The machine after the run, and whether it had reported another name."""
    state = MachineState.unpack(known.state) if known.state else MachineState()
    if state.withdrawn:
        state = MachineState()
    renamed = state.name not in (None, run.machine.name)
    state.add_run(run, received_at)
    if known.state:
        filing.save_machine(change, run.machine.id, state=state.pack())
    else:
        filing.add_machine(change, run.machine.id, state)
    return state.record(run.machine.id, known.alias, known.retired_at), renamed
