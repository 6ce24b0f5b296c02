"""The rows that follow from a run's document, written when it arrives and again in a rebuild."""

from collections import Counter
from datetime import datetime
from typing import Any

from isal import isal_zlib as zlib
from sqlalchemy import Connection, CursorResult, bindparam, insert, select, text, update

from gpuagent import report
from gpuboard.store import Change, run_features
from gpuboard.store.database import append_rows
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.result_rows import Entry, is_imported
from gpuboard.store.shared_ids import with_own_ids
from gpuboard.store.tables import devices, documents, machines, results

_BODY = select(documents.c.body).where(documents.c.run == bindparam("run"))
_DEVICES = select(devices).where(devices.c.id == bindparam("id")).order_by(devices.c.revision.desc())
_SAVE_DEVICE = update(devices).where(devices.c.key == bindparam("device"))
_SAVE_MACHINE = update(machines).where(machines.c.id == bindparam("machine"))
_ADD_CASES = text(
    "INSERT INTO cases SELECT :device, workload, precision, size, backend, implementation "
    "FROM results WHERE run = :run ON CONFLICT DO NOTHING"
)


def parse_stored(body: bytes) -> report.Run:
    return report.read_run(zlib.decompress(body))


def read_body(db: Connection, seq: int) -> bytes:
    body: bytes = db.execute(_BODY, {"run": seq}).scalar_one()
    return body


def as_filed(db: Connection, posted: report.Run, started_at: datetime) -> report.Run:
    """The run as figures and findings take it: at the believed time, and with ids of its own."""
    return with_own_ids(db, posted).model_copy(update={"started_at": started_at})


def describe(run: report.Run) -> dict[str, Any]:
    """The columns of `runs` that follow from the run as filed."""
    measured, wrong = run_features.counts(run)
    return {
        "id": run.id,
        "machine": run.machine.id,
        "machine_name": run.machine.name,
        "pci_address": run.device.pci_address,
        "started_at": run.started_at,
        "imported": is_imported(run),
        "measured": measured,
        "wrong": wrong,
        "driver": run.device.driver,
        "os": run.machine.os,
        "software": run.software,
        "statuses": Counter(result.status for result in run.results),
        "digest": run_features.pack(run),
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
    return new_key(change.db.execute(insert(devices), row)), None


def new_key(inserted: CursorResult[Any]) -> int:
    assert inserted.inserted_primary_key
    return int(inserted.inserted_primary_key[0])


def save_device(change: Change, key: int, state: DeviceState | None) -> None:
    change.db.execute(
        _SAVE_DEVICE, {"device": key, "revision": change.revision, "state": state and state.pack()}
    )


def save_machine(change: Change, machine_id: str, **values: object) -> None:
    change.db.execute(_SAVE_MACHINE, {"machine": machine_id, "revision": change.revision, **values})


def add_machine(change: Change, machine_id: str, state: MachineState) -> None:
    change.db.execute(
        insert(machines), {"id": machine_id, "revision": change.revision, "state": state.pack()}
    )
