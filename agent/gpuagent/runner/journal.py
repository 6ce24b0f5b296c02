"""The run in progress, kept on disk so that a kill or a reboot loses only the case that was running."""

import os
from pathlib import Path
from uuid import UUID

import psutil
from pydantic import BaseModel

from gpuagent.definitions import BackendName
from gpuagent.delivery.outbox import Outbox
from gpuagent.errors import AgentError
from gpuagent.report import Run, read_run
from gpuagent.runner.quarantine import Quarantine
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.terminal import err

# Outside Linux a boot is known by its time, which moves when the clock is set.
BOOT_TIME_SLACK = 300


class Destination(BaseModel):
    """Where a command's runs belong."""

    outbox: bool = False
    file: Path | None = None

    def save(self, run: Run, state_dir: Path) -> None:
        """Raises AgentError or OSError."""
        if self.outbox:
            Outbox(state_dir).add(run)
        if self.file:
            # Added to, so that unsent runs in it stay.
            with self.file.open("ab") as file:
                file.write(f"{run.to_json()}\n".encode())
                file.flush()
                if self.file.is_file():
                    os.fsync(file.fileno())


class Boot(BaseModel):
    id: str
    time: float

    @classmethod
    def current(cls) -> "Boot":
        return cls(id=read_fact(Path("/proc/sys/kernel/random/boot_id")), time=psutil.boot_time())

    def is_over(self) -> bool:
        now = self.current()
        return now.id != self.id if now.id else abs(now.time - self.time) > BOOT_TIME_SLACK


class Header(BaseModel):
    destination: Destination
    boot: Boot
    running: BackendName | None


def orphan_mark(state_dir: Path) -> Path:
    """Left by a worker that outlived its agent, which shows that the machine stayed up."""
    return state_dir / "journal" / "orphaned"


class Journal:
    """A file a run, of two lines: a header, then the run as it stands if nothing more is heard."""

    def __init__(self, state_dir: Path, destination: Destination) -> None:
        self.state_dir, self._destination = state_dir, destination
        self._folder = state_dir / "journal"
        self._has_complained = False

    def note(self, run: Run, running: BackendName | None = None) -> None:
        header = Header(destination=self._destination, boot=Boot.current(), running=running)
        try:
            write_durably(self._folder / f"{run.id}.jsonl", f"{header.model_dump_json()}\n{run.to_json()}\n")
        except OSError as error:
            if not self._has_complained:
                err.print(f"Cannot save progress in {self._folder}: {error.strerror}", style="yellow")
            self._has_complained = True

    def hand_over(self, run: Run) -> bool:
        """Move a run that has ended to its destination. If that fails, it stays here."""
        self.note(run)
        try:
            self._destination.save(run, self.state_dir)
        except (AgentError, OSError) as error:
            err.print(f"The run of {run.device.name} could not be saved: {error}", style="red")
            return False
        self.close(run.id)
        return True

    def close(self, run_id: UUID) -> None:
        (self._folder / f"{run_id}.jsonl").unlink(missing_ok=True)

    def recover(self) -> None:
        """Deal with the runs of an agent that did not end. Call this under the machine's lock."""
        for path in sorted(self._folder.glob("*.jsonl")):
            try:
                first_line, document = path.read_bytes().splitlines()
                header, run = Header.model_validate_json(first_line), read_run(document)
            except ValueError:
                err.print(f"{path.rename(path.with_suffix('.damaged'))} cannot be read.", style="yellow")
                continue
            if header.running and header.boot.is_over() and not orphan_mark(self.state_dir).exists():
                cause = "the machine went down while it ran"
                Quarantine(self.state_dir).add(run.device, header.running, cause)
            place = self._rescue(run, header.destination)
            err.print(f"Recovered an interrupted run of {run.device.name} into {place}.", style="yellow")
            path.unlink()
        orphan_mark(self.state_dir).unlink(missing_ok=True)

    def _rescue(self, run: Run, destination: Destination) -> str:
        if destination.outbox:
            Outbox(self.state_dir).add(run)
        if destination.file and destination.file.is_file():
            Destination(file=destination.file).save(run, self.state_dir)
            return str(destination.file)
        if destination.outbox:
            return "the outbox"
        # `run` sends nothing, not even later.
        spare = self.state_dir / "recovered" / f"{run.id}.jsonl"
        write_durably(spare, f"{run.to_json()}\n")
        return str(spare)
