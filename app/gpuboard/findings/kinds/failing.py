"""A device has stopped giving results. Those that stopped at one upgrade, or in one machine, go together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from gpuboard import text
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import EvidenceMark, cases_measured
from gpuboard.findings.finding import Finding, FindingKind, device_fault
from gpuboard.findings.outages import Outage
from gpuboard.store.episodes import FaultState


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    outages = {one: one.outage for one in context.present if one.outage}
    for one in context.vanished:
        if one.latest:
            outages[one] = Outage("vanished", last_good=one.latest, since=one.latest.at, latest=one.latest)

    for upgrade, members in causes.by_upgrade(outages, lambda one: outages[one].upgrades).items():
        by_mode: dict[str, dict[Assessment, Outage]] = defaultdict(dict)
        for one in members:
            by_mode[outages[one].mode][one] = outages[one]
        for mode, group in by_mode.items():
            cards = {_fault(one, outage).subject: one.device.card.slug for one, outage in group.items()}
            yield replace(_finding(kind, context, f"{mode} after {upgrade}", group), rolled_out_to=cards)

    unexplained: dict[str, dict[Assessment, Outage]] = defaultdict(dict)
    for one, outage in outages.items():
        if not outage.upgrades:
            unexplained[f"{outage.mode} in {one.device.machine_id}"][one] = outage
    for key, group in unexplained.items():
        yield _finding(kind, context, key, group)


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
