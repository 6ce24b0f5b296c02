"""Every device of a card against its twins at once, by the definition in `findings.twins`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from gpuboard.figures import FigureTable, columns, still_measured
from gpuboard.figures.columns import Floats, Mask
from gpuboard.findings.case_groups import LARGEST_SIZES, group_cases, least_effect
from gpuboard.findings.rate_history import watched_series
from gpuboard.findings.slow_devices import LEAST_GAP
from gpuboard.findings.twins import TwinRatio, gaps_to_twins
from gpuboard.lab import CardRecord, DeviceRecord, Lab, Series
from gpuboard.tasks import Task


class TwinTable:
    """Has a row a device. A task's gap is a geometric mean over its largest sizes, as a finding's is."""

    def __init__(self, devices: Sequence[DeviceRecord], in_service: list[bool]) -> None:
        self.in_service = in_service
        self.rows = {device.key: row for row, device in enumerate(devices)}
        series, log_rates = _log_rates(devices)
        self._columns = {one: column for column, one in enumerate(series)}
        flagged = self._mask(devices, [device.figures.flags for device in devices])
        serving = np.array(in_service)[:, np.newaxis] & ~np.isnan(log_rates)
        is_twin = serving.any(axis=1)
        self._twin_counts: list[int] = (is_twin.sum() - is_twin).tolist()
        gaps, twins = _gaps(log_rates, serving & ~flagged)
        # Flagged twins only stand in.
        if (few := flagged.any(axis=0) & (twins == 0).any(axis=0)).any():
            clean = gaps[:, few], twins[:, few]
            gaps[:, few], twins[:, few] = np.where(
                twins[:, few] > 0, clean, _gaps(log_rates[:, few], serving[:, few])
            )
        self._medians = log_rates - gaps

        kept = ~np.isnan(gaps) & ~self._mask(devices, map(_stale_places, devices))
        for sweep in group_cases(series).sweeps if series else ():
            if len(sweep) > LARGEST_SIZES:
                kept[:, sweep] &= np.cumsum(kept[:, sweep], axis=1, dtype=np.int16) <= LARGEST_SIZES
        members = defaultdict(list)
        for column, one in enumerate(series):
            members[Task.of(one)].append(column)
        self.tasks = {task: column for column, task in enumerate(members)}
        self._task_gaps, self._task_twins = (_means(table, kept, members.values()) for table in (gaps, twins))
        self._least_gaps = np.array(
            [max(LEAST_GAP, least_effect([series[own[0]]])) for own in members.values()]
        )
        # For each row.
        slowness = -self._task_gaps / self._least_gaps
        self.greatest_slowness: list[float] = np.fmax.reduce(slowness, axis=1, initial=0).tolist()

    def _mask(self, devices: Sequence[DeviceRecord], marked: Iterable[Collection[int]]) -> Mask:
        """`marked` gives places among each device's own figures."""
        mask = np.zeros((len(devices), len(self._columns) + 1), bool, "F")  # The last is for the unwatched.
        for row, places in enumerate(marked):
            if places:
                headings = devices[row].figures.layout.headings
                mask[row, [self._columns.get(headings[place][0], -1) for place in places]] = True
        return mask[:, :-1]

    def ratio(self, device: DeviceRecord, task: Task) -> TwinRatio | None:
        place = self.rows[device.key], self.tasks.get(task, -1)
        if task not in self.tasks or math.isnan(gap := self._task_gaps.item(place)):
            return None
        return TwinRatio(math.exp(gap), round(self._task_twins.item(place)))

    def twin_count(self, device: DeviceRecord) -> int:
        """Those in service with any figure, flagged or not."""
        return self._twin_counts[self.rows[device.key]]

    def slowness(self, device: DeviceRecord, task: Task) -> float:
        """The gap as a multiple of the least that counts as slow. It is negative for a faster device."""
        column = self.tasks[task]
        return float(-self._task_gaps.item(self.rows[device.key], column) / self._least_gaps.item(column))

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


def _log_rates(devices: Sequence[DeviceRecord]) -> tuple[tuple[Series, ...], Floats]:
    """A column for each series. Twins that have run the same cases are copied in together."""
    alike = defaultdict(list)
    for row, device in enumerate(devices):
        alike[device.figures.layout].append(row)
    layouts = [(tuple(devices[rows[0]].figures), rows) for rows in alike.values()]
    series = watched_series([layout for layout, rows in layouts for _ in rows])
    column = {one: place for place, one in enumerate(series)}
    table = np.full((len(devices), len(series) + 1), np.nan, order="F")  # The last is for the unwatched.
    for layout, rows in layouts:
        rates = np.array([devices[row].figures.numbers["rate"] for row in rows])
        table[np.ix_(rows, [column.get(one, -1) for one in layout])] = np.log(rates)
    return series, table[:, :-1]


def _means(table: Floats, kept: Mask, groups: Collection[list[int]]) -> Floats:
    """For each row, the mean of what is kept in each group of columns."""
    means, values = np.full((len(table), len(groups)), np.nan), np.where(kept, table, 0)
    for place, group in enumerate(groups):
        counts = kept[:, group].sum(axis=1)
        np.divide(values[:, group].sum(axis=1), counts, out=means[:, place], where=counts > 0)
    return means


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
