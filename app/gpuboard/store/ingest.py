"""Storing runs: whole or not at all, and once however often they are sent."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from isal import isal_zlib as zlib
from sqlalchemy import insert, select

from gpuagent import report
from gpuboard.errors import Problem
from gpuboard.store import Change, filing, rebuild, slugs, windows
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.database import AMONG, rows_among
from gpuboard.store.dating import believed_start
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.filing import JudgedRun
from gpuboard.store.reference import reference_runs
from gpuboard.store.tables import devices, documents, machines, runs

_RUNS = select(runs.c.id, runs.c.seq, runs.c.device).where(runs.c.id.in_(AMONG))
_ADD_RUNS, _ADD_DOCUMENTS = insert(runs), insert(documents)
_DEVICES = select(devices.c.key, devices.c.state).where(devices.c.key.in_(AMONG))
_MACHINES = select(machines.c.id, machines.c.state).where(machines.c.id.in_(AMONG))


@dataclass(frozen=True)
class Stored:
    device: int
    new: bool


class Arrival(NamedTuple):
    judged: JudgedRun
    body: bytes  # The compressed document.
    received_at: datetime
    token: int | None


class Suspects(NamedTuple):
    """Ids that may be shared: of machines that came with another name, and devices in another machine."""

    machines: list[str]
    devices: list[str]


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
    if known := db.execute(_RUNS, {AMONG.key: [posted.id]}).first():
        if (stored := filing.read_body(db, known.seq)) != body and filing.parse_stored(stored) != posted:
            raise Problem(409, f"Run {posted.id} is already stored with other content.", field="id")
        return Stored(known.device, new=False)
    if posted.id in reference_runs():
        raise Problem(409, f"Run {posted.id} is a reference run that ships with gpuboard.", field="id")

    run = filing.as_filed(db, posted, started_at or believed_start(posted, received_at, clock_offset))
    slugs.follow_pci_id(change, run.device)
    arrival = Arrival(JudgedRun.of(run, read_matches(db)), body, received_at, token)
    [device], suspects = add_runs(change, [arrival])
    if not (suspects.machines or suspects.devices):
        return Stored(device, new=True)
    if suspects.devices:
        slugs.join_imports(change, run.device)
    rebuild.keep_apart(change, suspects.machines, suspects.devices)
    return Stored(db.execute(_RUNS, {AMONG.key: [run.id]}).one().device, new=True)


def add_runs(change: Change, arrivals: list[Arrival]) -> tuple[list[int], Suspects]:
    """Stores new runs and gives their devices' keys. Each table is written once, however many there are."""
    db, judged = change.db, [arrival.judged for arrival in arrivals]
    keys = filing.find_devices(change, judged)
    renamed = _note_machines(change, arrivals)
    rows = [
        arrival.judged.columns | {"device": key, "token": arrival.token, "received_at": arrival.received_at}
        for key, arrival in zip(keys, arrivals, strict=True)
    ]
    db.execute(_ADD_RUNS, rows)
    seqs = {row.id: row.seq for row in rows_among(db, _RUNS, [one.run.id for one in judged])}
    # Postgres's bulk path would spell each body out in hexadecimal.
    db.execute(_ADD_DOCUMENTS, [{"run": seqs[one.judged.run.id], "body": one.body} for one in arrivals])
    filing.add_results(db, {seqs[one.run.id]: one.results for one in judged})
    return keys, Suspects(renamed, _note_devices(change, keys, judged))


def _note_devices(change: Change, keys: list[int], judged: list[JudgedRun]) -> list[str]:
    """Gives the ids of those that moved. One that is new may bear the id of a card in another machine."""
    rows = rows_among(change.db, _DEVICES, set(keys))
    states = {row.key: DeviceState.unpack(row.state) for row in rows if row.state}
    added, moved, late = defaultdict(list), [], set()
    for key, one in zip(keys, judged, strict=True):
        before = states.get(key)
        if before is None or before.placements[-1].machine_id != one.run.machine.id:
            moved.append(one.run.device.id)
        if before and one.run.started_at <= before.latest.started_at:
            late.add(key)
        states[key] = DeviceState.of(one.run).merged(before)
        added[key].append(windows.windows_of(one.run.started_at, one.results))
    for key in late:
        if len(states[key].placements) > 1:  # The run may have cut a placement in two.
            states[key].placements = filing.read_placements(change.db, key)
    filing.save_devices(change, states)
    windows.add(change.db, change.revision, {key: windows.merged(parts) for key, parts in added.items()})
    return moved


def _note_machines(change: Change, arrivals: list[Arrival]) -> list[str]:
    """Gives the ids of those that had reported another name."""
    rows = rows_among(change.db, _MACHINES, {arrival.judged.run.machine.id for arrival in arrivals})
    states = {row.id: MachineState.unpack(row.state) for row in rows}
    known, renamed = set(states), []
    for arrival in arrivals:
        run = arrival.judged.run
        before = states.get(run.machine.id)
        if before and not before.withdrawn and before.name != run.machine.name:
            renamed.append(run.machine.id)
        states[run.machine.id] = MachineState.of(run, arrival.received_at).merged(before)
    filing.save_machines(change, states, known)
    return renamed
