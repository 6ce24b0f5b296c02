"""A row for each series of each device, so that a run reads and writes only the series that it has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import batched

import msgspec
from sqlalchemy import Connection, any_, bindparam, delete, select, update

from gpuagent.definitions import DIAGNOSTICS
from gpuboard.figures import COUNTED, DOUBTFUL_FLAGS, Origin, Series
from gpuboard.figures.window import Attempt, BurstReading, SustainedReading, Window
from gpuboard.store.database import append_rows
from gpuboard.store.result_rows import StoredResult
from gpuboard.store.tables import windows

Windows = dict[Series, Window]

_pack, _unpack = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Window).decode
_OF_DEVICES = windows.c.device.in_(bindparam("devices", expanding=True))
_OF_NAMES = windows.c.series.in_(bindparam("names", expanding=True))
_NAMED = select(windows).where(_OF_DEVICES, _OF_NAMES)
_CHANGED = select(windows).where(_OF_DEVICES, windows.c.revision > bindparam("after"))
_REMOVE = delete(windows).where(_OF_DEVICES, _OF_NAMES)
# Both in one statement, with arrays that let Postgres prepare it.
_TAKE = (
    delete(windows)
    .where(windows.c.device == any_(bindparam("devices")), windows.c.series == any_(bindparam("names")))
    .returning(windows)
)
# Agents wait while an import of a thousand devices is written and read, so neither takes a query for each.
_ADDED_AT_ONCE = 200
_DEVICES_AT_ONCE = 25


def windows_of(started_at: datetime, results: Iterable[StoredResult], origin: Origin = "measured") -> Windows:
    """Those of one run alone. `origin` is that of its checked results."""
    at = started_at.astimezone(UTC)
    return {
        Series.of(result, origin if result.checked else "imported"): _window(at, result)
        for result in results
        if result.workload not in DIAGNOSTICS
    }


def _window(at: datetime, result: StoredResult) -> Window:
    window = Window(Attempt(at, result.verdict, result.reason or ""))
    if result.rate and result.unit and result.verdict in COUNTED:
        doubts = tuple(sorted(DOUBTFUL_FLAGS.intersection(result.flags.split())))
        end_to_end_rate, watts = result.end_to_end_rate or 0, result.watts or 0
        window.add(BurstReading(at, result.rate, end_to_end_rate, watts, result.unit, doubts))
        if result.sustained_rate:
            watts = result.sustained_watts or 0
            window.sustained.append(SustainedReading(at, result.sustained_rate, watts, result.rate))
    elif result.verdict in ("failed", "wrong"):
        window.failures.append(at)
    return window


def merged(parts: Iterable[Windows]) -> Windows:
    whole: Windows = {}
    for part in parts:
        for series, window in part.items():
            whole.setdefault(series, Window(window.latest)).merge(window)
    return whole


def add(db: Connection, revision: int, by_device: Mapping[int, Windows]) -> None:
    """Merges them into the stored ones."""
    added = {(device, _name(series)): one for device, own in by_device.items() for series, one in own.items()}
    rows = []
    for some in batched(added, _ADDED_AT_ONCE, strict=False):
        chosen = {"devices": list({device for device, _ in some}), "names": list({name for _, name in some})}
        # Writing them anew is quicker than an update for each.
        if db.dialect.name == "postgresql":
            stored = db.execute(_TAKE, chosen).all()
        elif stored := db.execute(_NAMED, chosen).all():
            db.execute(_REMOVE, chosen)
        for row in stored:
            if (window := added.get((row.device, row.series))) is None:  # Another device brought the name.
                rows.append(tuple(row))
            elif row.packed:
                window.merge(_unpack(row.packed))
    rows += [(*key, revision, _pack(window)) for key, window in added.items()]
    append_rows(db, windows, windows.c.keys(), rows)


def clear(db: Connection, revision: int, device: int) -> None:
    """The rows stay, empty, which tells each worker to drop their figures."""
    db.execute(update(windows).filter_by(device=device).values(revision=revision, packed=None))


def changed_since(
    db: Connection, devices: Iterable[int], revision: int
) -> Iterator[dict[Series, Window | None]]:
    """For each of the devices in turn."""
    for some in batched(devices, _DEVICES_AT_ONCE, strict=False):
        by_device = defaultdict(list)
        for device, name, _, packed in db.execute(_CHANGED, {"devices": some, "after": revision}).all():
            by_device[device].append((name, packed))
        for device in some:
            yield {_series(name): _unpack(packed) if packed else None for name, packed in by_device[device]}


def ever_tried(db: Connection) -> list[Series]:
    """Retracted runs count."""
    return [_series(name) for name in db.scalars(select(windows.c.series).distinct())]


def _name(series: Series) -> str:
    return msgspec.json.encode(series).decode()


@lru_cache(maxsize=4096)  # Devices share the objects.
def _series(name: str) -> Series:
    return msgspec.json.decode(name, type=Series)
