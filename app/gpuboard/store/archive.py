"""The export file: all that cannot be rebuilt, as JSON Lines that load into either kind of database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

import orjson
from isal import isal_zlib as zlib
from sqlalchemy import Column, ColumnElement, Connection, Table, Uuid, insert, select, update

from gpuagent import report
from gpuboard.errors import Problem
from gpuboard.store import Change, Store, admin, episodes, rebuild, slugs
from gpuboard.store.database import among
from gpuboard.store.differences import Differences, retired_devices
from gpuboard.store.filing import save_device, save_machine
from gpuboard.store.ingest import compress, ingest
from gpuboard.store.shared_ids import runs_under
from gpuboard.store.tables import (
    Instant,
    acknowledgements,
    devices,
    documents,
    former_slugs,
    machines,
    matches,
    prices,
    runs,
    shared_ids,
    tokens,
)

FORMAT = 2
MARK = "gpuboard_export"
# Tables that are copied row by row, each with the columns that tell whether a row is there already.
_COPIED: dict[str, tuple[Table, tuple[str, ...]]] = {
    "token": (tokens, ("secret_hash",)),
    "price": (prices, ("card",)),
    "match": (matches, ("identity",)),
    "former_slug": (former_slugs, ("former",)),
    "acknowledgement": (acknowledgements, ("kind", "subject", "at")),
    "shared_id": (shared_ids, ("kind", "id")),
}
_RUN_FACTS = ("started_at", "received_at", "retracted_at", "retracted_with_token")
_RUNS = (
    select(runs.c.seq, *runs.c[_RUN_FACTS], tokens.c.secret_hash, documents.c.body)
    .join_from(runs, documents)
    .outerjoin(tokens)
    .order_by(runs.c.seq)
    .limit(100)
)


def export_lines(store: Store) -> Iterator[bytes]:
    """Safe while the server runs. What changes after the start is left for the next export."""
    with store.database.read() as db, store.database.one_moment(db):
        for record in _records(db):
            yield orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def _records(db: Connection) -> Iterator[dict[str, object]]:
    yield {MARK: FORMAT}
    for kind, (table, _) in _COPIED.items():
        for copied in db.execute(select(*_portable(table)).order_by(*table.primary_key)).all():
            yield {kind: {str(name): value for name, value in copied._asdict().items()}}
    seq = 0
    while batch := db.execute(_RUNS.where(runs.c.seq > seq)).all():
        seq = batch[-1].seq
        for run in batch:
            facts = {name: getattr(run, name) for name in _RUN_FACTS} | {"token": run.secret_hash}
            yield {"run": facts | {"document": zlib.decompress(run.body).decode()}}
    for row in db.execute(select(*machines.c["id", "alias", "retired_at"]).order_by(machines.c.id)).all():
        if row.alias or row.retired_at:
            yield {"machine": {"id": row.id, "alias": row.alias, "retired_at": row.retired_at}}
    for record in retired_devices(db):
        yield {"device": record}
    for episode in episodes.exported(db):
        yield {"episode": episode}
    yield {"end": {}}


def _portable(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if column is not table.autoincrement_column]


class Loaded(NamedTuple):
    added: int  # Runs that were new.
    seen: int
    notes: list[str]  # Sentences on the tokens that were revoked, and on what was left different.


def load_export(change: Change, lines: Iterable[bytes]) -> Loaded:
    """Adds what is missing, and overwrites nothing but a token that the export has as revoked."""
    loader = _Loader(change)
    for number, line in enumerate(lines, 1):
        try:
            [(kind, content)] = orjson.loads(line).items()
            if kind == "end":
                return loader.finish()
            loader.load(kind, content)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Problem(422, f"Line {number} of the export is damaged. Nothing was stored.") from error
    raise Problem(422, "The export is cut short: its last line is missing. Nothing was stored.")


class _Loader:
    def __init__(self, change: Change) -> None:
        self._change, self._db = change, change.db
        self._format = FORMAT
        self._added = self._seen = 0
        self._retracted: dict[datetime, list[int]] = defaultdict(list)  # The new runs, by when that was.
        self._newly_shared: list[ColumnElement[bool]] = []
        self._revocations: list[str] = []
        self._differences = Differences()

    def load(self, kind: str, content: Any) -> None:
        if kind == MARK:
            if content not in range(1, FORMAT + 1):
                raise Problem(422, f"The export has format {content!r}. Upgrade gpuboard to load it.")
            self._format = content
        elif kind == "run":
            self._run(content)
        elif kind == "machine":
            self._machine(content)
        elif kind == "device":
            self._device(content)
        elif kind == "episode":
            episodes.load(self._change, content)
        elif kind == "acknowledgement":
            self._copy(kind, {"carried": False} | content)
        else:
            self._copy(kind, content)
        self._differences.note(kind, content)

    def finish(self) -> Loaded:
        for mixed_up in self._newly_shared:
            rebuild.refile(self._change, mixed_up)
        if self._format == 1:
            # It does not say why. Only the retraction of a token gave several runs the same time.
            together = [seq for seqs in self._retracted.values() if len(seqs) > 1 for seq in seqs]
            self._db.execute(
                update(runs).where(among(runs.c.seq, together)).values(retracted_with_token=True)
            )
        retracted = [seq for seqs in self._retracted.values() for seq in seqs]
        rows = self._db.execute(
            select(runs.c.device, runs.c.machine).where(among(runs.c.seq, retracted))
        ).all()
        rebuild.restate(self._change, {row.device for row in rows}, {row.machine for row in rows})
        notes = [*self._revocations, *self._differences.sentences(self._db)]
        slugs.follow_unlisted(self._change, has_former_slugs=self._format > 1)
        return Loaded(self._added, self._seen, notes)

    def _copy(self, kind: str, content: dict[str, Any]) -> None:
        table, identifying = _COPIED[kind]
        row = {column.name: _typed(column, content[column.name]) for column in _portable(table)}
        stored = self._db.execute(
            select(table).filter_by(**{name: row[name] for name in identifying})
        ).first()
        if stored is None and kind == "match":
            admin.file_under(self._change, row["identity"], row["card"])
        elif stored is None:
            self._db.execute(insert(table), row)
            if kind == "shared_id":
                self._newly_shared.append(runs_under(row["kind"], row["id"]))
        elif kind == "token" and row["revoked_at"] and not stored.revoked_at:
            self._db.execute(
                update(tokens).where(tokens.c.key == stored.key).values(revoked_at=row["revoked_at"])
            )
            self._revocations.append(f"The export revokes the token {stored.name!r}.")

    def _run(self, content: dict[str, Any]) -> None:
        document = content["document"].encode()
        run = report.read_run(document)
        token = self._db.scalar(select(tokens.c.key).where(tokens.c.secret_hash == content["token"]))
        received_at = datetime.fromisoformat(content["received_at"])
        started_at = _typed(runs.c.started_at, content.get("started_at")) or run.started_at
        stored = ingest(self._change, run, compress(document), token, received_at, started_at=started_at)
        self._seen += 1
        self._added += stored.new
        if stored.new and (retracted_at := _typed(runs.c.retracted_at, content["retracted_at"])):
            seq = self._db.execute(select(runs.c.seq).where(runs.c.id == run.id)).scalar_one()
            marks = {
                "retracted_at": retracted_at,
                "retracted_with_token": content.get("retracted_with_token") is True,
            }
            self._db.execute(update(runs).where(runs.c.seq == seq).values(marks))
            self._retracted[retracted_at].append(seq)
        self._differences.note_run(run.id, retracted=bool(content["retracted_at"]))

    def _machine(self, content: dict[str, Any]) -> None:
        row = self._db.execute(select(machines).where(machines.c.id == content["id"])).first()
        if row:
            retired_at = row.retired_at or _typed(machines.c.retired_at, content["retired_at"])
            save_machine(self._change, row.id, alias=row.alias or content["alias"], retired_at=retired_at)

    def _device(self, content: dict[str, Any]) -> None:
        query = select(*devices.c["key", "retired_at"]).join(runs).where(runs.c.id == UUID(content["run"]))
        if (row := self._db.execute(query).first()) and not row.retired_at:
            save_device(self._change, row.key, retired_at=datetime.fromisoformat(content["retired_at"]))


def _typed(column: Column[Any], value: Any) -> Any:
    if value is not None and isinstance(column.type, Instant):
        return datetime.fromisoformat(value)
    return UUID(value) if value is not None and isinstance(column.type, Uuid) else value
