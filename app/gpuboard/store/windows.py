"""A row for each series of each device, so that a run reads and writes only the series that it has."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update

from gpuagent.definitions import DIAGNOSTICS
from gpuboard.figures import COUNTED, DOUBTFUL_FLAGS, Origin, Series
from gpuboard.figures.window import Attempt, BurstReading, SustainedReading, Window
from gpuboard.store.database import AMONG, append_rows, in_batches
from gpuboard.store.result_rows import StoredResult
from gpuboard.store.tables import windows

Windows = dict[Series, Window]

_pack, _unpack = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Window).decode
_OF_DEVICE = windows.c.device == bindparam("of")
_ROWS = select(windows.c.series, windows.c.packed)
_NAMED = _ROWS.where(_OF_DEVICE, windows.c.series.in_(AMONG))
_CHANGED = _ROWS.where(_OF_DEVICE, windows.c.revision > bindparam("after"))
_REMOVE = delete(windows).where(_OF_DEVICE, windows.c.series.in_(AMONG))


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
    rows = []
    for device, added in by_device.items():
        named = {_name(series): window for series, window in added.items()}
        for some in in_batches(named):
            chosen = {"of": device, AMONG.key: some}
            if stored := db.execute(_NAMED, chosen).all():
                db.execute(_REMOVE, chosen)  # Writing them anew is quicker than an update for each.
            for name, packed in stored:
                if packed:
                    named[name].merge(_unpack(packed))
        rows += [(device, name, revision, _pack(window)) for name, window in named.items()]
    append_rows(db, windows, ("device", "series", "revision", "packed"), rows)


def clear(db: Connection, revision: int, device: int) -> None:
    """The rows stay, empty, which tells each worker to drop their figures."""
    db.execute(update(windows).where(_OF_DEVICE), {"of": device, "revision": revision, "packed": None})


def changed_since(db: Connection, device: int, revision: int) -> dict[Series, Window | None]:
    rows = db.execute(_CHANGED, {"of": device, "after": revision}).all()
    return {_series(name): _unpack(packed) if packed else None for name, packed in rows}


def ever_tried(db: Connection) -> list[Series]:
    """Retracted runs count."""
    return [_series(name) for name in db.scalars(select(windows.c.series).distinct())]


def _name(series: Series) -> str:
    return msgspec.json.encode(series).decode()


@lru_cache(maxsize=4096)  # Devices share the objects.
def _series(name: str) -> Series:
    return msgspec.json.decode(name, type=Series)
