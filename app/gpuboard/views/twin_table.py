"""Every device of a card against its twins at once, by the definition in `findings.twins`."""

import math
from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from gpuboard.figures import FigureTable, columns, still_measured
from gpuboard.figures.columns import Floats, Mask
from gpuboard.findings.case_groups import LARGEST_SIZES, group_cases, least_effect
from gpuboard.findings.rate_history import stack, watched_series
from gpuboard.findings.slow_devices import LEAST_GAP
from gpuboard.findings.twins import TwinRatio, gaps_to_twins
from gpuboard.lab import CardRecord, DeviceRecord, Lab, Series
from gpuboard.tasks import Task, in_order


class TwinTable:
    """Has a row a device. A task's gap is a geometric mean over its largest sizes, as a finding's is."""

    def __init__(self, devices: Sequence[DeviceRecord], in_service: list[bool]) -> None:
        self.in_service = in_service
        self.rows = {device.key: row for row, device in enumerate(devices)}
        tables = {device.figures.layout: device.figures for device in devices}
        shared = {layout: tuple(table) for layout, table in tables.items()}
        layouts = [shared[device.figures.layout] for device in devices]
        series = watched_series(layouts)
        self._columns = {one: column for column, one in enumerate(series)}
        log_rates = np.log(stack(series, layouts, [device.figures.numbers["rate"] for device in devices]))

        flagged, stale = np.zeros((2, len(devices), len(series) + 1), bool)  # The last is for the unwatched.
        for row, (device, layout) in enumerate(zip(devices, layouts, strict=True)):
            for marks, places in ((flagged, device.figures.flags), (stale, _stale_places(device))):
                if places:
                    marks[row, [self._columns.get(layout[place], -1) for place in places]] = True
        serving = np.array(in_service)[:, np.newaxis] & ~np.isnan(log_rates)
        gaps, twins = _gaps(log_rates, serving & ~flagged[:, :-1])
        if flagged.any():  # Flagged twins only stand in.
            gaps, twins = np.where(twins > 0, (gaps, twins), _gaps(log_rates, serving))
        self._medians = log_rates - gaps

        kept = ~np.isnan(gaps) & ~stale[:, :-1]
        for sweep in group_cases(series).sweeps if series else ():
            kept[:, sweep] &= np.cumsum(kept[:, sweep], axis=1) <= LARGEST_SIZES
        self.tasks = {task: column for column, task in enumerate(in_order(map(Task.of, series)))}
        members = np.eye(len(self.tasks))[[self.tasks[Task.of(one)] for one in series]]
        self._task_gaps = columns.means(np.where(kept, gaps, np.nan), members)
        self._task_twins = columns.means(np.where(kept, twins, np.nan), members)
        self._least_gaps = np.zeros(len(self.tasks))
        for one in series:
            self._least_gaps[self.tasks[Task.of(one)]] = max(LEAST_GAP, least_effect([one]))

    def ratio(self, device: DeviceRecord, task: Task) -> TwinRatio | None:
        place = self.rows[device.key], self.tasks.get(task, -1)
        if task not in self.tasks or math.isnan(gap := self._task_gaps.item(place)):
            return None
        return TwinRatio(math.exp(gap), round(self._task_twins.item(place)))

    def slowness(self, device: DeviceRecord, task: Task) -> float:
        """The gap as a multiple of the least that counts as slow. It is negative for a faster device."""
        column = self.tasks[task]
        return float(-self._task_gaps.item(self.rows[device.key], column) / self._least_gaps.item(column))

    @cached_property
    def greatest_slowness(self) -> list[float]:
        """For each row."""
        greatest: list[float] = np.fmax.reduce(-self._task_gaps / self._least_gaps, 1, initial=0).tolist()
        return greatest

    def twins_rate(self, device: DeviceRecord, series: Series) -> float | None:
        """Their median."""
        if series not in self._columns:
            return None
        median = self._medians.item(self.rows[device.key], self._columns[series])
        return None if math.isnan(median) else math.exp(median)


_tables: WeakKeyDictionary[CardRecord, TwinTable] = WeakKeyDictionary()
_tables_of_lab: WeakKeyDictionary[Lab, dict[str, TwinTable]] = WeakKeyDictionary()
_stale: WeakKeyDictionary[DeviceRecord, tuple[int, ...]] = WeakKeyDictionary()


def twin_table(lab: Lab, slug: str) -> TwinTable:
    """It is kept until one of the card's devices changes, or enters or leaves service."""
    known = _tables_of_lab.setdefault(lab, {})
    if slug not in known:
        card = lab.cards[slug]
        in_service = [lab.is_in_service(device) for device in card.devices]
        if card not in _tables or _tables[card].in_service != in_service:
            _tables[card] = TwinTable(card.devices, in_service)
        known[slug] = _tables[card]
    return known[slug]


def _gaps(log_rates: Floats, counted: Mask) -> tuple[Floats, Floats]:
    """Each element's gap to the others of its column that are counted, and how many those are."""
    peers = np.where(counted, log_rates, np.nan)
    gaps = gaps_to_twins(peers)
    if (outside := ~counted & ~np.isnan(log_rates)).any():
        gaps = np.where(outside, log_rates - columns.quantile(peers), gaps)
    return gaps, (columns.filled(peers) - counted).astype(float)


def _stale_places(device: DeviceRecord) -> tuple[int, ...]:
    if (places := _stale.get(device)) is None:
        places = _stale[device] = _no_longer_measured(device.figures)
    return places


def _no_longer_measured(figures: FigureTable) -> tuple[int, ...]:
    """Figures from the same runs stand or fall together, so one of each is asked about."""
    if len(set(figures.times)) <= 1:
        return ()
    sources = list(zip(figures.times, figures.numbers["count"].tolist(), strict=True))
    examples = dict(zip(sources, figures, strict=True))
    current = still_measured({series: figures[series] for series in examples.values()})
    return tuple(place for place, source in enumerate(sources) if examples[source] not in current)
