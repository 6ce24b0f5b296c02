"""Everything known about one card, from every origin. The other views start from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal
from weakref import WeakKeyDictionary

from gpuagent.definitions import DOUBLE, PRECISIONS, SINGLE, WORKLOADS
from gpuboard import catalog
from gpuboard.catalog import Card, Specs
from gpuboard.errors import unknown
from gpuboard.lab import CardRecord, DeviceRecord, Gap, Lab, Series
from gpuboard.tasks import HEADLINE_TASKS, TRAINING_TASK, Task, in_order
from gpuboard.views.backends import PORTABLE, VENDORS
from gpuboard.views.shown_rate import ORIGINS, Rate, ShownOrigin, fastest, fastest_by_size

# FFT's ceiling depends on the size. This is the one size that every GPU is measured at.
CEILING_SIZE = 2048
# The workload that measures the bandwidth of device memory.
_COPY = next(
    Task(name, SINGLE) for name, kind in WORKLOADS.items() if kind.only_moves_bytes and kind.memory_passes
)
# A smaller copy is over before a fast card reaches its bandwidth.
_SATURATING_SIZE = 4096


@dataclass(frozen=True)
class CardPrice:
    dollars: float
    basis: Literal["asking", "paid", "launch"]


@dataclass(frozen=True)
class CardFacts:
    """`listed` is false where the specifications are the device's own report."""

    slug: str
    name: str
    kind: Literal["gpu", "cpu"]
    listed: bool
    sm_count: int | None
    devices: int
    origins: list[ShownOrigin]
    price: CardPrice | None
    fp32_peak: float | None
    fp64_peak: float | None
    fp64_matrix_peak: float | None
    bf16_peak: float | None
    specs: Specs


