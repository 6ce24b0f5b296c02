"""Importing a file of timings. Others wait while a transaction is open, so all else is done before it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID, uuid4

from gpuagent import report
from gpuboard.errors import Problem
from gpuboard.importers.formats import read_timings
from gpuboard.importers.grouping import ImportedCase, draft_runs
from gpuboard.importers.planning import PlannedRun, plan, refuse_corrections
from gpuboard.importers.receipt import ImportedResult, ImportReceipt, receipt_item
from gpuboard.store import Store
from gpuboard.store.admin import set_retracted
from gpuboard.store.card_overrides import read_matches
from gpuboard.store.dating import believed_start
from gpuboard.store.filing import JudgedRun
from gpuboard.store.imports import StoredTiming, stored_run, stored_timings
from gpuboard.store.ingest import Arrival, add_runs, compress
from gpuboard.store.runs import with_ids

_ATTEMPTS = 3


@dataclass
class _Writes:
    runs: list[report.Run] = field(default_factory=list)
    # A stored run never changes. One that is corrected is retracted, and a corrected copy takes its place.
    copy_ids: dict[UUID, UUID] = field(default_factory=dict)
    items: list[ImportedResult] = field(default_factory=list)


def import_timings(
    store: Store, content: bytes, *, dry_run: bool = False, replace: bool = False, token: int | None = None
) -> ImportReceipt:
    contents, lab = read_timings(content), store.lab()
    drafts = draft_runs(contents.timings, lab)
    device_ids = {draft.device.id for draft in drafts}
    for _ in range(_ATTEMPTS):
        with store.database.read() as db:
            stored = stored_timings(db, device_ids)
        planned = plan(drafts, stored)
        if not replace:
            refuse_corrections(planned)
        writes = _prepare(store, planned, dry_run)
        if dry_run or not writes.runs or _commit(store, writes, token, device_ids, stored):
            break
    else:
        raise Problem(503, "Other imports of the same cards keep arriving. Try again shortly.")
    added = sum(item.new for item in writes.items)
    return ImportReceipt(
        dry_run=dry_run,
        added=added,
        already_stored=len(writes.items) - added,
        runs=[] if dry_run else [run.id for run in writes.runs],
        retracted_runs=list(writes.copy_ids),
        unknown_cards=sorted({draft.card.slug for draft in drafts if not draft.card.listed} - {*lab.cards}),
        chosen_versions=sorted({draft.version_note for draft in drafts if draft.version_note}),
        ignored_columns=list(dict.fromkeys(contents.ignored_columns)),
        skipped=contents.skipped,
        items=sorted(writes.items, key=lambda item: (item.sheet or "", item.line)),
    )


def _prepare(store: Store, planned: list[PlannedRun], dry_run: bool) -> _Writes:
    writes = _corrected_copies(store, planned)
    for run in planned:
        draft, new_id = run.draft, uuid4()
        if results := [each.draft.result for each in run.results if each.new and not each.corrects]:
            writes.runs.append(draft.run(new_id, results))
        for each in run.results:
            holder = each.corrects.run if each.corrects else each.stored_in or new_id
            run_id = each.stored_in if dry_run else writes.copy_ids.get(holder, holder)
            writes.items.append(receipt_item(draft, each, run_id))
    return writes


def _corrected_copies(store: Store, planned: list[PlannedRun]) -> _Writes:
    corrections: dict[UUID, dict[ImportedCase, report.Result]] = defaultdict(dict)
    for run in planned:
        for each in run.results:
            if each.corrects:
                corrections[each.corrects.run][ImportedCase.of(each.corrects)] = each.draft.result
    writes = _Writes(copy_ids={run_id: uuid4() for run_id in corrections})
    with store.database.read() as db:
        for run_id, corrected in corrections.items():
            old = stored_run(db, run_id)
            results = [corrected.get(ImportedCase.of(result), result) for result in old.results]
            writes.runs.append(old.model_copy(update={"id": writes.copy_ids[run_id], "results": results}))
    return writes


def _commit(
    store: Store, writes: _Writes, token: int | None, device_ids: set[str], planned_on: list[StoredTiming]
) -> bool:
    """False, with nothing stored, if another import or a match has made the plan stale."""
    matches, now, arrivals = store.lab().matches, datetime.now(UTC), []
    for run in writes.runs:
        dated = run.model_copy(update={"started_at": believed_start(run, now, clock_offset=None)})
        arrivals.append(Arrival(JudgedRun.of(dated, matches), compress(run.to_json().encode()), now, token))
    with store.change() as change:
        if stored_timings(change.db, device_ids) != planned_on or read_matches(change.db) != matches:
            return False
        if writes.copy_ids:
            set_retracted(change, with_ids(writes.copy_ids), True)
        add_runs(change, arrivals)  # Their ids are made from names, so none can prove to be shared.
    return True
