"""A device has stopped giving results. Those that stopped at one upgrade, or in one machine, go together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from gpuboard import text
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import EvidenceMark, cases_measured
from gpuboard.findings.finding import Finding, FindingKind, device_fault
from gpuboard.findings.grouping import grouped
from gpuboard.findings.outages import Outage
from gpuboard.store.episodes import FaultState


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    outages = {one: one.outage for one in context.present if one.outage}
    for one in context.vanished:
        if last := max(one.last_runs.values(), key=lambda run: run.at, default=None):
            outages[one] = Outage("vanished", last_good=last, since=last.at, latest=last)

    for upgrade, members in causes.by_upgrade(outages, lambda one: outages[one].upgrades).items():
        for mode, alike in grouped(members, lambda one: outages[one].mode).items():
            group = {one: outages[one] for one in alike}
            cards = {_fault(one, outage).subject: one.device.card.slug for one, outage in group.items()}
            yield replace(_finding(kind, context, f"{mode} after {upgrade}", group), rolled_out_to=cards)

    unexplained = (one for one, outage in outages.items() if not outage.upgrades)
    by_machine = grouped(unexplained, lambda one: f"{outages[one].mode} in {one.device.machine_id}")
    for key, alike in by_machine.items():
        yield _finding(kind, context, key, {one: outages[one] for one in alike})


def _finding(kind: FindingKind, context: Context, key: str, outages: Mapping[Assessment, Outage]) -> Finding:
    members = list(outages)
    first = min(outages.values(), key=lambda outage: outage.since)
    statement = f"{context.subject(members)} {text.plural(len(members), 'has', 'have')} {_describe(first)}"
    if upgrades := causes.describe_upgrades([outage.upgrades for outage in outages.values()]):
        statement += f", when {upgrades}"
    if first.reason:
        statement += f": {text.quoted(first.reason)}"
    mark = EvidenceMark(first.since, "")
    return Finding(
        kind=kind,
        key=key,
        statement=statement,
        since=first.since,
        machines=context.machines(members),
        devices=[one.device for one in members],
        faults=tuple(_fault(one, outage) for one, outage in outages.items()),
        evidence=partial(cases_measured, context, members, mark, absent=first.mode == "vanished"),
        run=first.latest.id,
        case=next(iter(first.cases), None),
    )


def _fault(one: Assessment, outage: Outage) -> FaultState:
    good = outage.last_whole or outage.last_good
    # A case that crashes early may not know its implementation.
    cases = (f"{case.workload} {case.precision} {case.size} {case.backend}" for case in outage.cases)
    return device_fault(one, outage.mode, began=good.at if good else None, parts=cases)


def _describe(outage: Outage) -> str:
    since = f"since {text.day(outage.since)}"
    if outage.mode == "crashing":
        workloads = text.listed(text.workload(case.workload) for case in outage.cases)
        before = " that used to run" if outage.last_good else " and run none"
        return f"failed {text.counted(len(outage.cases), 'case')} of {workloads}{before}, {since}"
    if outage.mode == "skipped":
        return f"been skipped in every run for {text.duration(outage.latest.at - outage.since)}, {since}"
    if outage.mode == "vanished":
        return f"vanished: the machine still reports, but has sent no such run {since}"
    return f"been unreachable {since}"