class Profile:
    def __init__(self, card: Card, record: CardRecord | None = None) -> None:
        self.card = card
        self.devices: tuple[DeviceRecord, ...] = record.devices if record else ()
        self.measured_devices = [device for device in self.devices if device.origin == "measured"]
        self.rates: dict[Task, dict[ShownOrigin, list[Rate]]] = {}
        self._specified: dict[Task, Rate | None] = {}
        self._by_size: dict[Task, dict[int, Rate]] = {}
        for series, figure in record.figures.items() if record else ():
            self._add(Task.of(series), Rate.timed(series, figure))
        for published in catalog.published_by_card().get(card.slug, ()):
            self._add(Task(published.workload, published.precision), Rate.published(published))

    def _add(self, task: Task, rate: Rate) -> None:
        self.rates.setdefault(task, {}).setdefault(rate.origin, []).append(rate)

    @cached_property
    def origins(self) -> list[ShownOrigin]:
        found = {origin for by_origin in self.rates.values() for origin in by_origin}
        has_ceiling = catalog.peak(self.card, SINGLE) is not None
        return [origin for origin in ORIGINS if origin in found or (origin == "spec" and has_ceiling)]

    def of(self, task: Task, origin: ShownOrigin) -> list[Rate]:
        return self.rates.get(task, {}).get(origin, [])

    def trusted(self, task: Task) -> list[Rate]:
        """The task's rates from the most trusted origin that has any."""
        by_origin = self.rates.get(task, {})
        return next((by_origin[origin] for origin in ORIGINS if origin in by_origin), [])

    def by_size(self, task: Task) -> dict[int, Rate]:
        if task in self.rates and task not in self._by_size:  # A comparison asks this several times a cell.
            self._by_size[task] = fastest_by_size(self.trusted(task))
        return self._by_size.get(task, {})

    def best(
        self, task: Task, origins: Iterable[ShownOrigin], backend: str | None = None, size: int | None = None
    ) -> Rate | None:
        """The best figure from the first of `origins` that has one. A ceiling holds for any backend."""
        by_origin = self.rates.get(task, {})
        for origin in origins:
            if origin == "spec":
                return self.specified(task, size) if self._runs_on(backend) else None
            if origin in by_origin:
                rates = (r for r in by_origin[origin] if backend in (None, r.backend))
                if best := fastest(r for r in rates if size in (None, r.size)):
                    return best
        return None

    def _runs_on(self, backend: str | None) -> bool:
        if backend in VENDORS:
            # A driver may give the name in full: "NVIDIA Corporation".
            return (self.card.specs.vendor or "").startswith(VENDORS[backend])
        return backend is None or backend in PORTABLE

    def specified(self, task: Task, size: int | None = None) -> Rate | None:
        if size or task.workload not in WORKLOADS or task.precision not in PRECISIONS:
            return self._ceiling(task, size, None)
        if task not in self._specified:  # Every ranking asks this of every card in the catalogue.
            self._specified[task] = self._ceiling(task, None, None)
        return self._specified[task]

    def ceiling(self, task: Task, rate: Rate) -> Rate | None:
        """What bounds this rate. One that waits on memory takes the copy bandwidth measured beside it."""
        workload = WORKLOADS.get(task.workload)
        if workload is None or rate.other_definition:
            return None
        takes_copy = workload.memory_passes and not workload.only_moves_bytes and self.card.kind == "gpu"
        return self._ceiling(task, rate.size, self._saturating_copy(rate.origin) if takes_copy else None)

    def _saturating_copy(self, origin: ShownOrigin) -> Rate | None:
        copies = fastest_by_size(self.of(_COPY, origin))
        largest = max(copies, default=0)
        return copies[largest] if largest >= _SATURATING_SIZE else None

    def _ceiling(self, task: Task, size: int | None, copy: Rate | None) -> Rate | None:
        size = size or CEILING_SIZE
        value = catalog.ceiling(self.card, task.workload, task.precision, size, copy.rate if copy else None)
        if value is None:
            return None
        workload = WORKLOADS[task.workload]
        if not workload.memory_passes or value == catalog.peak(self.card, task.precision):
            return Rate(value, workload.unit, "spec", None, None, implementation="arithmetic peak")
        return Rate(
            value,
            workload.unit,
            origin=copy.origin if copy else "spec",
            size=size if workload.arithmetic else None,  # Arithmetic grows faster with size than traffic.
            backend=None,
            implementation="measured copy bandwidth" if copy else "memory bandwidth",
        )

    def why_not(self, task: Task) -> str:
        """Why the task has no figure: what a device that tried it last said, if any has."""
        if task in self.gaps:
            return self.gaps[task].text
        lacks_hardware = self.card.specs.has_hardware(task.precision) is False
        return f"no {task.precision} hardware" if lacks_hardware else "not measured"

    @cached_property
    def gaps(self) -> dict[Task, Gap]:
        gaps: dict[Series, Gap] = {}
        for device in self.devices:
            gaps.update(device.gaps)
        # The last to be written stands: a fault before a skip, and then the smallest size.
        ordered = sorted(gaps, key=lambda series: (gaps[series].verdict != "skipped", -series.size))
        return {Task.of(series): gaps[series] for series in ordered}

    def price(self, lab: Lab, asking: float | None = None) -> CardPrice | None:
        if asking:
            return CardPrice(asking, "asking")
        if paid := lab.prices.get(self.card.slug):
            return CardPrice(paid, "paid")
        launch = self.card.specs.launch_price
        return CardPrice(launch, "launch") if launch else None

    def facts(self, lab: Lab) -> CardFacts:
        card = self.card
        has_matrix_cores = bool(card.specs.fp64_matrix_per_clock)
        return CardFacts(
            slug=card.slug,
            name=card.name,
            kind=card.kind,
            listed=card.listed,
            sm_count=card.sm_count,
            devices=len(self.measured_devices),
            origins=self.origins,
            price=self.price(lab),
            fp32_peak=catalog.peak(card, SINGLE),
            fp64_peak=catalog.peak(card, DOUBLE),
            fp64_matrix_peak=catalog.peak(card, DOUBLE, matrix=True) if has_matrix_cores else None,
            bf16_peak=catalog.peak(card, TRAINING_TASK.precision, matrix=True),
            specs=card.specs,
        )


_profiles: WeakKeyDictionary[CardRecord, Profile] = WeakKeyDictionary()


def profile_of(lab: Lab, slug: str) -> Profile:
    slug = lab.current_slug(slug)
    record = lab.cards.get(slug)
    if record is None:
        if slug not in _shipped():
            raise unknown("card", slug, lab.slugs)
        return _shipped()[slug]
    if record not in _profiles:
        _profiles[record] = Profile(record.card, record)
    return _profiles[record]


def all_profiles(lab: Lab) -> list[Profile]:
    return [profile_of(lab, slug) for slug in _shipped() | dict(lab.cards)]


def tasks_of(profiles: Iterable[Profile]) -> list[Task]:
    """The headline tasks, and any other that one of these cards has a figure for."""
    return in_order(set(HEADLINE_TASKS).union(*(profile.rates for profile in profiles)))


@cache
def _shipped() -> dict[str, Profile]:
    cards = catalog.listed_cards() | {figure.card.slug: figure.card for figure in catalog.published_figures()}
    return {slug: Profile(card) for slug, card in cards.items()}
