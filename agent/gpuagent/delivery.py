"""Empties the outbox. A run leaves it only for a receipt that names it, or to be set aside."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from gpuagent.client import Client, RefusedError, UnavailableError
from gpuagent.errors import AgentError, Exit
from gpuagent.outbox import Entry, Outbox
from gpuagent.report import Receipt, Run
from gpuagent.settings import Settings, first_problem
from gpuagent.terminal import err, one_line


def deliver(settings: Settings, runs: Iterable[Run] = ()) -> Exit:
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


def connect(settings: Settings) -> Client:
    if not settings.server:
        raise AgentError("No server is set. Run `gpuagent login URL` with the dashboard's address.")
    return Client(settings.server, settings.token, settings.ca_file)


class _Delivery:
    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.unsaved: list[Run] = []
        self._refusals = 0

    def add(self, run: Run) -> None:
        try:
            self.outbox.add(run)
        except AgentError as error:
            err.print(str(error), style="yellow")
            self.unsaved.append(run)

    def send(self, client: Client, machine_id: str) -> None:
        retry = True
        for run, entry in self._pending():
            try:
                receipt = client.post(run, measured_here=run.machine.id == machine_id, retry=retry)
            except RefusedError as error:
                self._set_aside(entry, str(error))
            except UnavailableError as error:
                if error.status != 500:
                    raise
                # One run that trips the server must not hold up those behind it for ever.
                err.print(f"{error} for run {run.id}", style="yellow")
                retry = False
            else:
                if entry:
                    self.outbox.remove(entry)
                else:
                    self.unsaved.remove(run)
                _show(run, receipt)

    def conclude(self) -> Exit:
        if queued := len(self.outbox.queued()):
            waiting = "1 run is" if queued == 1 else f"{queued} runs are"
            err.print(f"{waiting} still queued, for the next `gpuagent submit` or `gpuagent outbox --send`.")
        for run in self.unsaved:
            err.print(f"Run {run.id} of {run.device.name} is neither queued nor delivered.", style="red")
        if self.unsaved or self._refusals:
            return Exit.ERROR
        return Exit.QUEUED if queued else Exit.DONE

    def _pending(self) -> Iterator[tuple[Run, Entry | None]]:
        yield from [(run, None) for run in self.unsaved]
        for entry in self.outbox.queued():
            try:
                yield entry.read(), entry
            except FileNotFoundError:
                continue  # Another agent has just delivered it.
            except OSError as error:
                err.print(f"Cannot read {entry.path}: {error.strerror}", style="yellow")
            except ValidationError as error:
                self._set_aside(entry, f"The file is damaged: {first_problem(error)}")

    def _set_aside(self, entry: Entry | None, reason: str) -> None:
        self._refusals += 1
        if entry:
            self.outbox.set_aside(entry, reason)
            reason = f"A run was set aside; `gpuagent outbox` lists it. {reason}"
        err.print(reason, style="red")


def _show(run: Run, receipt: Receipt) -> None:
    err.print(f"Sent {run.device.name}: {one_line(receipt.url or str(receipt.id))}", style="green")
    if receipt.standing:
        err.print(f"  {one_line(receipt.standing)}")
