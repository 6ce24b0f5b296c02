"""Loads all of a machine's cards at once: a thread and a worker each, and a line of progress each."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from time import monotonic

from rich.progress import BarColumn, Progress, TextColumn

from gpuagent.definitions import BackendName, ResultKey
from gpuagent.home.settings import AgentSettings
from gpuagent.report import Device, LoadPoint, Machine, Result, Run
from gpuagent.runner.device_run import Assignment, DeviceRun, Suite
from gpuagent.runner.integrity_suite import load_name, load_unit
from gpuagent.runner.journal import Journal
from gpuagent.runner.machine_run import Selection, claim_machine
from gpuagent.system.terminal import err
from gpuagent.timing.context import READY
from gpuagent.timing.integrity.phases import Phase
from gpuagent.timing.jobs import Execute, Job
from gpuagent.units import format_rate

# How long cards that are ready wait for one that is not. It may be hung.
START_PATIENCE = 20.0
# A worker under load is heard from every second, and is stopped then.
STOP_PATIENCE = 3.0


class StartingLine:
    """Holds each card at the start of a stage until the others are there, have finished or are given up."""

    def __init__(self, cards: int) -> None:
        self._stages = dict.fromkeys(range(cards), -1)
        self._changed = threading.Condition()
        self._first_start: float | None = None

    def wait(self, card: int, stage: int) -> float:
        """Gives the seconds since the first start."""
        with self._changed:
            if card in self._stages:
                self._stages[card] = stage
            self._changed.notify_all()
            self._changed.wait_for(lambda: min(self._stages.values(), default=stage) >= stage, START_PATIENCE)
            self._stages = {other: reached for other, reached in self._stages.items() if reached >= stage}
            self._changed.notify_all()
            self._first_start = self._first_start or monotonic()
            return monotonic() - self._first_start

    def leave(self, card: int) -> None:
        with self._changed:
            self._stages.pop(card, None)
            self._changed.notify_all()


@dataclass(frozen=True)
class _SharingHost:
    """A suite whose phases know how many others want the host's memory."""

    suite: Suite
    workers: int

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float
    ) -> Iterator[Result]:
        def execute_sharing(job: Job) -> Result:
            return execute(replace(job, workers_on_host=self.workers) if isinstance(job, Phase) else job)

        return self.suite.results(device, backend, execute_sharing, share)


class Lane(threading.Thread):
    """One card's run. A daemon, since nothing can wait for a worker that is stuck in its driver."""

    def __init__(self, device: Device, device_run: DeviceRun, journal: Journal) -> None:
        super().__init__(daemon=True)
        self.device, self.device_run, self._journal = device, device_run, journal
        self.curves: dict[ResultKey, list[LoadPoint]] = defaultdict(list)
        self.is_cancelled = False
        self.error: Exception | None = None
        self.activity, self.share_done = "starting", 0.0
        self._began = 0.0

    def begin(self, suite: Suite, line: StartingLine, number: int) -> None:
        self._suite, self._line, self._number = suite, line, number
        self.start()

    def run(self) -> None:
        try:
            self.device_run.measure(self._suite, self._announce, self._listen)
        except CancelledError:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.activity, self.share_done = "finished", 1
            self._line.leave(self._number)

    def _announce(self, job: Job) -> None:
        self._job, self.activity, self.share_done = job, "preparing", 0
        self._listen(None)

    def _listen(self, note: object) -> None:
        if self.is_cancelled:
            raise CancelledError
        job = self._job
        if note == READY and isinstance(job, Phase):
            self.activity = "waiting for the others"
            self._began = self._line.wait(self._number, job.stage)
            self.activity = load_name(job.key)
        elif isinstance(note, LoadPoint):
            self.curves[job.key].append(note.model_copy(update={"at": round(self._began + note.at, 2)}))
            self.share_done = min(1, note.at / job.duration) if job.duration else 1
            self.activity = _describe(job.key, note)

    def report(self) -> Run | None:
        run = self.device_run.report()
        if not run:
            self._journal.close(self.device_run.id)
        return run


def _describe(key: ResultKey, point: LoadPoint) -> str:
    parts = [
        f"{load_name(key)} {format_rate(point.rate, load_unit(key))}",
        point.temperature_c and f"{point.temperature_c:.0f} °C",
        point.power_watts and f"{point.power_watts:.0f} W",
    ]
    return "  ".join(part for part in parts if part)


def make_lanes(
    assignments: Sequence[Assignment],
    machine: Machine,
    journal: Journal,
    flags: Sequence[str],
    *,
    share: bool,
) -> list[Lane]:
    lanes = []
    for assignment in assignments:
        device = assignment.device.facts
        # A busy CPU's answers can still be checked.
        device_run = DeviceRun(assignment, machine, journal, flags, share=share or device.kind == "cpu")
        lanes.append(Lane(device, device_run, journal))
    return lanes


def load_together(lanes: Sequence[Lane], suite: Suite) -> None:
    """The cards at once, and then the CPU, whose cores they need."""
    for kind in ("gpu", "cpu"):
        if group := [lane for lane in lanes if lane.device.kind == kind]:
            _load_group(group, _SharingHost(suite, len(group)))
    for lane in lanes:
        if lane.error:
            raise lane.error


def _load_group(lanes: Sequence[Lane], suite: Suite) -> None:
    line = StartingLine(len(lanes))
    try:
        for number, lane in enumerate(lanes):
            if not err.is_terminal:
                err.print(f"Loading {lane.device.title}")
            lane.begin(suite, line, number)
        _show_progress(lanes)
    finally:
        for number, lane in enumerate(lanes):
            lane.is_cancelled = True
            line.leave(number)
        deadline = monotonic() + STOP_PATIENCE
        for lane in filter(Lane.is_alive, lanes):
            lane.join(max(0, deadline - monotonic()))


def _show_progress(lanes: Sequence[Lane]) -> None:
    """Returns when every lane has finished."""
    slot, activity = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[now]}"))
    columns = slot, BarColumn(12), activity
    with Progress(
        *columns, console=err, auto_refresh=False, transient=True, disable=not err.is_terminal
    ) as bars:
        tasks = [
            bars.add_task(lane.device.pci_address or lane.device.name, total=1, now="") for lane in lanes
        ]
        while running := [lane for lane in lanes if lane.is_alive()]:
            for task, lane in zip(tasks, lanes, strict=True):
                bars.update(task, completed=lane.share_done, now=lane.activity)
            bars.refresh()
            # On Windows, Ctrl-C does not interrupt a wait.
            running[0].join(0.25)


def run_together(
    settings: AgentSettings,
    selection: Selection,
    suite: Suite,
    journal: Journal,
    keep: Callable[[Run], object],
) -> None:
    """`keep` gets each run, also one cut short by Ctrl-C."""
    with claim_machine(settings, selection, journal) as (assignments, flags, _):
        lanes = make_lanes(assignments, settings.describe_machine(), journal, flags, share=selection.share)
        try:
            load_together(lanes, suite)
        finally:
            for run in filter(None, map(Lane.report, lanes)):
                keep(run)
