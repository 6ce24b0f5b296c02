"""Empties the outbox. A run leaves it only for a receipt that names it, or to be set aside."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from gpuagent.delivery.client import BlockedError, Client, RefusedError, UnavailableError
from gpuagent.delivery.outbox import Outbox, OutboxFile
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings, first_problem
from gpuagent.report import Receipt, Run
from gpuagent.system.terminal import err, one_line


def deliver(settings: AgentSettings, runs: Iterable[Run] = ()) -> Exit:
    """Queue `runs`, then send all that is queued. A run that the disk has no room for goes from memory.

    DONE: the server has them all. QUEUED: some wait. ERROR: one was set aside, or is neither saved nor sent.
    """
    delivery = _Delivery(Outbox(settings.state_dir))
    for run in runs:
        delivery.add(run)
    if delivery.unsaved or delivery.outbox.queued():
        try:
            with connect(settings) as client:
                delivery.send(client, settings.machine_id)
        except AgentError as error:
            err.print(str(error), style="yellow")
    return delivery.conclude()


def connect(settings: AgentSettings) -> Client:
    if not settings.server:
        raise AgentError("No server is set. Run `gpuagent login URL` with the dashboard's address.")
    return Client(settings.server, settings.token, settings.ca_file)


class _Delivery:
    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.unsaved: list[Run] = []
        self._refusals = 0
        self._warnings: set[str] = set()

    def add(self, run: Run) -> None:
        try:
            self.outbox.add(run)
        except AgentError as error:
            self._warn(str(error))
            self.unsaved.append(run)

    def send(self, client: Client, machine_id: str) -> None:
        retry = True
        for run, entry in self._pending():
            try:
                receipt = client.post(run, measured_here=run.machine.id == machine_id, retry=retry)
            except RefusedError as error:
                self._set_aside(entry, str(error))
            except (BlockedError, UnavailableError) as error:
                if isinstance(error, UnavailableError) and error.general:
                    raise
                # One run that trips the server or a proxy must not hold up those behind it for ever.
                self._warn(str(error))
                retry = False
            else:
                _show(run, receipt)
                self._forget(run, entry)

    def conclude(self) -> Exit:
        if queued := len(self.outbox.queued()):
            waiting = "1 run is" if queued == 1 else f"{queued} runs are"
            err.print(f"{waiting} still queued, for the next `gpuagent submit` or `gpuagent outbox --send`.")
        for run in self.unsaved:
            err.print(f"Run {run.id} of {run.device.name} is neither queued nor delivered.", style="red")
        if self.unsaved or self._refusals:
            return Exit.ERROR
        return Exit.QUEUED if queued else Exit.DONE

    def _pending(self) -> Iterator[tuple[Run, OutboxFile | None]]:
        yield from [(run, None) for run in self.unsaved]
        for entry in self.outbox.queued():
            try:
                yield entry.read(), entry
            except FileNotFoundError:
                continue  # Another agent has just delivered it.
            except OSError as error:
                self._warn(f"Cannot read {entry.path}: {error.strerror}")
            except ValidationError as error:
                self._set_aside(entry, f"The file is damaged: {first_problem(error)}")

    def _forget(self, run: Run, entry: OutboxFile | None) -> None:
        if entry is None:
            self.unsaved.remove(run)
            return
        try:
            self.outbox.remove(entry)
        except OSError as error:
            self._warn(
                f"Cannot remove sent runs from {entry.path.parent}: {error.strerror}. "
                "They will be sent again, and count once."
            )

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            err.print(message, style="yellow")
        self._warnings.add(message)

    def _set_aside(self, entry: OutboxFile | None, reason: str) -> None:
        self._refusals += 1
        if entry:
            self.outbox.set_aside(entry, reason)
            reason = f"A run was set aside; `gpuagent outbox` lists it. {reason}"
        err.print(reason, style="red")


def _show(run: Run, receipt: Receipt) -> None:
    err.print(f"Sent {run.device.title}: {one_line(receipt.url or str(receipt.id))}", style="green")
    if receipt.standing:
        err.print(f"  {one_line(receipt.standing)}")
