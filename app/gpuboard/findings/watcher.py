"""Keeps the findings current, by assessing again only the devices whose runs have changed.

Findings are never stored. Each process works them out from the same runs, so all workers agree, and a
retraction, a late run or a restart needs no repair.
"""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from gpuboard.errors import Problem
from gpuboard.findings.assessment import Assessment, assess
from gpuboard.findings.context import Context, build_context
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import detect
from gpuboard.lab import DeviceRecord, Lab
from gpuboard.store import Store, findings
from gpuboard.store.database import OUTAGES
from gpuboard.store.findings import Acknowledgement

logger = logging.getLogger(__name__)

# Up to this many devices, even a page that only mentions findings waits for the latest.
SMALL_LAB = 200
# Silence grows without any run arriving.
_MAX_AGE = timedelta(seconds=10)
_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
_PAUSE_PER_SECOND_OF_WORK = 30


@dataclass(frozen=True)
class CurrentFindings:
    """Every finding at one moment, gravest first."""

    context: Context
    findings: Sequence[Finding]
    acknowledged: Mapping[Finding, Acknowledgement]

    @property
    def open(self) -> list[Finding]:
        return [finding for finding in self.findings if finding not in self.acknowledged]

    def find(self, finding_id: str) -> Finding:
        for finding in self.findings:
            if finding.id == finding_id:
                return finding
        raise Problem(
            404, f"There is no finding {finding_id[:40]!r}. Its cause may have cleared.", field="id"
        )


class Watcher:
    """As a context manager it also works in the background, so that readers find little left to do."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._assessed: dict[int, Assessment] = {}
        self._current: CurrentFindings | None = None
        self._working = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="findings", daemon=True)

    def current(self) -> CurrentFindings:
        """Takes in every run that was stored before the call."""
        with self._working:
            lab, now, current = self._store.lab(), datetime.now(UTC), self._current
            if current is None or current.context.lab is not lab or now - current.context.now > _MAX_AGE:
                current = self._current = self._work_out(lab, now)
            return current

    def open_findings(self, lab: Lab, machine_id: str | None = None) -> list[Finding] | None:
        """For pages about something else. A large lab's are a moment old, and None just after a start."""
        current = self.current() if len(lab.devices) <= SMALL_LAB else self._current
        if current is None:
            return None
        return [finding for finding in current.open if machine_id is None or finding.concerns(machine_id)]

    def acknowledge(self, finding_id: str, by: str, note: str | None) -> CurrentFindings:
        current = self.current()
        if (finding := current.find(finding_id)) not in current.acknowledged:
            findings.acknowledge(self._store, finding.kind.name, finding.episodes, by, note)
        return self.current()

    def _work_out(self, lab: Lab, now: datetime) -> CurrentFindings:
        measured = [device for device in lab.devices.values() if device.origin == "measured"]
        assessed = [self._assessment(device) for device in measured]
        self._assessed = {one.device.key: one for one in assessed}
        with self._store.database.read() as db:
            given = findings.read_acknowledgements(db)
        context = build_context(lab, assessed, now, self._current.context if self._current else None)
        found = detect(context)
        acknowledged = {one: covering for one in found if (covering := one.acknowledgement(given))}
        return CurrentFindings(context, found, acknowledged)

    def _assessment(self, device: DeviceRecord) -> Assessment:
        known = self._assessed.get(device.key)
        if known and known.device is device:
            return known
        if self._stopping.is_set():
            raise Problem(503, "The service is stopping.")
        with self._store.database.read() as db:
            history = findings.history(db, device)
        assessment = self._assessed[device.key] = assess(device, history)
        return assessment

    def _watch(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            started = time.thread_time()
            try:
                self.current()
            except (Problem, *OUTAGES) as error:
                logger.debug("Findings will be worked out later: %s", error)
            except Exception:
                logger.exception("Findings could not be worked out")
            # This thread shares the interpreter with requests, so it takes a small, fixed share of it.
            earned = (time.thread_time() - started) * _PAUSE_PER_SECOND_OF_WORK
            pause = min(max(earned, _PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
