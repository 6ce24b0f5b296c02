"""One function a kind of finding, from a survey of the lab to sentences with their evidence."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from gpuboard import text
from gpuboard.findings import causes, evidence
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.changepoints.events import Step
from gpuboard.findings.context import Survey
from gpuboard.findings.finding import Episode, Finding, Mark
from gpuboard.findings.outages import Outage
from gpuboard.text import counted


def wrong_answers(survey: Survey) -> Iterator[Finding]:
    """These outlast later good runs, and a move to another machine, because such faults come and go."""
    for one in survey.assessed:
        if not (wrong := one.wrong):
            continue
        first, *others = wrong.mishaps
        more = f" and {counted(len(others), 'other case')}" if others else ""
        runs = f"in {wrong.run_count:,} runs, most recently " if wrong.run_count > 1 else ""
        yield Finding(
            kind="wrong_answer",
            key=one.key,
            statement=f"{survey.subject([one])} gave a wrong answer {runs}on {text.day(wrong.latest.at)}, "
            f"in {text.case(first.series)}{more}: {text.quoted(first.reason)}",
            since=wrong.since,
            machines=survey.machines([one]),
            devices=[one.device],
            episodes=[Episode(one.subject, wrong.last_arrived.seq, wrong.last_arrived)],
            evidence=partial(evidence.wrong_cases, survey, one, wrong),
            run=wrong.latest.id,
        )


def failures(survey: Survey) -> Iterator[Finding]:
    outages = [(one, one.outage) for one in survey.present if one.outage]
    outages += [
        (one, Outage("vanished", one.latest, one.latest.at, one.latest))
        for one in survey.vanished
        if one.latest
    ]
    groups = defaultdict(list)
    for upgrade, explained in causes.by_upgrade(outages, lambda pair: pair[1].upgrades).items():
        for one, outage in explained:
            groups[f"{outage.mode} after {upgrade}"].append((one, outage))
    for one, outage in outages:
        if not outage.upgrades:
            groups[f"{outage.mode} in {one.device.machine_id}"].append((one, outage))

    return (_failure(survey, key, group) for key, group in groups.items())


def _failure(survey: Survey, key: str, group: Sequence[tuple[Assessment, Outage]]) -> Finding:
    members = [one for one, _ in group]
    first = min((outage for _, outage in group), key=lambda outage: outage.since)
    upgrades = causes.describe_upgrades([outage.upgrades for _, outage in group])
    mark = Mark(first.since, "")
    return Finding(
        kind="failing",
        key=key,
        statement=f"{survey.subject(members)} {_has(members)} {_plight(first)}"
        + (f", when {upgrades}" if upgrades else "")
        + (f": {text.quoted(first.reason)}" if first.reason else ""),
        since=first.since,
        machines=survey.machines(members),
        devices=[one.device for one in members],
        episodes=[_outage_episode(one, outage) for one, outage in group],
        evidence=partial(evidence.cases_measured, survey, members, mark, absent=first.mode == "vanished"),
        run=first.latest.id,
    )


def _outage_episode(one: Assessment, outage: Outage) -> Episode:
    """It opens at the last good run, so one that follows a recovery is new."""
    good, subject = outage.last_good, f"{outage.mode} {one.subject}"
    return (
        Episode(subject, good.seq, max(good, outage.latest)) if good else Episode(subject, 0, outage.latest)
    )


def _has(members: Sequence[Assessment]) -> str:
    return "has" if len(members) == 1 else "have"


def _plight(outage: Outage) -> str:
    since = f"since {text.day(outage.since)}"
    if outage.mode == "crashing":
        workloads = text.listed(text.workload(case.workload) for case in outage.cases)
        return f"failed {counted(len(outage.cases), 'case')} of {workloads} that used to run, {since}"
    if outage.mode == "skipped":
        return f"been skipped in every run for {text.duration(outage.latest.at - outage.since)}, {since}"
    if outage.mode == "vanished":
        return f"vanished: the machine still reports, but has sent no such run {since}"
    return f"been unreachable {since}"


def slow_twins(survey: Survey) -> Iterator[Finding]:
    for comparison in survey.comparisons.values():
        for place, lag in comparison.lags.items():
            one, speed = comparison.members[place], comparison.speeds[place]
            others = {0: "the reference run", 1: "its twin"}.get(lag.twins, f"its {lag.twins:,} twins")
            yield Finding(
                kind="slow_twin",
                key=one.key,
                statement=f"{survey.subject([one])} is {text.speed(lag.effect.log_ratio)} than {others}"
                + text.on(lag.effect.names),
                since=speed.since,
                machines=survey.machines([one]),
                devices=[one.device],
                episodes=[Episode(one.subject, 0, speed.latest)],
                evidence=partial(evidence.among_twins, survey, comparison, place),
                run=speed.latest.id,
                effect=math.expm1(lag.effect.log_ratio),
                cause=lag.cause,
                example=lag.effect.example,
            )


def changes(survey: Survey) -> Iterator[Finding]:
    repaired = frozenset[Assessment]().union(*(one.repaired for one in survey.comparisons.values()))
    steps = [
        (one, step)
        for one in survey.present
        if one.speed
        for step in one.speed.steps
        if step.effect.log_ratio < 0 or one not in repaired
    ]
    for upgrade, group in causes.by_upgrade(steps, lambda pair: pair[1].upgrades).items():
        # Whoever has accepted an upgrade's cost on a card need not hear of it again as it is rolled out.
        runs = {one.device.card.slug: step.after for one, step in group}
        episodes = [Episode(f"{upgrade} {card}", 0, run) for card, run in runs.items()]
        yield _change(survey, upgrade, group, episodes)

    unexplained = defaultdict(list)
    for one, step in steps:
        if not step.upgrades:
            unexplained[f"{_direction(step)} in {one.device.machine_id}"].append((one, step))
    for key, group in unexplained.items():
        yield _change(survey, key, group, [_step_episode(one, step) for one, step in group])


def _step_episode(one: Assessment, step: Step) -> Episode:
    first_to_arrive, second = sorted((step.before, step.after))
    return Episode(f"{_direction(step)} {one.subject}", first_to_arrive.seq, second)


def _direction(step: Step) -> str:
    return "faster" if step.effect.log_ratio > 0 else "slower"


def _change(
    survey: Survey, key: str, group: Sequence[tuple[Assessment, Step]], episodes: Sequence[Episode]
) -> Finding:
    members = list(dict.fromkeys(one for one, _ in group))
    steps = [step for _, step in group]
    ways = ([pair for pair in group if _direction(pair[1]) == way] for way in ("slower", "faster"))
    effects = dict(_typical_effect(steps_that_way) for steps_that_way in ways if steps_that_way)
    since, until = min(step.after.at for step in steps), max(step.after.at for step in steps)
    first, last = text.day(since), text.day(until)
    if upgrades := causes.describe_upgrades([step.upgrades for step in steps]):
        when = f"since {upgrades}, " + (f"on {first}" if first == last else f"between {first} and {last}")
    else:
        when = f"since {first}, with no change of version"
    cause, count = Counter(step.cause for step in steps).most_common(1)[0]
    return Finding(
        kind="change",
        key=key,
        statement=f"{survey.subject(members)} {_has(members)} been {', and '.join(effects)} {when}",
        since=since,
        machines=survey.machines(members),
        devices=[one.device for one in members],
        episodes=episodes,
        evidence=partial(evidence.around_steps, survey, group),
        run=steps[0].after.id,
        effect=math.expm1(min(effects.values())),
        cause=cause if 2 * count > len(steps) else None,
        example=min(steps, key=lambda step: step.effect.log_ratio).effect.example,
    )


def _typical_effect(group: Sequence[tuple[Assessment, Step]]) -> tuple[str, float]:
    """The median over devices, on the cases that most steps name. One device's steps add up."""
    names, count = Counter(step.effect.names for _, step in group).most_common(1)[0]
    totals: dict[Assessment, float] = defaultdict(float)
    for one, step in group:
        if step.effect.names == names:
            totals[one] += step.effect.log_ratio
    log_ratio = statistics.median(totals.values())
    where = text.on(names)
    if where and count < len(group):
        where = f" (most often{where})"
    return text.speed(log_ratio) + where, log_ratio


