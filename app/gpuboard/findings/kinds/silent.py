"""A machine that reported on a schedule has stopped."""

from collections.abc import Iterator
from functools import partial

from gpuboard import text
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import EvidenceMark, cases_measured
from gpuboard.findings.finding import Finding, FindingKind
from gpuboard.store.episodes import FaultState


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    for machine_id, members in context.by_machine.items():
        schedule = context.schedules.get(machine_id)
        latest = max((one.latest for one in members if one.latest), key=lambda run: run.at, default=None)
        if not schedule or not latest:
            continue
        machine = context.lab.machines[machine_id]
        since = machine.last_contact
        if context.now - since <= schedule.max_silence:
            continue
        usual_gap = text.duration(schedule.usual_gap).removeprefix("1 ")
        mark = EvidenceMark(since, "last contact")
        yield Finding(
            kind=kind,
            key=machine_id,
            statement=f"{machine.name} has sent no run for {text.duration(context.now - since)}, since "
            f"{text.day(since)}, after sending one about every {usual_gap}",
            since=since,
            machines=[machine],
            devices=[],
            faults=(FaultState(machine_id, began=latest.at, through=latest.at),),
            evidence=partial(cases_measured, context, members, mark, absent=True),
            run=latest.id,
            run_label="Its last run",
        )
