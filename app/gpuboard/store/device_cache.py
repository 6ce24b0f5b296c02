"""What is kept of each device and machine so that no read has to walk their history.

Runs are merged in one at a time, and any order of arrival gives the same state. Only the placements of a
device that has moved must be read anew after a late run.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Self
from uuid import UUID

import msgspec

from gpuagent import report
from gpuboard.catalog import Card
from gpuboard.figures import FigureTable, Gap, Origin, Series
from gpuboard.figures.window import Window
from gpuboard.lab import DeviceRecord, MachineRecord, Placement
from gpuboard.store.result_rows import is_imported

_DEVICE_FIELDS = set(report.Device.model_fields) - {"unreachable"}
_MOST_PLACEMENTS = 100  # A card in a virtual machine may have another address at each start.


def joined(placements: Iterable[Placement]) -> tuple[Placement, ...]:
    """With neighbours in one place made one. An unreachable card may not know its slot, and has not moved."""
    whole: list[Placement] = []
    for new in sorted(placements, key=attrgetter("first_run_at")):
        old = whole[-1] if whole else None
        if old and old.machine_id == new.machine_id and (old.slot == new.slot or not (old.slot and new.slot)):
            last_run_at, count = max(old.last_run_at, new.last_run_at), old.run_count + new.run_count
            whole[-1] = Placement(old.machine_id, old.slot or new.slot, old.first_run_at, last_run_at, count)
        else:
            whole.append(new)
    return tuple(whole[-_MOST_PLACEMENTS:])


class RunStamp(msgspec.Struct, order=True):
    started_at: datetime
    id: UUID

    @classmethod
    def of(cls, run: report.Run) -> Self:
        return cls(run.started_at.astimezone(UTC), run.id)


class _State(msgspec.Struct):
    measured: bool
    first_run_at: datetime
    latest: RunStamp

    def pack(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return msgspec.json.decode(packed, type=cls)


class Description(msgspec.Struct):
    run: RunStamp
    had_results: bool  # An unreachable card tells less.
    facts: dict[str, Any]


class DeviceState(_State):
    run_count: int
    description: Description
    placements: tuple[Placement, ...]
    # As of the latest run.
    software: dict[str, str]
    unreachable: str | None

    @classmethod
    def of(cls, run: report.Run) -> Self:
        stamp = RunStamp.of(run)
        facts = run.device.model_dump(include=_DEVICE_FIELDS, exclude_none=True)
        return cls(
            measured=not is_imported(run),
            first_run_at=stamp.started_at,
            latest=stamp,
            run_count=1,
            description=Description(stamp, bool(run.results), facts),
            placements=(
                Placement(run.machine.id, run.device.pci_address, stamp.started_at, stamp.started_at),
            ),
            software=run.software,
            unreachable=run.device.unreachable,
        )

    def merged(self, other: Self | None) -> Self:
        if other is None:
            return self
        return msgspec.structs.replace(
            self if self.latest > other.latest else other,
            measured=self.measured or other.measured,
            first_run_at=min(self.first_run_at, other.first_run_at),
            run_count=self.run_count + other.run_count,
            description=max(self.description, other.description, key=lambda one: (one.had_results, one.run)),
            placements=joined(self.placements + other.placements),
        )

    @property
    def facts(self) -> report.Device:
        return report.Device.model_validate(self.description.facts | {"unreachable": self.unreachable})

    def record(
        self,
        key: int,
        card: Card,
        windows: Mapping[Series, Window | None],
        previous: DeviceRecord | None = None,
        origin: Origin = "measured",
        retired_at: datetime | None = None,
    ) -> DeviceRecord:
        """`windows` are those that changed since the `previous` record."""
        figures = {series: figure for series, one in windows.items() if one and (figure := one.figure)}
        gaps: dict[Series, Gap] = {series: gap for series, one in windows.items() if one and (gap := one.gap)}
        if previous:
            figures |= {
                series: previous.figures[series] for series in previous.figures if series not in windows
            }
            gaps |= {series: gap for series, gap in previous.gaps.items() if series not in windows}
        return DeviceRecord(
            key=key,
            facts=self.facts,
            card=card,
            origin=origin if self.measured else "imported",
            placements=self.placements,
            software=self.software,
            first_run_at=self.first_run_at,
            last_run_at=self.latest.started_at,
            last_run_id=self.latest.id,
            run_count=self.run_count,
            figures=FigureTable(figures),
            gaps=dict(sorted(gaps.items())),
            retired=retired_at is not None and not self._has_measured_since(retired_at),
        )

    def _has_measured_since(self, time: datetime) -> bool:
        """A dead card that is left in its slot goes on being reported, without results."""
        return self.description.had_results and self.description.run.started_at > time


class MachineState(_State):
    last_contact: datetime
    # As of the latest run.
    name: str
    labels: dict[str, str]
    os: str | None
    withdrawn: bool = False  # Every run is retracted.

    @classmethod
    def of(cls, run: report.Run, received_at: datetime) -> Self:
        stamp = RunStamp.of(run)
        return cls(
            measured=not is_imported(run),
            first_run_at=stamp.started_at,
            latest=stamp,
            last_contact=received_at.astimezone(UTC),
            name=run.machine.name,
            labels=run.machine.labels,
            os=run.machine.os,
        )

    def merged(self, other: Self | None) -> Self:
        if other is None or other.withdrawn:
            return self
        return msgspec.structs.replace(
            self if self.latest > other.latest else other,
            measured=self.measured or other.measured,
            first_run_at=min(self.first_run_at, other.first_run_at),
            last_contact=max(self.last_contact, other.last_contact),
        )

    def record(self, machine_id: str, alias: str | None, retired_at: datetime | None) -> MachineRecord:
        # A machine that measures and reports again is back in service; a late delivery is not that.
        active_at = min(self.latest.started_at, self.last_contact)
        return MachineRecord(
            id=machine_id,
            name=alias or self.name,
            labels=self.labels,
            os=self.os,
            origin="measured" if self.measured else "imported",
            first_run_at=self.first_run_at,
            last_run_at=self.latest.started_at,
            last_contact=self.last_contact,
            retired=self.withdrawn or (retired_at is not None and retired_at >= active_at),
        )
