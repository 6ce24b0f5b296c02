"""Carries the acknowledgements of 0.1.0 into episodes. Each still covers what it covered then."""

from collections.abc import Sequence
from datetime import datetime
from uuid import uuid4

from msgspec.structs import replace

from gpuboard.findings import episodes
from gpuboard.findings.context import Context
from gpuboard.findings.episodes import Update
from gpuboard.findings.finding import Finding
from gpuboard.findings.grouping import grouped
from gpuboard.findings.kinds import KINDS
from gpuboard.store.acknowledgements import OldAcknowledgement
from gpuboard.store.episodes import Episode, Event, FaultState


def carry_over(update: Update, given: Sequence[OldAcknowledgement], context: Context) -> None:
    """One whose fault has cleared since becomes an episode of its own, for the repair record."""
    by_subject = grouped(given, lambda old: (old.kind, _subject(old)))
    used, settled = set[Event](), set[str]()
    for finding, episode in update.episodes.items():
        related = {
            fault: [
                old
                for name in (fault.subject, finding.upgrade)
                for old in by_subject[episode.kind, name or ""]
            ]
            for fault in finding.faults
        }
        lasting = {fault: _of_this_spell(olds, fault, finding, context) for fault, olds in related.items()}
        own = {old for olds in lasting.values() for old in olds}
        remarks = sorted({_remark(old) for old in own}, key=lambda remark: remark.at)
        is_covered = all(any(old.seq >= finding.last_arrived for old in olds) for olds in lasting.values())
        if is_covered and not episode.remarks:
            episode = episodes.acknowledged(episode, finding, remarks.pop())
            settled.add(finding.id)
        if own:
            events = sorted((*episode.events, *remarks), key=lambda event: event.at)
            update.episodes[finding] = replace(episode, events=tuple(events))
        used.update(map(_remark, own))
    update.notices = [notice for notice in update.notices if notice.finding not in settled]

    past = grouped((old for old in given if _remark(old) not in used), lambda old: (old.kind, _remark(old)))
    update.ended += [_past_episode(olds, context.now) for olds in past.values()]


def _subject(old: OldAcknowledgement) -> str:
    """Without the card's slug, which may have changed since. The run tells the card anyway."""
    return old.subject if old.kind == "silent" else old.subject.rpartition(" ")[0]


def _of_this_spell(
    olds: Sequence[OldAcknowledgement], fault: FaultState, finding: Finding, context: Context
) -> list[OldAcknowledgement]:
    """Those given for this fault, or in a roll-out for its card, and not for one that came before."""
    own = []
    for old in olds:
        device = context.lab.devices.get(old.device)
        if device is None or fault.subject.endswith(device.id) or not finding.upgrade:
            if fault.began <= old.started_at:
                own.append(old)
        elif not finding.cause and device.card.slug == finding.rolled_out_to[fault.subject]:
            own.append(old)
    return own


def _remark(old: OldAcknowledgement) -> Event:
    return Event(old.at, "acknowledged", old.by, old.note)


def _past_episode(olds: Sequence[OldAcknowledgement], now: datetime) -> Episode:
    """0.1.0 kept neither its summary nor the day on which it cleared."""
    first, remark = olds[0], _remark(olds[0])
    return Episode(
        id=uuid4(),
        finding="",
        kind=first.kind,
        summary=f"A {KINDS[first.kind].title} that was acknowledged in 0.1.0, and has since cleared.",
        since=min(old.started_at for old in olds),
        machines={old.machine: now for old in olds},
        faults=(),
        seen="",
        events=(remark,),
        acknowledged=remark,
        cleared_at=now,
    )
