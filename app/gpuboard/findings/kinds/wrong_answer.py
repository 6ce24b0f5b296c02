"""A device gave a wrong answer. Such faults come and go, so the finding outlasts good runs and a move."""

from collections.abc import Iterator
from functools import partial

from gpuboard import text
from gpuboard.findings.assessment import Assessment, WrongAnswers
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import CASES, Evidence, trace
from gpuboard.findings.finding import Finding, FindingKind, device_fault


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    for one in context.assessed:
        if not (wrong := one.wrong):
            continue
        first, *others = wrong.latest_cases
        more = f" and {text.counted(len(others), 'other case')}" if others else ""
        runs = f"in {wrong.run_count:,} runs, most recently " if wrong.run_count > 1 else ""
        at = wrong.latest.at
        # The machine that has the card now is at risk too.
        machines = list(dict.fromkeys(context.machines([one], at) + context.machines([one])))
        yield Finding(
            kind=kind,
            key=one.key,
            statement=f"{context.subject([one], at)} gave a wrong answer {runs}on {text.day(at)}, "
            f"in {text.case(first.key)}{more}: {text.quoted(first.reason)}{context.whereabouts(one, at)}",
            since=wrong.since,
            machines=machines,
            devices=[one.device],
            faults=(device_fault(one, parts=(str(run.id) for run in wrong.runs)),),
            evidence=partial(_evidence, context, one, wrong),
            run=wrong.latest.id,
            case=first.key,
            last_arrived=max(wrong.runs).seq,
        )


def _evidence(context: Context, one: Assessment, wrong: WrongAnswers) -> Evidence:
    counts = dict.fromkeys(one.cases_by_time, 0) | dict(wrong.cases_by_time)
    return Evidence("Wrong answers in each run", CASES, [trace(context, one, dict(sorted(counts.items())))])
