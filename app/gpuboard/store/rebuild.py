"""Working out again what was derived from the runs, after a retraction, a match or a shared id."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.store import Change, filing
from gpuboard.store.card_overrides import corrected, read_matches
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.result_rows import Entry, entries_of
from gpuboard.store.shared_ids import note_if_shared, runs_under
from gpuboard.store.tables import devices, machines, results, runs

ENTRY_COLUMNS = [results.c[name] for name in Entry._fields]
_STANDING = runs.c.retracted_at.is_(None)


def refile(change: Change, which: ColumnElement[bool]) -> int:
    """Identify and judge the runs again from their documents."""
    db, matches = change.db, read_matches(change.db)
    query = select(*runs.c["seq", "device", "machine", "started_at"]).where(which).order_by(runs.c.seq)
    rows = db.execute(query).all()
    device_keys, machine_ids = {row.device for row in rows}, {row.machine for row in rows}
    known_machines = set(db.scalars(select(machines.c.id)))
    for row in rows:
        run = _read_run(db, row)
        identity = catalog.identify(run.device)
        device, _ = filing.find_device(change, run, identity.slug)
        device_keys.add(device)
        machine_ids.add(run.machine.id)
        if run.machine.id not in known_machines:
            filing.add_machine(change, run.machine.id, MachineState())
            known_machines.add(run.machine.id)
        db.execute(update(runs).where(runs.c.seq == row.seq), filing.describe(run) | {"device": device})
        db.execute(delete(results).where(results.c.run == row.seq))
        filing.add_results(db, row.seq, entries_of(run, corrected(identity, matches)))
        filing.add_cases(db, device, row.seq)
    restate(change, device_keys, machine_ids)
    return len(rows)


def keep_apart(change: Change, machine_ids: Iterable[str], device_ids: Iterable[str]) -> bool:
    """Separate the runs of those of these ids that prove to be shared, and say whether there were any."""
    db, suspects, found = change.db, set(device_ids), False
    for machine_id in machine_ids:
        if note_if_shared(db, "machine", machine_id):
            cloned, found = runs_under("machine", machine_id), True
            # The agent makes the id of a device without a UUID from its machine's.
            suspects.update(
                db.scalars(select(devices.c.id).join_from(runs, devices).where(cloned).distinct())
            )
            refile(change, cloned)
    for device_id in sorted(suspects):
        if note_if_shared(db, "device", device_id):
            refile(change, runs_under("device", device_id))
            found = True
    return found


def restate(change: Change, device_keys: Iterable[int], machine_ids: Iterable[str]) -> None:
    for key in device_keys:
        filing.save_device(change, key, _device_state(change.db, key))
    for machine_id in machine_ids:
        filing.save_machine(change, machine_id, state=_machine_state(change.db, machine_id).pack())


def _read_run(db: Connection, row: Row[*tuple[Any, ...]]) -> report.Run:
    return filing.as_filed(db, filing.parse_stored(filing.read_body(db, row.seq)), row.started_at)


def _device_state(db: Connection, key: int) -> DeviceState | None:
    history = _history(db, (runs.c.device == key) & _STANDING)
    if not history:
        return None
    state = DeviceState()
    for row in _telling(history):
        state.add_run(_read_run(db, row))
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
        state.add_run(_read_run(db, row), row.received_at)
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
