"""One device's run: through each backend in turn, with the journal kept up to date."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Protocol
from uuid import uuid4

import numpy as np

from gpuagent.definitions import BackendName, ResultKey
from gpuagent.devices import LocalDevice
from gpuagent.devices.telemetry import busy_reason
from gpuagent.report import SCHEMA, Device, Health, Machine, Result, Run
from gpuagent.runner.health_watch import HealthWatch
from gpuagent.runner.journal import Journal
from gpuagent.runner.quarantine import Quarantine
from gpuagent.runner.supervisor import Listener, Supervisor, Worker
from gpuagent.system.child import ChildLostError
from gpuagent.system.terminal import err
from gpuagent.timing.cores import NO_CORES
from gpuagent.timing.jobs import Execute, Job, ProbeJob, without_rate

START_PATIENCE = 60
INSTANT = 1e-12
# Seconds before each further try of a CPU case that lacked its cores.
RETRY_PAUSES = (0.5, 1.5)
EXCLUDED = "excluded by `gpuagent configure --exclude`"
LOST = "the agent was killed, or the machine went down, in this case"


class Suite(Protocol):
    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float
    ) -> Iterator[Result]:
        """`share` is this backend's part of the device's time. A case's later result replaces an earlier."""


@dataclass(frozen=True)
class Assignment:
    device: LocalDevice
    backends: Sequence[BackendName]
    excluded: set[BackendName]


