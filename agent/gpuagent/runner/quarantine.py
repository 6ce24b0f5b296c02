"""Devices and backends that hung or took the machine down, and stay unused until a person clears them."""

from datetime import UTC, datetime
from pathlib import Path

from gpuagent.definitions import BackendName
from gpuagent.report import Device
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.privacy import digest


class Quarantine:
    """A file for each, holding one sentence. That the file exists is what counts."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "quarantine"

    def _path(self, device: Device, backend: BackendName) -> Path:
        return self._folder / f"{digest(device.id)}-{backend}.txt"

    def add(self, device: Device, backend: BackendName, cause: str) -> None:
        key = f"{device.name} ({device.id}) on {backend}"
        write_durably(
            self._path(device, backend), f"{key} since {datetime.now(UTC):%Y-%m-%d}, because {cause}"
        )

    def entries(self) -> dict[Path, str]:
        return {path: read_fact(path) or path.stem for path in sorted(self._folder.glob("*.txt"))}

    def reason(self, device: Device, backend: BackendName) -> str | None:
        entry = self.entries().get(self._path(device, backend))
        return entry and f"quarantined: {entry}; `gpuagent quarantine --clear` lifts that"
