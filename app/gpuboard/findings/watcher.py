"""Keeps the findings current, by assessing again only the devices whose runs have changed.

Each process works findings out from the same runs. Their episodes are stored, by whichever is first to see a
change.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

from gpuboard.errors import Problem
from gpuboard.findings import episodes
from gpuboard.findings.assessment import Assessment, assess
from gpuboard.findings.carrying import carry_over
from gpuboard.findings.context import Context, build_context
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import detect
from gpuboard.lab import DeviceRecord, Lab
from gpuboard.store import Store, acknowledgements, findings, notices
from gpuboard.store import episodes as stored
from gpuboard.store.database import OUTAGES
from gpuboard.store.episodes import Action, Episode, Event

logger = logging.getLogger(__name__)

# Up to this many devices, pages wait for the latest findings.
SMALL_LAB = 200
_MAX_AGE_ON_A_PAGE = timedelta(seconds=30)
# Silence grows without any run arriving.
_MAX_AGE = timedelta(seconds=10)
_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 15.0
_PAUSE_PER_SECOND_OF_WORK = 30
# A reader waits this long for episodes to be stored, and no longer: an import may hold the database.
_PATIENCE_SECONDS = 0.5
_CLOSER_LOOKS = 2
_LOAD_MEMORY = timedelta(minutes=10)  # For so long, a machine's findings may still come of a bulk load.


@dataclass(frozen=True)
class CurrentFindings:
    """Every finding at one moment, gravest first."""

    context: Context
    findings: Sequence[Finding]
    episodes: Mapping[Finding, Episode]

    @cached_property
    def open(self) -> list[Finding]:
        return [finding for finding in self.findings if not self.episodes[finding].acknowledged]

    @cached_property
    def acknowledged(self) -> list[Finding]:
        return [finding for finding in self.findings if self.episodes[finding].acknowledged]

    def find(self, finding_id: str) -> Finding:
        for finding in self.findings:
            if finding.id == finding_id:
                return finding
        raise Problem(
            404, f"There is no finding {finding_id[:40]!r}. Its cause may have cleared.", field="id"
        )


class Watcher:
    """As a context manager it also works in the background, so that readers find little left to do."""

    def __init__(self, store: Store, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._store, self._clock = store, clock
        self._assessed: dict[int, Assessment] = {}
        self._current: CurrentFindings | None = None
        self._own_revision = 0  # Of the last write that only stored what `_current` has.
        self._working = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="findings", daemon=True)
        self._writer = ThreadPoolExecutor(1, "episodes")
        self._writing: Future[None] | None = None

    def current(self) -> CurrentFindings:
        """Takes in every run that was stored before the call."""
        with self._working:
            lab, now, current = self._store.lab(), self._clock(), self._current
            if current and current.context.lab is lab and now - current.context.now <= _MAX_AGE:
                return current
            current, write = self._work_out(lab, now)
            self._current = current
            if write and (self._writing is None or self._writing.done()):
                self._writing = self._writer.submit(_logging_faults, write)
                wait([self._writing], _PATIENCE_SECONDS)
            return current

    def recorded(self) -> CurrentFindings:
        """The same, however long it takes to store their episodes."""
        while True:
            with self._working:
                current, write = self._work_out(self._store.lab(), self._clock())
                self._current = current
            if write is None or write():
                return current

    def recent(self) -> CurrentFindings:
        """For their pages. A large lab's are a moment old, unless an admin or another process has acted."""
        current = self._current
        if current and len(current.context.lab.devices) > SMALL_LAB:
            with self._store.database.read() as db:
                is_whole = stored.last_revision(db) <= max(current.context.lab.revision, self._own_revision)
            if is_whole and self._clock() - current.context.now <= _MAX_AGE_ON_A_PAGE:
                return current
        return self.current()

    def open_findings(self, lab: Lab, machine_id: str | None = None) -> list[Finding] | None:
        """For pages about something else. A large lab's are a moment old, and None just after a start."""
        current = self.current() if len(lab.devices) <= SMALL_LAB else self._current
        if current is None:
            return None
        return [finding for finding in current.open if machine_id is None or finding.concerns(machine_id)]

    def acknowledge(self, finding_id: str, by: str, note: str | None, seen: str | None = None) -> None:
        """If the finding has worsened since it was `seen`, only the note is kept."""
        if not self.remark([finding_id], "acknowledged", by, note, seen)[0].acknowledged:
            kept = " Your note was kept." if note else ""
            raise Problem(
                409, f"The finding has worsened since you saw it, and stays open.{kept}", field="seen"
            )

    def remark(
        self, finding_ids: Sequence[str], action: Action, by: str, note: str | None, seen: str | None = None
    ) -> list[Episode]:
        """Acknowledge, reopen or add a note to all of the findings, or to none."""
        current, remark = self.recorded(), Event(self._clock(), action, by, note)
        chosen = [current.find(finding_id) for finding_id in dict.fromkeys(finding_ids)]
        with self._store.change() as change:
            live, changed = stored.live(change.db), []
            for finding in chosen:
                if (episode := live.get(finding.id)) is None:
                    raise Problem(404, f"The finding {finding.id} has just cleared.", field="id")
                is_as_seen = episode.seen == current.episodes[finding].seen and seen in (None, episode.seen)
                if action == "acknowledged" and is_as_seen:
                    changed.append(episodes.acknowledged(episode, finding, remark))
                elif action == "reopened" and episode.acknowledged:
                    changed.append(episodes.reopened(episode, remark))
                    notices.add(change, [episodes.notice(episode, action, remark.at)])
                else:
                    changed.append(episodes.noted(episode, remark))
            stored.save(change, changed)
        return changed

    def _work_out(self, lab: Lab, now: datetime) -> tuple[CurrentFindings, Callable[[], bool] | None]:
        """Also gives what stores the episodes, if any has changed."""
        measured = [device for device in lab.devices.values() if device.origin == "measured"]
        assessed = [self._assessment(device) for device in measured]
        self._assessed = {one.device.key: one for one in assessed}
        context = build_context(lab, assessed, now, self._current.context if self._current else None)
        found = detect(context)
        with self._store.database.read() as db, self._store.database.one_moment(db):
            live, given = stored.live(db), acknowledgements.waiting(db)
            cleared = stored.last_cleared(db, (finding.id for finding in found if finding.id not in live))
        update = episodes.follow(found, live, cleared, now)
        if given:
            carry_over(update, given, context)
        changed = [one for one in update.episodes.values() if one is not live.get(one.finding)] + update.ended

        def write() -> bool:
            with self._store.change() as change:
                # Another process may have seen later runs, or an admin may have acted.
                if stored.last_revision(change.db) > lab.revision:
                    return False
                stored.save(change, changed)
                loading = notices.loading_machines(change.db, now - _LOAD_MEMORY)
                notices.add(change, episodes.held_for_load(update, loading, now))
                acknowledgements.mark_carried(change.db, [old.id for old in given])
            self._own_revision = change.revision
            return True

        return CurrentFindings(context, found, update.episodes), write if changed else None

    def _assessment(self, device: DeviceRecord) -> Assessment:
        known = self._assessed.get(device.key)
        if known and known.device is device:
            return known
        if self._stopping.is_set():
            raise Problem(503, "The service is stopping.")
        assessment = self._assess(device, [])
        # The runs that a long history's sample leaves out tell when a fault began, and at what upgrade.
        spans: list[tuple[datetime, datetime]] = []
        for _ in range(_CLOSER_LOOKS):
            if not (unseen := assessment.unseen_spans):
                break
            spans += unseen
            assessment = self._assess(device, spans)
        self._assessed[device.key] = assessment
        return assessment

    def _assess(self, device: DeviceRecord, spans: Sequence[tuple[datetime, datetime]]) -> Assessment:
        with self._store.database.read() as db:
            history = findings.history(db, device, spans)
        return assess(device, history)

    def _watch(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            started = time.thread_time()
            _logging_faults(self.current)
            # This thread shares the interpreter with requests, so it takes a small, fixed share of it.
            earned = (time.thread_time() - started) * _PAUSE_PER_SECOND_OF_WORK
            pause = min(max(earned, _PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self.close()

    def close(self) -> None:
        self._writer.shutdown()


def _logging_faults(work: Callable[[], object]) -> None:
    """For work in the background, which the next pass does again."""
    try:
        work()
    except (Problem, *OUTAGES) as error:
        logger.debug("Findings will be brought up to date later: %s", error)
    except Exception:
        logger.exception("Findings could not be brought up to date")
