"""What a report is made from: the lab's database, or files, which become a lab in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from gpuagent import report
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.figures import Verdict
from gpuboard.lab import CardRecord, DeviceRecord, Lab, MachineRecord
from gpuboard.store import Store, windows
from gpuboard.store.device_cache import DeviceState, MachineState
from gpuboard.store.filing import parse_stored
from gpuboard.store.result_rows import judged_results
from gpuboard.store.runs import reported_names
from gpuboard.store.snapshot import empty_snapshot
from gpuboard.store.verifications import latest_slots
from gpuboard.views.comparison import MAX_CARDS


@dataclass(frozen=True)
class ReportInput:
    """`cards` gives, for each card that has devices, the slugs of its rows: one, or one a file."""

    lab: Lab
    cards: dict[str, list[str]]
    # By device. A database gives only each case's latest.
    verdicts: dict[int, Counter[Verdict]]
    file_count: int = 0
    # By machine: what else its runs call it or its parts, beside what the lab's records hold.
    other_names: dict[str, set[str]] = field(default_factory=dict)
    verifications: list[list[report.Run]] = field(default_factory=list)


def of_lab(store: Store, machines: Sequence[str]) -> ReportInput:
    """The cards that the lab has benchmarked, or else the latest verification of each of `machines`."""
    lab = store.lab()
    own = [device for device in lab.devices.values() if device.origin != "reference"]
    tried = (device.card.slug for device in own if device.figures or device.gaps or device.facts.unreachable)
    names = defaultdict[str, set[str]](set)
    for machine_id, name in reported_names(store):
        names[machine_id] |= _host_names(name)
    return ReportInput(
        lab=lab,
        cards={} if machines else {slug: [slug] for slug in tried},
        verdicts={device.key: Counter(gap.verdict for gap in device.gaps.values()) for device in own},
        other_names=names,
        verifications=[_verified_runs(store, lab.machine(name)) for name in dict.fromkeys(machines)],
    )


def _verified_runs(store: Store, machine: MachineRecord) -> list[report.Run]:
    if not (slots := latest_slots(store, machine.id)):
        raise Problem(404, f"{machine.name} has sent no verification. Run gpuagent verify on it.")
    return [parse_stored(slot.body).model_copy(update={"started_at": slot.started_at}) for slot in slots]


@dataclass
class _Device:
    """Runs are merged in as they are read, so that many take no more memory than a few."""

    file: str
    card: catalog.Card
    state: DeviceState | None = None
    cases: windows.Windows = field(default_factory=dict)
    verdicts: Counter[Verdict] = field(default_factory=Counter)

    def add(self, run: report.Run) -> None:
        results = judged_results(run, self.card)
        self.state = DeviceState.of(run).merged(self.state)
        self.verdicts.update(result.verdict for result in results)
        for series, window in windows.windows_of(run.started_at, results).items():
            if self.cases.setdefault(series, window) is not window:
                self.cases[series].merge(window)


class FileReader:
    """Ids and host names mean something only within their file: two friends may both have a "localhost"."""

    def __init__(self) -> None:
        self._file_count = 0
        self._seen: set[tuple[UUID, datetime, str]] = set()
        self._devices: dict[tuple[str, str, str], _Device] = {}
        self._machines: dict[str, MachineState] = {}
        self._names: dict[str, set[str]] = defaultdict(set)
        self._verifications: dict[UUID, list[report.Run]] = defaultdict(list)

    def read(self, title: str, runs: Iterable[report.Run]) -> int:
        """Counts the runs that were left out, since they had been read before."""
        self._file_count += 1
        repeats = 0
        for run in runs:
            mark = (run.id, run.started_at, run.device.id)
            if mark in self._seen:
                repeats += 1
            elif run.verification:
                self._verifications[run.verification.id].append(run)
            else:
                self._add(title, run)
            self._seen.add(mark)
        return repeats

    def _add(self, file: str, run: report.Run) -> None:
        machine_id = f"{self._file_count}/{run.machine.id}/{run.machine.name}"
        self._names[machine_id] |= names_in(run)
        run = run.model_copy(update={"machine": run.machine.model_copy(update={"id": machine_id})})
        machine = MachineState.of(run, run.started_at)
        self._machines[machine_id] = machine.merged(self._machines.get(machine_id))
        card = catalog.identify(run.device)
        self._devices.setdefault((machine_id, run.device.id, card.slug), _Device(file, card)).add(run)

    def evidence(self) -> ReportInput:
        fuller = catalog.fuller_cards(device.card for device in self._devices.values())
        by_card: dict[catalog.Card, dict[str, list[DeviceRecord]]] = {}
        cards, verdicts = dict[str, catalog.Card](), {}
        for key, device in enumerate(self._devices.values()):
            assert device.state
            card = fuller.get(device.card.slug, device.card)
            # An unlisted card's devices may describe it differently.
            card = cards.setdefault(card.slug, card)
            record = device.state.record(key, card, device.cases)
            by_card.setdefault(card, {}).setdefault(device.file, []).append(record)
            verdicts[key] = device.verdicts
        rows = {card.slug: _rows(card, by_file) for card, by_file in by_card.items()}
        records = {row.slug: row for of_card in rows.values() for row in of_card}
        devices = {device.key: device for row in records.values() for device in row.devices}
        # A file's card stands on the file's timings, which reference runs would outrank if imported.
        shipped = empty_snapshot().lab
        machines = {key: state.record(key, None, None) for key, state in self._machines.items()}
        return ReportInput(
            lab=Lab(0, {**shipped.devices, **devices}, {**shipped.cards, **records}, machines, prices={}),
            cards={slug: [row.slug for row in of_card] for slug, of_card in rows.items()},
            verdicts=verdicts,
            file_count=self._file_count,
            other_names=self._names,
            verifications=list(self._verifications.values()),
        )


def _rows(card: catalog.Card, by_file: dict[str, list[DeviceRecord]]) -> list[CardRecord]:
    """Friends who own the same card want to see both. More files than a comparison holds are a fleet."""
    if not 1 < len(by_file) <= MAX_CARDS:
        return [CardRecord(card, tuple(device for devices in by_file.values() for device in devices))]
    rows = []
    for number, (file, devices) in enumerate(by_file.items(), 1):
        own = card.model_copy(update={"slug": f"{card.slug}~{number}", "name": f"{card.name} ({file})"})
        rows.append(CardRecord(own, tuple(replace(device, card=own) for device in devices)))
    return rows


def names_in(run: report.Run) -> set[str]:
    """All that identifies the run, its machine and its device."""
    machine, serial = run.machine, run.health and run.health.serial
    ids = (run.id, run.verification and run.verification.id, machine.id, run.device.id, serial)
    return {*_host_names(machine.name), *machine.labels.values(), *map(str, filter(None, ids))}


def _host_names(name: str) -> set[str]:
    """With and without its domain."""
    return {name, name.partition(".")[0]}
