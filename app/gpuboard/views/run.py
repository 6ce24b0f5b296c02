"""What one run comes to, in a sentence."""

from collections import Counter
from collections.abc import Sequence

from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.figures import COUNTED
from gpuboard.lab import RunRecord, Verdict
from gpuboard.tasks import Task, in_order
from gpuboard.text import listing
from gpuboard.views.standing import FAULTS
from gpuboard.views.verification import VERIFIED

_TROUBLE: dict[Verdict, str] = {
    **FAULTS,
    "contended": "shared the device with another process",
    "skipped": "skipped",
}


def featured_result(record: RunRecord) -> int | None:
    """The index of the result that a reader has most likely come for: a fault, else the best rate."""
    fault = _fault(record, range(len(record.verdicts)))
    return _best_result(record) if fault is None else fault


def telling_result(record: RunRecord, indices: Sequence[int]) -> int:
    """Of one task's results, a fault, or else the fastest of those that count."""
    if (fault := _fault(record, indices)) is not None:
        return fault
    return max(indices, key=lambda i: (record.verdicts[i] in COUNTED, record.run.results[i].rate or 0))


def _fault(record: RunRecord, indices: Sequence[int]) -> int | None:
    return next(
        (i for verdict in ("wrong", "failed") for i in indices if record.verdicts[i] == verdict), None
    )


def _best_result(record: RunRecord) -> int | None:
    """The index of the first workload's fastest result, among those that count if any do."""
    results = record.run.results
    timed = [index for index, result in enumerate(results) if result.seconds]
    timed = [index for index in timed if record.verdicts[index] in COUNTED] or timed
    if not timed:
        return None
    first = in_order(Task.of(results[index]) for index in timed)[0]
    return max((i for i in timed if Task.of(results[i]) == first), key=lambda i: results[i].rate or 0)


def corrections(record: RunRecord) -> list[str]:
    """Where the run is not filed as its document says."""
    run, filed, notes = record.run, record.summary, []
    if filed.started_at != run.started_at:
        claimed = run.started_at.isoformat(" ", "minutes")
        basis = "its arrival" if filed.started_at == filed.received_at else "the server’s clock"
        notes.append(f"The machine’s clock was wrong: it said {claimed}. The run is dated by {basis}.")
    if filed.machine_id != run.machine.id:
        notes.append(f"Several machines report the id “{run.machine.id}”, so they are told apart by name.")
    if record.device_id != run.device.id:
        notes.append(f"Several machines report a device “{run.device.id}”, so each counts as its own device.")
    return notes


def summarise_run(record: RunRecord, card_name: str) -> str:
    run = record.run
    if record.summary.retracted:
        return f"This run of the {card_name} was retracted, and counts in no figure."
    if not run.results:
        return f"The {card_name} could not be reached: {(run.device.unreachable or '').rstrip('.')}."
    if run.verification:
        return f"The {card_name} {VERIFIED[run.verification.verdict]}."
    counts = Counter(record.verdicts)
    if counts["diagnostic"] and counts.keys() <= {"diagnostic", "skipped"}:
        skipped = f"; {counts['skipped']} skipped" if counts["skipped"] else ""
        checks = text.counted(counts["diagnostic"], "check")
        return f"The {card_name} showed no corruption in {checks}{skipped}."
    good = counts["clean"] + counts["flagged"] + counts["diagnostic"]
    total = text.counted(len(run.results), "case")
    claim = f"The {card_name} completed {total if good == len(run.results) else f'{good} of {total}'}"
    index = _best_result(record)
    if index is not None and record.verdicts[index] in COUNTED:
        best = run.results[index]
        claim += f", reaching {format_rate(best.rate or 0, best.unit or '')} at {Task.of(best).title}"
    trouble = [f"{counts[verdict]} {words}" for verdict, words in _TROUBLE.items() if counts[verdict]]
    return f"{claim}; {listing(trouble)}." if trouble else f"{claim}."
