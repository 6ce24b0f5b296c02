"""Working out again what was derived from the runs, after a retraction or a corrected match."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from gpuboard import catalog
from gpuboard.store import Change, ingest
from gpuboard.store.entries import Entry, entries_of
from gpuboard.store.matching import corrected, read_matches
from gpuboard.store.states import DeviceState, MachineState
from gpuboard.store.tables import results, runs

ENTRY_COLUMNS = [results.c[name] for name in Entry._fields]
_STANDING = runs.c.retracted_at.is_(None)


def refile(change: Change, which: ColumnElement[bool]) -> int:
    """Identify and judge the runs again from their documents."""
    db, matches = change.db, read_matches(change.db)
    rows = db.execute(
        select(runs.c.seq, runs.c.device, runs.c.machine).where(which).order_by(runs.c.seq)
    ).all()
    devices = {row.device for row in rows}
    for row in rows:
        run = ingest.parse_stored(ingest.read_body(db, row.seq))
        identity = catalog.identify(run.device)
        device, _ = ingest.find_device(change, run, identity.slug)
        devices.add(device)
        db.execute(update(runs).where(runs.c.seq == row.seq), ingest.describe(run) | {"device": device})
        db.execute(delete(results).where(results.c.run == row.seq))
        ingest.add_results(db, row.seq, entries_of(run, corrected(identity, matches)))
        ingest.add_cases(db, device, row.seq)
    restate(change, devices, {row.machine for row in rows})
    return len(rows)


def restate(change: Change, devices: Iterable[int], machines: Iterable[str]) -> None:
    for key in devices:
        ingest.save_device(change, key, _device_state(change.db, key))
    for machine_id in machines:
        ingest.save_machine(change, machine_id, state=_machine_state(change.db, machine_id).pack())


def _device_state(db: Connection, key: int) -> DeviceState | None:
    history = _history(db, (runs.c.device == key) & _STANDING)
    if not history:
        return None
    state = DeviceState()
    for row in _telling(history):
        state.add_run(ingest.parse_stored(ingest.read_body(db, row.seq)))
    state.run_count = len(history)
    started_at = {row.seq: row.started_at for row in history}
    query = select(results.c.run, *ENTRY_COLUMNS).where(
        results.c.run.in_(select(runs.c.seq).where(runs.c.device == key, _STANDING))
    )
    for seq, rows in groupby(db.execute(query, execution_options={"yield_per": 5000}), lambda row: row[0]):
        state.add_entries(started_at[seq], (Entry._make(row[1:]) for row in rows))
    return state


def _machine_state(db: Connection, machine_id: str) -> MachineState:
    standing = _history(db, (runs.c.machine == machine_id) & _STANDING)
    state = MachineState(withdrawn=not standing)
    for row in _telling(standing or _history(db, runs.c.machine == machine_id)):
        state.add_run(ingest.parse_stored(ingest.read_body(db, row.seq)), row.received_at)
    return state


def _history(db: Connection, which: ColumnElement[bool]) -> list[Row[*tuple[Any, ...]]]:
    columns = runs.c["seq", "id", "started_at", "received_at", "imported", "statuses"]
    return sorted(db.execute(select(*columns).where(which)), key=lambda row: (row.started_at, row.id))


def _telling(history: list[Row[*tuple[Any, ...]]]) -> list[Row[*tuple[Any, ...]]]:
    """The few runs whose documents decide all that a state says outside its figures."""
    return [
        history[0],
        history[-1],
        max(history, key=lambda row: row.received_at),
        *[row for row in history if row.statuses][-1:],
        *[row for row in history if not row.imported][-1:],
    ]
