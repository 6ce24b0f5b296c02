"""A machine's repair record: the episodes of its findings, with what was done about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from gpuboard.findings.kinds import KINDS
from gpuboard.store import Store, episodes
from gpuboard.store.episodes import Action, Episode


@dataclass(slots=True)
class EventView:
    at: datetime
    action: Action
    by: str | None
    text: str | None


@dataclass(slots=True)
class EpisodeView:
    finding: str | None
    kind: str
    title: str
    summary: str
    state: Literal["open", "acknowledged", "cleared"]
    since: datetime
    cleared_at: datetime | None
    events: Sequence[EventView]


def repair_record(store: Store, machine_id: str, limit: int = 50, offset: int = 0) -> list[EpisodeView]:
    """Newest first. An episode has cleared for a machine that it no longer concerns."""
    with store.database.read() as db:
        found = episodes.of_machine(db, machine_id, limit, offset)
    return [_view(episode, episode.machines[machine_id]) for episode in found]


def finding_record(store: Store, finding_id: str, limit: int = 50) -> list[EpisodeView]:
    with store.database.read() as db:
        return [_view(episode, episode.cleared_at) for episode in episodes.of_finding(db, finding_id, limit)]


def _view(episode: Episode, cleared_at: datetime | None) -> EpisodeView:
    return EpisodeView(
        finding=episode.finding or None,
        kind=episode.kind,
        title=KINDS[episode.kind].title,
        summary=episode.summary,
        state="cleared" if cleared_at else "acknowledged" if episode.acknowledged else "open",
        since=episode.since,
        cleared_at=cleared_at,
        events=[EventView(event.at, event.action, event.by, event.text) for event in episode.events],
    )
