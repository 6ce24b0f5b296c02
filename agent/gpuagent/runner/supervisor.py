"""Gives jobs to one backend's worker, and replaces a worker that fails."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from gpuagent.definitions import BackendName
from gpuagent.devices import LocalDevice
from gpuagent.report import Result
from gpuagent.runner.journal import orphan_mark
from gpuagent.runner.quarantine import Quarantine
from gpuagent.system.child import Child, ChildHungError, ChildLostError
from gpuagent.timing.context import READY
from gpuagent.timing.jobs import Job, without_rate
from gpuagent.timing.worker import serve
from gpuagent.workloads.registry import UserFile

# On top of a case's expected time: enough to start a driver and compile a kernel on a slow host.
PATIENCE = 180.0
# Once a load is prepared, its worker is heard from every second.
PATIENCE_UNDER_LOAD = 30.0

# Hears a worker's notes. One that is ready waits until this returns.
Listener = Callable[[object], object]


class Worker:
    """Starts loading its libraries at once; touches a device only with its first job."""

    def __init__(self, backend: BackendName, state_dir: Path) -> None:
        self._child = Child(serve, backend, state_dir, orphan_mark=orphan_mark(state_dir))

    def assign(self, device: LocalDevice) -> None:
        """Once, before anything else."""
        self._child.send(device)

    def ask[T](self, question: Callable[[LocalDevice], T], patience: float) -> T:
        """Raises ChildLostError."""
        self._child.send(question)
        return cast(T, self._child.receive(patience))

    def execute(self, job: Job, listen: Listener) -> tuple[Result, dict[str, str]]:
        """The result and the versions of the libraries used so far. Raises ChildLostError."""
        self._child.send(job)
        patience = PATIENCE
        while not isinstance(answer := self._child.receive(patience + job.expected_seconds), tuple):
            listen(answer)
            if answer == READY:
                self._child.send(None)
                patience = PATIENCE_UNDER_LOAD
        result, versions = answer
        return result, versions

    def stop(self) -> None:
        self._child.kill()


class Supervisor:
    def __init__(self, device: LocalDevice, backend: BackendName, state_dir: Path) -> None:
        self._device, self._backend, self._state_dir = device, backend, state_dir
        self._worker: Worker | None = None
        self._has_hung = False
        # Once set, the remaining cases are skipped with this reason.
        self.refusal: str | None = None
        self.versions: dict[str, str] = {}
        self.listen: Listener = lambda _: None

    def start(self, spare: Worker | None = None) -> Worker:
        if not self._worker:
            self._worker = spare or Worker(self._backend, self._state_dir)
            self._worker.assign(self._device)
        return self._worker

    def ask[T](self, question: Callable[[LocalDevice], T], patience: float) -> T:
        """Raises ChildLostError."""
        try:
            return self.start().ask(question, patience)
        except ChildLostError:
            self.stop()
            raise

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def execute(self, job: Job) -> Result:
        if self.refusal:
            return without_rate(job.key, "skipped", self.refusal)
        try:
            result, versions = self.start().execute(job, self.listen)
            self.versions |= versions
        except ChildLostError as error:
            result = without_rate(job.key, "failed", f"the worker process {error}")
            if isinstance(error, ChildHungError):
                self._note_hang(job)
        if result.status == "failed":
            # A driver's error can outlast the case, as CUDA's do.
            self.stop()
        return result

    def _note_hang(self, job: Job) -> None:
        if self._has_hung:
            self.refusal = "it hung twice in this run"
        self._has_hung = True
        # An endless loop in a user's own workload is no fault of the device.
        if not isinstance(job.source, UserFile):
            with suppress(OSError):
                Quarantine(self._state_dir).add(self._device.facts, self._backend, f"it hung in {job}")