def silences(survey: Survey) -> Iterator[Finding]:
    for machine_id, members in survey.by_machine.items():
        regular = [(one.latest, one.schedule) for one in members if one.latest and one.schedule]
        if not regular:
            continue
        latest, schedule = max(regular, key=lambda pair: pair[0].at)
        machine = survey.lab.machines[machine_id]
        since = machine.last_contact
        if survey.now - since <= schedule.patience:
            continue
        usual_gap = text.duration(schedule.usual_gap).removeprefix("1 ")
        mark = Mark(since, "last contact")
        yield Finding(
            kind="silent",
            key=machine_id,
            statement=f"{machine.name} has sent no run for {text.duration(survey.now - since)}, since "
            f"{text.day(since)}, after sending one about every {usual_gap}",
            since=since,
            machines=[machine],
            devices=[],
            episodes=[Episode(machine_id, latest.seq, latest)],
            evidence=partial(evidence.cases_measured, survey, members, mark, absent=True),
            run=latest.id,
        )


DETECTORS: tuple[Callable[[Survey], Iterable[Finding]], ...] = (
    wrong_answers,
    failures,
    slow_twins,
    changes,
    silences,
)


def detect(survey: Survey) -> list[Finding]:
    """Gravest kind first, and within a kind the worst effect, then the newest."""
    return [
        finding
        for detector in DETECTORS
        for finding in sorted(detector(survey), key=lambda f: (f.effect or 0, -f.since.timestamp(), f.key))
    ]
