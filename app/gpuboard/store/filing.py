"""The rows that follow from a run's document, written when it arrives and again in a rebuild."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from isal import isal_zlib as zlib
from msgspec.structs import astuple
from sqlalchemy import Connection, bindparam, select, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.lab import Placement
from gpuboard.store import Change, run_features, verifications
from gpuboard.store.card_overrides import corrected
from gpuboard.store.database import AMONG, append_rows, rows_among
from gpuboard.store.device_cache import DeviceState, MachineState, joined
from gpuboard.store.result_rows import StoredResult, is_imported, judged_results
from gpuboard.store.shared_ids import with_own_ids
from gpuboard.store.tables import devices, documents, machines, results, runs

_BODY = select(documents.c.body).where(documents.c.run == bindparam("run"))
_DEVICES = (
    select(devices.c.key, devices.c.id, devices.c.identity)
    .where(devices.c.id.in_(AMONG))
    .order_by(devices.c.revision)
)
_SAVE_DEVICE = update(devices).where(devices.c.key == bindparam("device"))
_SAVE_MACHINE = update(machines).where(machines.c.id == bindparam("machine"))


@dataclass(frozen=True)
class JudgedRun:
    """All that follows from a run alone, which can be worked out before others have to wait."""

    run: report.Run  # As filed.
    identity: str
    results: list[StoredResult]
    columns: dict[str, Any]  # Of `runs`.

    @classmethod
    def of(cls, run: report.Run, matches: Mapping[str, str]) -> Self:
        identity = catalog.identify(run.device)
        return cls(run, identity.slug, judged_results(run, corrected(identity, matches)), _columns(run))


def parse_stored(body: bytes) -> report.Run:
    return report.read_run(zlib.decompress(body))


def read_body(db: Connection, seq: int) -> bytes:
    body: bytes = db.execute(_BODY, {"run": seq}).scalar_one()
    return body


def as_filed(db: Connection, posted: report.Run, started_at: datetime) -> report.Run:
    """The run as figures and findings take it: at the believed time, and with ids of its own."""
    return with_own_ids(db, posted).model_copy(update={"started_at": started_at})


def _columns(run: report.Run) -> dict[str, Any]:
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
        "labels": run.machine.labels,
        "statuses": Counter(result.status for result in run.results),
        "digest": run_features.pack(run),
        **verifications.columns(run),
    }


def add_results(db: Connection, by_run: Mapping[int, Iterable[StoredResult]]) -> None:
    rows = [(seq, *astuple(result)) for seq, of_run in by_run.items() for result in of_run]
    append_rows(db, results, ("run", *StoredResult.__struct_fields__), rows)


def find_devices(change: Change, judged: list[JudgedRun]) -> list[int]:
    """The key of each run's device, which is added if it is new."""
    known: dict[str, dict[str, int]] = defaultdict(dict)  # By id and identity, the one last seen last.
    for row in rows_among(change.db, _DEVICES, {one.run.device.id for one in judged}):
        known[row.id][row.identity] = row.key

    def key_of(one: JudgedRun) -> int | None:
        device, keys = one.run.device, known[one.run.device.id]
        # A card that no backend reaches, or a name in a sheet, may tell too little. It is the one last seen.
        tells_little = not one.results or (is_imported(one.run) and device.sm_count is None)
        fitting = (keys[slug] for slug in reversed(keys) if tells_little or catalog.could_be(device, slug))
        return keys.get(one.identity) or next(fitting, None)

    if new := dict.fromkeys((one.run.device.id, one.identity) for one in judged if key_of(one) is None):
        rows = [(device_id, identity, change.revision) for device_id, identity in new]
        append_rows(change.db, devices, ("id", "identity", "revision"), rows)
        return find_devices(change, judged)
    return [key for one in judged if (key := key_of(one))]


def read_placements(db: Connection, device: int) -> tuple[Placement, ...]:
    query = select(*runs.c["machine", "pci_address", "started_at"]).filter_by(
        device=device, retracted_at=None
    )
    rows = db.execute(query.order_by(runs.c.started_at, runs.c.id))
    return joined(Placement(row.machine, row.pci_address, row.started_at, row.started_at) for row in rows)


def save_device(change: Change, key: int, **values: object) -> None:
    change.db.execute(_SAVE_DEVICE, {"device": key, "revision": change.revision, **values})


def save_devices(change: Change, states: Mapping[int, DeviceState | None]) -> None:
    rows = [
        {"device": key, "revision": change.revision, "state": state and state.pack()}
        for key, state in states.items()
    ]
    change.db.execute(_SAVE_DEVICE, rows)


def save_machine(change: Change, machine_id: str, **values: object) -> None:
    change.db.execute(_SAVE_MACHINE, {"machine": machine_id, "revision": change.revision, **values})


def save_machines(change: Change, states: Mapping[str, MachineState], known: Container[str]) -> None:
    """Those that are not `known` are added."""
    changed, new = [], []
    for machine_id, state in states.items():
        if machine_id in known:
            changed.append({"machine": machine_id, "revision": change.revision, "state": state.pack()})
        else:
            new.append((machine_id, change.revision, state.pack()))
    if changed:
        change.db.execute(_SAVE_MACHINE, changed)
    append_rows(change.db, machines, ("id", "revision", "state"), new)
