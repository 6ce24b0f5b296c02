"""One series of one device over time."""

from sqlalchemy import bindparam, select

from gpuagent.definitions import ResultKey
from gpuboard.lab import HistoryPoint, Series
from gpuboard.store import Store
from gpuboard.store.tables import results, runs

_CASE = (*ResultKey.__struct_fields__, "checked")
_LATEST = (
    select(
        *runs.c["id", "started_at", "machine"],
        *results.c["verdict", "rate", "flags"],
        *runs.c["driver", "os", "software"],
        *results.c["position", "reason"],
    )
    .join_from(runs, results, results.c.run == runs.c.seq)
    .where(runs.c.device == bindparam("device"), runs.c.retracted_at.is_(None))
    .where(*(results.c[name] == bindparam(name) for name in _CASE))
    .order_by(runs.c.started_at.desc())
    .limit(bindparam("limit"))
)


def series_history(store: Store, device: int, series: Series, limit: int = 200) -> list[HistoryPoint]:
    """The latest points, oldest first, without those of retracted runs."""
    case = series.key_fields() | {"checked": series.origin != "imported"}
    with store.database.read() as db:
        rows = db.execute(_LATEST, case | {"device": device, "limit": limit}).all()
    return [
        HistoryPoint(run, at, machine, verdict, rate, flags.split(), driver, os, software, place, reason)
        for run, at, machine, verdict, rate, flags, driver, os, software, place, reason in reversed(rows)
    ]