class DeviceRun:
    def __init__(
        self, assignment: Assignment, machine: Machine, journal: Journal, flags: Sequence[str], *, share: bool
    ) -> None:
        self.id = uuid4()
        self._device, self._journal = assignment.device, journal
        self._is_cpu = self._device.facts.kind == "cpu"
        # A CPU's cases are each judged by the load that they meet.
        self._flags = [flag for flag in flags if not (self._is_cpu and flag == "cpu_busy")]
        self._share = share
        self._load_lasts = False
        self._supervisors = {name: self._supervisor(name, assignment) for name in assignment.backends}
        self._results: dict[ResultKey, Result] = {}
        self._health: Health | None = None
        self._software = {
            "gpuagent": version("gpuboard"),
            "python": platform.python_version(),
            "numpy": np.__version__,
        }
        self._header = {"schema": SCHEMA, "id": self.id, "started_at": datetime.now(UTC), "machine": machine}

    def report(self, *unfinished: Result) -> Run | None:
        """What has finished so far; None if there is nothing to say."""
        # A burst that is now being sustained stays as it was measured.
        results = self._results | {each.key: each for each in unfinished if each.key not in self._results}
        if not results and not self._device.facts.unreachable:
            return None
        facts = {"device": self._device.facts, "software": self._software, "results": list(results.values())}
        return Run.model_validate(self._header | facts | {"health": self._health})

    @property
    def _usable(self) -> dict[BackendName, Supervisor]:
        return {name: supervisor for name, supervisor in self._supervisors.items() if not supervisor.refusal}

    def plan(self, suite: Suite) -> list[Job]:
        """The jobs of a device that is fast enough for every size, without probes."""
        jobs: list[Job] = []

        def pretend(job: Job) -> Result:
            jobs.append(job)
            return Result.model_construct(**job.key.key_fields(), status="ok", seconds=[INSTANT])

        for backend in self._usable:
            list(suite.results(self._device.facts, backend, pretend, 1 / len(self._usable)))
        return [job for job in jobs if not isinstance(job, ProbeJob)]

    def take_workers(self, spares: dict[BackendName, Worker]) -> None:
        """Empties `spares`. Those that this device cannot use are stopped."""
        while spares:
            backend, worker = spares.popitem()
            if backend in self._usable:
                self._usable[backend].start(worker)
            else:
                worker.stop()

    def measure(
        self,
        suite: Suite,
        announce: Callable[[Job], object],
        listen: Listener = lambda _: None,
        prepare: Callable[[], object] = lambda: None,
    ) -> None:
        """`prepare` is called before the first case, once the device is known to be free."""
        self._header["started_at"] = datetime.now(UTC)
        for supervisor in self._supervisors.values():
            supervisor.listen = listen
        with HealthWatch(self._device) as watch:
            if not self._device.facts.unreachable:
                self._run_suite(suite, announce, prepare)
            self._health = watch.read()

    def _run_suite(
        self, suite: Suite, announce: Callable[[Job], object], prepare: Callable[[], object]
    ) -> None:
        usable = list(self._usable.values())
        with ExitStack() as cleanup:
            for supervisor in usable:
                cleanup.callback(supervisor.stop)
                supervisor.start()
            if usable and self._device.facts.kind == "gpu":
                self._approach_card(usable[0])
            if self._usable:
                prepare()
            # A worker that is still loading would compete with another's timed calls.
            for supervisor in list(self._usable.values())[1:]:
                with suppress(ChildLostError):
                    supervisor.ask(bool, START_PATIENCE)
            for backend, supervisor in self._supervisors.items():
                execute = partial(self._execute, supervisor, announce)
                for result in suite.results(self._device.facts, backend, execute, 1 / (len(usable) or 1)):
                    self._record(result)
                supervisor.stop()

    def _record(self, result: Result) -> None:
        if result.status == "ok":
            result = result.model_copy(update={"flags": list(dict.fromkeys(result.flags + self._flags))})
        elif result.status == "wrong":
            # A check can go on for hours, and this is what it was started for.
            err.print(f"Wrong answer in {result.workload} on {result.backend}: {result.reason}", style="red")
        self._results[result.key] = result

    def _supervisor(self, backend: BackendName, assignment: Assignment) -> Supervisor:
        supervisor = Supervisor(self._device, backend, self._journal.state_dir)
        quarantined = Quarantine(self._journal.state_dir).reason(self._device.facts, backend)
        excluded = EXCLUDED if backend in assignment.excluded else None
        supervisor.refusal = excluded or self._device.missing.get(backend) or quarantined
        return supervisor

    def _give_way(self, reason: str) -> None:
        for supervisor in self._supervisors.values():
            supervisor.refusal = supervisor.refusal or f"{reason}; --share measures it anyway"

    def _approach_card(self, first: Supervisor) -> None:
        try:
            reason = first.ask(busy_reason, START_PATIENCE)
        except ChildLostError as error:
            reason = f"asked whether the card is busy, its driver {error}"
        if reason and self._share:
            self._flags.append("contended")
        elif reason:
            self._give_way(reason)

    def _execute(self, supervisor: Supervisor, announce: Callable[[Job], object], job: Job) -> Result:
        if not supervisor.refusal:
            announce(job)
            lost = without_rate(job.key, "failed", LOST)
            if run := self.report(lost):
                self._journal.note(run, job.key.backend)
        result = supervisor.execute(job)
        self._software |= supervisor.versions
        if self._share:
            return result
        if self._is_cpu:
            return self._insist_on_cores(supervisor, job, result)
        if "contended" in result.flags:
            self._give_way("the card is busy: another compute job began during the run")
        return result

    def _insist_on_cores(self, supervisor: Supervisor, job: Job, result: Result) -> Result:
        """A short disturbance is waited out. A lasting one would cost every case that wait."""
        may_retry = not self._load_lasts and not job.duration
        for pause in RETRY_PAUSES:
            if may_retry and _was_starved(result):
                time.sleep(pause)
                result = supervisor.execute(job)
        if not _was_starved(result):
            # A probe is not watched, so it does not show that the load has gone.
            if not isinstance(job, ProbeJob):
                self._load_lasts = False
            return result
        self._load_lasts = True
        if job.duration:
            # The run keeps the burst, so no result will say this.
            err.print(f"No sustained rate for {job}: {NO_CORES}.", style="yellow")
        return without_rate(job.key, "skipped", NO_CORES)


def _was_starved(result: Result) -> bool:
    """A wrong answer is wrong under any load."""
    return result.status == "ok" and "contended" in result.flags
