"""How findings open, worsen and clear their episodes, and what an admin's actions do to them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from gpuboard.findings.finding import Finding
from gpuboard.store.episodes import Action, Episode, Event, FaultState
from gpuboard.store.notices import OLD_RUN, Hold, Notice

# A slowdown has worsened once it has grown by both of these, which noise alone does not do.
_WORSE_BY = 0.04
_WORSE_BY_SHARE = 0.15
# A finding that clears so soon after it returned is wavering at its threshold.
_SWING = timedelta(days=14)


@dataclass
class Update:
    """The episode of each finding at one moment, and what must be stored for that."""

    episodes: dict[Finding, Episode] = field(default_factory=dict)
    ended: list[Episode] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


def follow(
    findings: Sequence[Finding], live: Mapping[str, Episode], cleared: Mapping[str, Episode], now: datetime
) -> Update:
    """`live` and `cleared` have the latest episodes, by the id of their finding."""
    update, ids = Update(), {finding.id for finding in findings}
    unclaimed = {episode.id: episode for episode in live.values()}
    # A finding's id changes with the catalogue's name for its card, or with the upgrade that it blames.
    orphans = {
        (episode.kind, fault.subject): episode
        for episode in live.values()
        if episode.finding not in ids
        for fault in episode.faults
    }
    for finding in findings:
        heirs = (orphans.get((finding.kind.name, fault.subject)) for fault in finding.faults)
        candidates = [one for one in (live.get(finding.id), *heirs) if one and one.id in unclaimed]
        if earlier := next((one for one in candidates if _lasting(one, finding)), None):
            del unclaimed[earlier.id]
            episode, action = _continued(earlier, finding, now)
        elif (earlier := cleared.get(finding.id)) and _lasting(earlier, finding):
            episode, action = _returned(earlier, finding, now)
        else:
            episode, action = _opened(finding, now), "opened"
        update.episodes[finding] = episode
        if action:
            update.notices.append(notice(episode, action, now))

    for episode in unclaimed.values():
        update.ended.append(_cleared(episode, now))
        returns = (event.at for event in episode.events if event.action == "returned")
        wavers = episode.finding not in ids and any(now - at < _SWING for at in returns)
        update.notices.insert(0, notice(episode, "cleared", now, "wavering" if wavers else None))
    return update


def notice(episode: Episode, action: Action, now: datetime, held: Hold | None = None) -> Notice:
    return Notice(now, action, episode.finding, episode.kind, episode.summary, held)


def held_for_load(update: Update, loading: Set[str], now: datetime) -> list[Notice]:
    """Its notices, of which those on the past of a machine that is `loading` wait until the load ends."""
    past = {
        episode.finding
        for episode in (*update.episodes.values(), *update.ended)
        if now - episode.since > OLD_RUN and not loading.isdisjoint(episode.machines)
    }
    return [replace(one, held=one.held or "load") if one.finding in past else one for one in update.notices]


def acknowledged(episode: Episode, finding: Finding, remark: Event) -> Episode:
    """It covers the faults as they are. A second acknowledgement only adds its note."""
    if episode.acknowledged:
        return noted(episode, remark)
    return replace(episode, events=(*episode.events, remark), acknowledged=remark, faults=finding.faults)


def reopened(episode: Episode, remark: Event) -> Episode:
    return replace(episode, events=(*episode.events, remark), acknowledged=None)


def noted(episode: Episode, remark: Event) -> Episode:
    if not remark.text:
        return episode
    return replace(episode, events=(*episode.events, replace(remark, action="noted")))


def _lasting(episode: Episode, finding: Finding) -> dict[str, FaultState]:
    """The faults that have lasted. The runs tell, even if nobody looked while the device was sound."""
    known = {fault.subject: fault for fault in episode.faults}
    return {
        fault.subject: before
        for fault in finding.faults
        if (before := known.get(fault.subject)) and fault.began <= before.through
    }


def _opened(finding: Finding, now: datetime) -> Episode:
    return Episode(
        id=uuid4(),
        finding=finding.id,
        kind=finding.kind.name,
        summary=finding.summary,
        since=finding.since,
        machines=dict.fromkeys(machine.id for machine in finding.machines),
        faults=finding.faults,
        seen=_digest(finding),
        events=(Event(now, "opened", text=finding.summary),),
    )


def _continued(episode: Episode, finding: Finding, now: datetime) -> tuple[Episode, Action | None]:
    lasting = _lasting(episode, finding)
    has_spread = len(lasting) < len(finding.faults)
    # A cost that was accepted stays so as its upgrade is rolled out. One more dead card is never accepted.
    needs_a_look = has_spread and finding.kind.is_grave
    is_worse = any(_news(episode, finding, lasting)) or bool(needs_a_look and episode.acknowledged)
    machines = _all_left(episode, now) | dict.fromkeys(machine.id for machine in finding.machines)
    if not (is_worse or has_spread or machines != episode.machines or episode.finding != finding.id):
        return episode, None

    faults = {fault.subject: fault for fault in episode.faults}
    for fault in finding.faults:
        if not (before := lasting.get(fault.subject)):
            faults[fault.subject] = fault
        elif is_worse:
            parts = tuple(sorted({*before.parts, *fault.parts}))
            faults[fault.subject] = replace(fault, size=max(before.size, fault.size), parts=parts)
    episode = replace(
        episode,
        finding=finding.id,
        summary=finding.summary,
        machines=machines,
        faults=tuple(faults.values()),
        seen=_digest(finding) if is_worse or needs_a_look else episode.seen,
    )
    if not is_worse:
        return episode, None
    # Of several in a row the last says it all, and a card may give a wrong answer every hour.
    events = episode.events[:-1] if episode.events[-1].action == "worsened" else episode.events
    events += (Event(now, "worsened", text=finding.summary),)
    return replace(episode, events=events, acknowledged=None), "worsened"


def _news(episode: Episode, finding: Finding, lasting: Mapping[str, FaultState]) -> Iterator[bool]:
    """For each fault, whether it goes beyond what is known of its device, or in a roll-out, of its card."""
    known, cards = {fault.subject for fault in episode.faults}, finding.rolled_out_to
    sizes: dict[str, float] = {}
    parts: dict[str, set[int]] = {}
    for subject in cards.keys() & lasting.keys():
        sizes[cards[subject]] = max(sizes.get(cards[subject], 0), lasting[subject].size)
        parts.setdefault(cards[subject], set()).update(lasting[subject].parts)
    for fault in finding.faults:
        if before := lasting.get(fault.subject):
            yield _exceeds(fault, before.size, set(before.parts))
        elif fault.subject not in known and (card := cards.get(fault.subject, "")) in sizes:
            yield _exceeds(fault, sizes[card], parts[card])
        else:
            yield True


def _exceeds(fault: FaultState, size: float, parts: set[int]) -> bool:
    return fault.size > size + max(_WORSE_BY, _WORSE_BY_SHARE * size) or not parts.issuperset(fault.parts)


def _returned(episode: Episode, finding: Finding, now: datetime) -> tuple[Episode, Action | None]:
    """The device was never sound in between: say, a run was retracted and restored."""
    is_one_more_swing = [event.action for event in episode.events[-2:]] == ["returned", "cleared"]
    events = (*(episode.events[:-2] if is_one_more_swing else episode.events), Event(now, "returned"))
    episode, action = _continued(replace(episode, events=events, cleared_at=None), finding, now)
    return episode, action or "returned"


def _cleared(episode: Episode, now: datetime) -> Episode:
    events = (*episode.events, Event(now, "cleared"))
    return replace(episode, machines=_all_left(episode, now), events=events, cleared_at=now)


def _all_left(episode: Episode, now: datetime) -> dict[str, datetime | None]:
    return {machine: left or now for machine, left in episode.machines.items()}


def _digest(finding: Finding) -> str:
    return hashlib.sha256(msgspec.json.encode(finding.faults)).hexdigest()[:12]
