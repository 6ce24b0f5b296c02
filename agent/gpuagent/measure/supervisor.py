"""Gives orders to one backend's worker, and replaces a worker that fails."""

from contextlib import suppress
from pathlib import Path

from gpuagent.child import ChildHungError, ChildLostError
from gpuagent.definitions import BackendName
from gpuagent.devices import Found
from gpuagent.measure.orders import Order
from gpuagent.measure.quarantine import Quarantine
from gpuagent.measure.worker import Worker
from gpuagent.report import Result
from gpuagent.workloads.registry import UserFile

# On top of a case's expected time: enough to start a driver and compile a kernel on a slow host.
PATIENCE = 180.0


class Supervisor:
    def __init__(self, device: Found, backend: BackendName, state_dir: Path) -> None:
        self._device, self._backend, self._state_dir = device, backend, state_dir
        self._worker: Worker | None = None
        self._has_hung = False
        # Once set, the remaining cases are skipped with this reason.
        self.refusal: str | None = None
        self.versions: dict[str, str] = {}

    def start(self) -> Worker:
        self._worker = self._worker or Worker(self._device, self._backend, self._state_dir)
        return self._worker

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def execute(self, order: Order) -> Result:
        if self.refusal:
            return order.subject.without_rate("skipped", self.refusal)
        try:
            result, versions = self.start().execute(order, PATIENCE + order.expected_seconds)
            self.versions |= versions
        except ChildLostError as error:
            result = order.subject.without_rate("failed", f"the worker process {error}")
            if isinstance(error, ChildHungError):
                self._note_hang(order)
        if result.status == "failed":
            # A driver's error can outlast the case, as CUDA's do.
            self.stop()
        return result

    def _note_hang(self, order: Order) -> None:
        if self._has_hung:
            self.refusal = "it hung twice in this run"
        self._has_hung = True
        # An endless loop in a user's own workload is no fault of the device.
        if not isinstance(order.origin, UserFile):
            with suppress(OSError):
                Quarantine(self._state_dir).add(
                    self._device.facts, self._backend, f"it hung in {order.subject}"
                )
