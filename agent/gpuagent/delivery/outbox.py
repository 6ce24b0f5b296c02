"""Runs that wait for a receipt, one file each, and run files carried from other machines."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from gpuagent.errors import AgentError
from gpuagent.home.settings import first_problem
from gpuagent.report import Run, read_run
from gpuagent.run_files import split_runs
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.privacy import digest

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class OutboxFile:
    path: Path

    def read(self) -> Run:
        """Raises OSError, or ValidationError when the file is damaged."""
        return read_run(self.path.read_bytes())

    @property
    def reason(self) -> str:
        """Why it was set aside."""
        return read_fact(self.path.with_suffix(".reason")) or "no reason was recorded"


class Outbox:
    def __init__(self, state_dir: Path) -> None:
        self._queue = state_dir / "outbox"
        self._aside = state_dir / "set-aside"

    def add(self, run: Run) -> None:
        document = run.to_json()
        # Names sort by age. With the digest, other content under the same id overwrites nothing.
        name = f"{run.started_at:%Y%m%dT%H%M%S}-{run.id}-{digest(document)[:8]}.json"
        try:
            write_durably(self._queue / name, document + "\n")
        except OSError as error:
            raise AgentError(f"Cannot queue run {run.id} in {self._queue}: {error.strerror}") from None

    def queued(self) -> list[OutboxFile]:
        return [OutboxFile(path) for path in sorted(self._queue.glob("*.json"))]

    def aside(self) -> list[OutboxFile]:
        return [OutboxFile(path) for path in sorted(self._aside.glob("*.json"))]

    def remove(self, entry: OutboxFile) -> None:
        entry.path.unlink(missing_ok=True)
        entry.path.with_suffix(".reason").unlink(missing_ok=True)

    def set_aside(self, entry: OutboxFile, reason: str) -> None:
        # On a full disk the run stays queued, to be refused again.
        with contextlib.suppress(OSError):
            write_durably(self._aside / f"{entry.path.stem}.reason", reason)
            entry.path.replace(self._aside / entry.path.name)

    def requeue(self, entry: OutboxFile) -> None:
        try:
            self._queue.mkdir(exist_ok=True)
            entry.path.replace(self._queue / entry.path.name)
            self.remove(entry)
        except OSError as error:
            raise AgentError(
                f"Cannot queue {entry.path} again: {error.strerror}. `gpuagent submit FILE` can send it."
            ) from None


def read_run_file(path: Path) -> list[Run]:
    """Every run in a file of JSON Lines, of indented JSON or of one JSON array; or none, and an error."""
    runs = []
    try:
        for text in split_runs(_read_bytes(path)):
            runs.append(read_run(text.document))
    except ValidationError as error:
        raise AgentError(f"{path}, line {text.line}, is not a run: {first_problem(error)}") from None
    except ValueError as error:
        raise AgentError(f"{path}: {error}") from None
    return runs


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise AgentError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB; split it between lines")
    return data
