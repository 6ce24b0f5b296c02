"""Working out again what was derived from the runs, after a retraction, a match or a shared id."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from gpuagent import report
from gpuboard.store import Change, filing, windows
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.result_rows import read_results
from gpuboard.store.shared_ids import note_if_shared, runs_under
from gpuboard.store.tables import devices, machines, results, runs

logger = logging.getLogger(__name__)

_STANDING = runs.c.retracted_at.is_(None)


def refile(change: Change, which: ColumnElement[bool]) -> int:
    """Identify and judge the runs again from their documents."""
    db, matches = change.db, read_matches(change.db)
    query = select(*runs.c["seq", "device", "machine", "started_at", "received_at"]).where(which)
    rows = db.execute(query.order_by(runs.c.seq)).all()
    device_keys, machine_ids = {row.device for row in rows}, {row.machine for row in rows}
    known_machines = set(db.scalars(select(machines.c.id)))
    for row in _with_progress(rows, "runs judged", every=1000):
        judged = filing.JudgedRun.of(_read_run(db, row), matches)
        [device], machine_id = filing.find_devices(change, [judged]), judged.run.machine.id
        device_keys.add(device)
        machine_ids.add(machine_id)
        if machine_id not in known_machines:
            filing.save_machines(change, {machine_id: MachineState.of(judged.run, row.received_at)}, known=())
            known_machines.add(machine_id)
        db.execute(update(runs).where(runs.c.seq == row.seq), judged.columns | {"device": device})
        db.execute(delete(results).where(results.c.run == row.seq))
        filing.add_results(db, {row.seq: judged.results})
    restate(change, device_keys, machine_ids)
    return len(rows)


def _with_progress[Item](items: Sequence[Item], done: str, every: int) -> Iterator[Item]:
    for count, item in enumerate(items, 1):
        yield item
        if count % every == 0:
            logger.info("Rebuilding: %d of %d %s.", count, len(items), done)


def keep_apart(change: Change, machine_ids: Iterable[str], device_ids: Iterable[str]) -> None:
    """Separate the runs of those of these ids that prove to be shared."""
    db, suspects = change.db, set(device_ids)
    for machine_id in machine_ids:
        if note_if_shared(db, "machine", machine_id):
            cloned = runs_under("machine", machine_id)
            # The agent makes the id of a device without a UUID from its machine's.
            suspects.update(
                db.scalars(select(devices.c.id).join_from(runs, devices).where(cloned).distinct())
            )
            refile(change, cloned)
    for device_id in sorted(suspects):
        if note_if_shared(db, "device", device_id):
            refile(change, runs_under("device", device_id))


def restate(change: Change, device_keys: Iterable[int], machine_ids: Iterable[str]) -> None:
    for key in _with_progress(sorted(device_keys), "devices done", every=100):
        _restate_device(change, key)
    for machine_id in machine_ids:
        filing.save_machine(change, machine_id, state=_machine_state(change.db, machine_id).pack())


def _read_run(db: Connection, row: Row[*tuple[Any, ...]]) -> report.Run:
    return filing.as_filed(db, filing.parse_stored(filing.read_body(db, row.seq)), row.started_at)


def _restate_device(change: Change, key: int) -> None:
    db, standing = change.db, (runs.c.device == key) & _STANDING
    history, state = _history(db, standing), None
    for row in _telling(history):
        state = DeviceState.of(_read_run(db, row)).merged(state)
    if state:
        state.run_count, state.placements = len(history), filing.read_placements(db, key)
    filing.save_devices(change, {key: state})

    started_at = {row.seq: row.started_at for row in history}
    parts = (windows.windows_of(started_at[seq], of_run) for seq, of_run in read_results(db, standing))
    windows.clear(db, change.revision, key)
    windows.add(db, change.revision, {key: windows.merged(parts)})


def _machine_state(db: Connection, machine_id: str) -> MachineState:
    standing = _history(db, (runs.c.machine == machine_id) & _STANDING)
    telling = _telling(standing or _history(db, runs.c.machine == machine_id))
    state = reduce(
        MachineState.merged, (MachineState.of(_read_run(db, row), row.received_at) for row in telling)
    )
    state.withdrawn = not standing
    return state


def _history(db: Connection, which: ColumnElement[bool]) -> list[Row[*tuple[Any, ...]]]:
    columns = runs.c["seq", "id", "started_at", "received_at", "imported", "statuses"]
    return sorted(db.execute(select(*columns).where(which)), key=lambda row: (row.started_at, row.id))


def _telling(history: list[Row[*tuple[Any, ...]]]) -> list[Row[*tuple[Any, ...]]]:
    """The few runs whose documents decide all that a state says outside its figures."""
    telling = [
        *history[:1],
        *history[-1:],
        *sorted(history, key=lambda row: row.received_at)[-1:],
        *[row for row in history if row.statuses][-1:],
        *[row for row in history if not row.imported][-1:],
    ]
    return list({row.seq: row for row in telling}.values())
