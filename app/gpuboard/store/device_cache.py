"""What is kept of each device and machine so that no read has to walk their history.

Runs are folded in one at a time, and any order of arrival gives the same state.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self
from uuid import UUID

import orjson
from isal import isal_zlib as zlib

from gpuagent import report
from gpuagent.definitions import DIAGNOSTICS, BackendName, Precision
from gpuboard.catalog import Card
from gpuboard.figures import COUNTED, DOUBTFUL_FLAGS, FigureTable, Origin, Series, Window
from gpuboard.lab import DeviceRecord, MachineRecord
from gpuboard.store.result_rows import Entry, is_imported

_Key = tuple[str, int, Precision, int, BackendName, str, bool]
_DEVICE_FIELDS = set(report.Device.model_fields) - {"unreachable"}


@dataclass
class DeviceState:
    run_count: int = 0
    measured: bool = False
    first_run_at: float = math.inf
    # The latest run's time and id, then its machine, software, and why the device was unreachable.
    latest: list[Any] = field(default_factory=list)
    # Whether the describing run had results, its time and id, then the facts. An unreachable card tells less.
    described: list[Any] = field(default_factory=list)
    windows: dict[_Key, Window] = field(default_factory=dict)

    def add_run(self, run: report.Run) -> None:
        order = [run.started_at.timestamp(), str(run.id)]
        self.run_count += 1
        self.measured |= not is_imported(run)
        self.first_run_at = min(self.first_run_at, run.started_at.timestamp())
        if order > self.latest[:2]:
            self.latest = [*order, run.machine.id, run.software, run.device.unreachable]
        if [bool(run.results), *order] > self.described[:3]:
            facts = run.device.model_dump(include=_DEVICE_FIELDS, exclude_none=True)
            self.described = [bool(run.results), *order, facts]

    def has_tried(self, entries: Iterable[Entry]) -> bool:
        return all(entry[:7] in self.windows for entry in entries)

    def add_entries(self, started_at: datetime, entries: Iterable[Entry]) -> None:
        at = started_at.timestamp()
        for entry in entries:
            if entry.workload in DIAGNOSTICS:
                continue
            outcome = (at, entry.verdict, entry.reason or "")
            window = self.windows.get(entry[:7]) or self.windows.setdefault(entry[:7], Window(outcome))
            burst = load = None
            if entry.rate and entry.unit and entry.verdict in COUNTED:
                doubts = entry.flags and " ".join(sorted(DOUBTFUL_FLAGS.intersection(entry.flags.split())))
                burst = (at, entry.rate, entry.end_to_end_rate or 0, entry.watts or 0, entry.unit, doubts)
                if entry.sustained_rate:
                    load = (at, entry.sustained_rate, entry.sustained_watts or 0)
            window.add(outcome, burst, load)

    @property
    def machine_id(self) -> str | None:
        return self.latest[2] if self.latest else None

    @property
    def facts(self) -> report.Device:
        return report.Device.model_validate(self.described[3] | {"unreachable": self.latest[4]})

    def record(self, key: int, card: Card, checked_origin: Origin = "measured") -> DeviceRecord:
        windows = {
            Series(*case[:6], checked_origin if case[6] else "imported"): window
            for case, window in self.windows.items()
        }
        return DeviceRecord(
            key=key,
            facts=self.facts,
            card=card,
            origin=checked_origin if self.measured else "imported",
            machine_id=self.latest[2],
            software=self.latest[3],
            first_run_at=_time(self.first_run_at),
            last_run_at=_time(self.latest[0]),
            last_run_id=UUID(self.latest[1]),
            run_count=self.run_count,
            figures=FigureTable({s: figure for s, w in windows.items() if (figure := w.figure)}),
            gaps={series: gap for series, window in windows.items() if (gap := window.gap)},
        )

    def pack(self) -> bytes:
        windows = [(key, w.latest, w.bursts, w.loads) for key, w in self.windows.items()]
        return zlib.compress(orjson.dumps(vars(self) | {"windows": windows}), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        fields = orjson.loads(zlib.decompress(packed))
        fields["windows"] = {
            tuple(key): Window(tuple(latest), list(map(tuple, bursts)), list(map(tuple, loads)))
            for key, latest, bursts, loads in fields["windows"]
        }
        return cls(**fields)


@dataclass
class MachineState:
    measured: bool = False
    withdrawn: bool = False  # Every run is retracted.
    first_run_at: float = math.inf
    last_contact: float = 0
    # The latest run's time and id, then the name, labels and OS that it gave.
    latest: list[Any] = field(default_factory=list)

    def add_run(self, run: report.Run, received_at: datetime) -> None:
        order = [run.started_at.timestamp(), str(run.id)]
        self.measured |= not is_imported(run)
        self.first_run_at = min(self.first_run_at, run.started_at.timestamp())
        self.last_contact = max(self.last_contact, received_at.timestamp())
        if order > self.latest[:2]:
            self.latest = [*order, run.machine.name, run.machine.labels, run.machine.os]

    @property
    def name(self) -> str | None:
        return self.latest[2] if self.latest else None

    def record(self, machine_id: str, alias: str | None, retired_at: datetime | None) -> MachineRecord:
        last_run_at, _, name, labels, os = self.latest
        # A machine that measures and reports again is back in service; a late delivery is not that.
        active_at = min(last_run_at, self.last_contact)
        return MachineRecord(
            id=machine_id,
            name=alias or name,
            labels=labels,
            os=os,
            origin="measured" if self.measured else "imported",
            first_run_at=_time(self.first_run_at),
            last_run_at=_time(last_run_at),
            last_contact=_time(self.last_contact),
            retired=self.withdrawn or (retired_at is not None and retired_at.timestamp() >= active_at),
        )

    def pack(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls(**orjson.loads(packed))


def _time(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)
