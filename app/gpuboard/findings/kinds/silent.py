"""A machine that reported on a schedule has stopped."""

from collections.abc import Iterator
from functools import partial

from gpuboard import text
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import EvidenceMark, cases_measured
from gpuboard.findings.finding import Finding, FindingKind
from gpuboard.placements import installed
from gpuboard.store.episodes import FaultState


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    for machine in context.lab.fleet:
        schedule, since = context.schedules.get(machine.id), machine.last_contact
        reporters = context.reporters.get(machine.id)
        if not schedule or not reporters or context.now - since <= schedule.max_silence:
            continue
        last = max(reporters, key=lambda one: one.last_runs[machine.id].at)
        latest, held = last.last_runs[machine.id], installed(context.lab, machine.id)
        members = [one for one in reporters if one is last or one.device in held]
        usual_gap = text.duration(schedule.usual_gap).removeprefix("1 ")
        mark = EvidenceMark(since, "last contact")
        yield Finding(
            kind=kind,
            key=machine.id,
            statement=f"{machine.name} has sent no run for {text.duration(context.now - since)}, since "
            f"{text.day(since)}, after sending one about every {usual_gap}",
            since=since,
            machines=[machine],
            devices=[],
            faults=(FaultState(machine.id, began=latest.at, through=latest.at),),
            evidence=partial(cases_measured, context, members, mark, absent=True),
            run=latest.id,
            run_label="Its last run",
        )
