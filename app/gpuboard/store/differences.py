"""What an admin has set otherwise in a database than in an export that was loaded into it."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, select

from gpuboard.store.tables import devices, machines, matches, prices, runs, tokens

_RUNS_NAMED = 10


def retired_devices(db: Connection) -> Iterator[dict[str, Any]]:
    """Each is named by its first run, since keys are a database's own and cards may have had one id."""
    first_run = select(runs.c.id).where(runs.c.device == devices.c.key).order_by(runs.c.seq).limit(1)
    query = select(devices.c.id, first_run.scalar_subquery().label("run"), devices.c.retired_at)
    for row in db.execute(query.where(devices.c.retired_at.is_not(None)).order_by(devices.c.key)).all():
        if row.run:
            yield {"id": row.id, "run": row.run, "retired_at": row.retired_at}


class Differences:
    """Is told each record of the export, and then holds them against the database."""

    def __init__(self) -> None:
        self._settings: dict[str, str] = {}
        self._live_tokens: set[str] = set()
        self._retracted: dict[UUID, bool] = {}

    def note(self, kind: str, record: Any) -> None:
        self._settings.update(_settings(kind, record))
        if kind == "token" and not record["revoked_at"]:
            self._live_tokens.add(record["secret_hash"])

    def note_run(self, run_id: UUID, *, retracted: bool) -> None:
        self._retracted[run_id] = retracted

    def sentences(self, db: Connection) -> Iterator[str]:
        for token in db.execute(select(tokens).where(tokens.c.revoked_at.is_not(None))).all():
            if token.secret_hash in self._live_tokens:
                yield f"The token {token.name!r} stays revoked, though it is live in the export."
        yield from self._of_settings(db)
        yield from self._of_runs(db)

    def _of_settings(self, db: Connection) -> Iterator[str]:
        stored: dict[str, str] = {}
        for kind, table in {"price": prices, "match": matches, "machine": machines}.items():
            for row in db.execute(select(table)):
                stored.update(_settings(kind, row._asdict()))
        for record in retired_devices(db):
            stored.update(_settings("device", record))
        for what in sorted({*stored, *self._settings}):
            here, there = (side.get(what, "none") for side in (stored, self._settings))
            if here != there:
                yield f"Left different: {what} is {here} here, and {there} in the export."

    def _of_runs(self, db: Connection) -> Iterator[str]:
        here = set(db.scalars(select(runs.c.id).where(runs.c.retracted_at.is_not(None))))
        for there, where in ((True, "in the export but not here"), (False, "here but not in the export")):
            ids = [str(run) for run, marked in self._retracted.items() if marked == there != (run in here)]
            if ids:
                more = f" and {len(ids) - _RUNS_NAMED:,} more" if len(ids) > _RUNS_NAMED else ""
                yield f"Left different: retracted {where}: run {', '.join(ids[:_RUNS_NAMED])}{more}."


def _settings(kind: str, record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each thing that a record sets, and its value, in words."""
    if kind == "price":
        yield f"the price of {record['card']}", f"${record['usd']:,.2f}"
    if kind == "match":
        yield f"the match of {record['identity']}", record["card"]
    if kind == "machine" and record["alias"]:
        yield f"the name given to machine {record['id']}", repr(record["alias"])
    if kind in ("machine", "device") and record["retired_at"]:
        yield f"the retirement of {kind} {record['id']}", "on record"
