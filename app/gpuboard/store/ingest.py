"""Storing a run: whole or not at all, and once however often it is sent."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from isal import isal_zlib as zlib
from sqlalchemy import Connection, CursorResult, Row, bindparam, insert, select, text, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.lab import MachineRecord
from gpuboard.store import Change, digest, tables
from gpuboard.store.database import append_rows
from gpuboard.store.entries import Entry, entries_of, is_imported
from gpuboard.store.matching import corrected
from gpuboard.store.reference import reference_runs
from gpuboard.store.snapshot import SavedDevice
from gpuboard.store.states import DeviceState, MachineState
from gpuboard.store.tables import devices, documents, machines, matches, results, runs

# Three look-ups in one, since each is a round trip to Postgres. `state` supplies the one row.
_KNOWN = select(
    *runs.c["seq", "device"], matches.c.card, *machines.c["state", "alias", "retired_at"]
).select_from(
    tables.state.outerjoin(runs, runs.c.id == bindparam("run"))
    .outerjoin(matches, matches.c.identity == bindparam("identity"))
    .outerjoin(machines, machines.c.id == bindparam("machine"))
)
_BODY = select(documents.c.body).where(documents.c.run == bindparam("run"))
_DEVICES = select(devices).where(devices.c.id == bindparam("id")).order_by(devices.c.revision.desc())
_SAVE_DEVICE = update(devices).where(devices.c.key == bindparam("device"))
_SAVE_MACHINE = update(machines).where(machines.c.id == bindparam("machine"))
_ADD_RUN, _ADD_DOCUMENT = insert(runs), insert(documents)
_ADD_CASES = text(
    "INSERT INTO cases SELECT :device, workload, precision, size, backend, implementation "
    "FROM results WHERE run = :run ON CONFLICT DO NOTHING"
)


@dataclass(frozen=True)
class Stored:
    device: int
    saved: tuple[SavedDevice, MachineRecord] | None = None  # None if the run was stored already.

    @property
    def new(self) -> bool:
        return self.saved is not None


def compress(document: bytes) -> bytes:
    return zlib.compress(document, 1)


def parse_stored(body: bytes) -> report.Run:
    return report.read_run(zlib.decompress(body))


def read_body(db: Connection, seq: int) -> bytes:
    body: bytes = db.execute(_BODY, {"run": seq}).scalar_one()
    return body


def ingest(
    change: Change,
    run: report.Run,
    body: bytes,
    token: int | None = None,
    received_at: datetime | None = None,
) -> Stored:
    """`body` is the compressed document that `run` was parsed from."""
    db, identity = change.db, catalog.identify(run.device)
    known = db.execute(_KNOWN, {"run": run.id, "identity": identity.slug, "machine": run.machine.id}).one()
    if known.seq is not None:
        if (stored := read_body(db, known.seq)) != body and parse_stored(stored) != run:
            raise Problem(409, f"Run {run.id} is already stored with other content.", field="id")
        return Stored(known.device)
    if run.id in reference_runs():
        raise Problem(409, f"Run {run.id} is a reference run that ships with gpuboard.", field="id")

    received_at = received_at or datetime.now(UTC)
    entries = entries_of(run, corrected(identity, {identity.slug: known.card}))
    device, packed = find_device(change, run, identity.slug)
    state = DeviceState.unpack(packed) if packed else DeviceState()
    familiar = state.has_tried(entries)
    state.add_run(run)
    state.add_entries(run.started_at, entries)
    save_device(change, device, state)
    machine = _note_machine(change, run, received_at, known)

    row = describe(run) | {"device": device, "token": token, "received_at": received_at}
    seq = _new_key(db.execute(_ADD_RUN, row))
    db.execute(_ADD_DOCUMENT, {"run": seq, "body": body})
    add_results(db, seq, entries)
    if not familiar:
        add_cases(db, device, seq)
    return Stored(device, (SavedDevice(device, identity.slug, state), machine))


def describe(run: report.Run) -> dict[str, Any]:
    """The columns of `runs` that follow from the document."""
    measured, wrong = digest.counts(run)
    return {
        "id": run.id,
        "machine": run.machine.id,
        "started_at": run.started_at,
        "imported": is_imported(run),
        "measured": measured,
        "wrong": wrong,
        "driver": run.device.driver,
        "os": run.machine.os,
        "software": run.software,
        "statuses": Counter(result.status for result in run.results),
        "digest": digest.pack(run),
    }


def add_results(db: Connection, seq: int, entries: list[Entry]) -> None:
    if entries:
        append_rows(db, results, ("run", *Entry._fields), [(seq, *entry) for entry in entries])


def add_cases(db: Connection, device: int, seq: int) -> None:
    db.execute(_ADD_CASES, {"device": device, "run": seq})


def find_device(change: Change, run: report.Run, identity: str) -> tuple[int, bytes | None]:
    """The key and packed state of the run's device, which is added if it is new."""
    known = change.db.execute(_DEVICES, {"id": run.device.id}).all()
    fitting = [row for row in known if row.identity == identity]
    # A card that no backend reaches may report too little to be recognised. It is the one last seen.
    if found := fitting or (known if not run.results else []):
        return found[0].key, found[0].state
    row = {"id": run.device.id, "identity": identity, "revision": change.revision}
    return _new_key(change.db.execute(insert(devices), row)), None


def _new_key(inserted: CursorResult[Any]) -> int:
    assert inserted.inserted_primary_key
    return int(inserted.inserted_primary_key[0])


def save_device(change: Change, key: int, state: DeviceState | None) -> None:
    change.db.execute(
        _SAVE_DEVICE, {"device": key, "revision": change.revision, "state": state and state.pack()}
    )


def save_machine(change: Change, machine_id: str, **values: object) -> None:
    change.db.execute(_SAVE_MACHINE, {"machine": machine_id, "revision": change.revision, **values})


def _note_machine(
    change: Change, run: report.Run, received_at: datetime, known: Row[*tuple[Any, ...]]
) -> MachineRecord:
    state = MachineState.unpack(known.state) if known.state else MachineState()
    if state.withdrawn:
        state = MachineState()
    state.add_run(run, received_at)
    if known.state:
        save_machine(change, run.machine.id, state=state.pack())
    else:
        row = {"id": run.machine.id, "revision": change.revision, "state": state.pack()}
        change.db.execute(insert(machines), row)
    return state.record(run.machine.id, known.alias, known.retired_at)
