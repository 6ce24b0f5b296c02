"""From timings to runs: one for each card, machine and date, with a case's timings as its samples."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple, Self
from uuid import UUID

from gpuagent import report
from gpuagent.definitions import Precision
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.importers.plausibility import refuse_impossible
from gpuboard.importers.timings import MAX_TIMINGS, FilePosition, ImportedTiming, too_many_timings
from gpuboard.lab import Lab
from gpuboard.store.card_overrides import corrected
from gpuboard.store.imports import StoredTiming

MAX_RUNS = 1000


class ImportedCase(NamedTuple):
    workload: str
    precision: Precision
    size: int
    implementation: str

    @classmethod
    def of(cls, source: ImportedTiming | StoredTiming | report.Result) -> Self:
        return cls(source.workload, source.precision, source.size, source.implementation)


@dataclass(frozen=True)
class DraftResult:
    positions: list[FilePosition]
    result: report.Result


@dataclass(frozen=True)
class DraftRun:
    """What a file says of one card, machine and date, whether or not the lab has it already."""

    card: catalog.Card
    machine_name: str | None
    date: datetime | None
    machine: report.Machine
    device: report.Device
    results: list[DraftResult]
    version_note: str | None

    def run(self, run_id: UUID, results: list[report.Result]) -> report.Run:
        started_at = self.date or datetime.now(UTC)
        return report.Run(
            schema=1,
            id=run_id,
            started_at=started_at,
            machine=self.machine,
            device=self.device,
            results=results,
        )


class _RunKey(NamedTuple):
    slug: str
    machine: str | None
    date: datetime | None
    device_mark: str | None
    driver: str | None


def draft_runs(timings: list[ImportedTiming], lab: Lab) -> list[DraftRun]:
    if len(timings) > MAX_TIMINGS:
        raise too_many_timings()
    card_called = cache(catalog.CardFinder(record.card for record in lab.cards.values()).find)
    cards: dict[str, catalog.Card] = {}
    groups: dict[_RunKey, dict[ImportedCase, list[ImportedTiming]]] = {}
    for timing in timings:
        own = timing.device
        try:
            card = corrected(catalog.identify(own), lab.matches) if own else card_called(timing.card)
        except ValueError as error:
            raise timing.position.problem("card", str(error)) from None
        cards.setdefault(card.slug, card)
        key = _RunKey(
            card.slug, timing.machine, timing.date, own.id if own else None, own.driver if own else None
        )
        cases = groups.setdefault(key, {})
        cases.setdefault(ImportedCase.of(timing), []).append(timing)
        if len(groups) > MAX_RUNS or len(cases) > report.MAX_RESULTS:
            limit = (
                f"{MAX_RUNS:,} combinations of card, machine and date, with {report.MAX_RESULTS:,} cases each"
            )
            raise Problem(413, f"A file may hold {limit}. Split it.")
    known_ids = {device.id for device in lab.devices.values()}
    drafts = []
    for key, cases in groups.items():
        card, first = cards[key.slug], next(iter(cases.values()))[0]
        if first.device:
            device = first.device.model_copy(update={"id": _id(first.device.id, first.device.name)})
        else:
            device = _device(card, _device_id(key.slug, key.machine, lab, known_ids), lab)
        machine = report.Machine(id=_id(key.machine or ""), name=key.machine or "imported")
        results = [_draft_result(samples, device, card) for samples in cases.values()]
        note = None if first.device else catalog.version_note(first.card, card)
        drafts.append(DraftRun(card, key.machine, key.date, machine, device, results, note))
    return drafts


def _draft_result(samples: list[ImportedTiming], device: report.Device, card: catalog.Card) -> DraftResult:
    first, last = samples[0], samples[-1]
    if len(samples) > report.MAX_SAMPLES:
        position = samples[report.MAX_SAMPLES].position
        raise position.problem("seconds", f"one case keeps at most {report.MAX_SAMPLES} timings")
    if first.position.sheet != last.position.sheet:
        # It may be a corrected copy of the sheet, whose times must not be mixed with the wrong ones.
        message = (
            f"sheet {first.position.sheet!r} times the same case; keep one, or give them different dates"
        )
        raise last.position.problem("seconds", message)
    result = first.result([sample.seconds for sample in samples])
    refuse_impossible(min(samples, key=lambda sample: sample.seconds), device, card)
    return DraftResult([sample.position for sample in samples], result)


def _device_id(slug: str, machine: str | None, lab: Lab, known_ids: set[str]) -> str:
    """Timings that were imported before the card had this slug are still the same device's."""
    earlier = (_id(machine or "", former) for former, now in lab.former_slugs.items() if now == slug)
    return next((one for one in earlier if one in known_ids), _id(machine or "", slug))


def _device(card: catalog.Card, device_id: str, lab: Lab) -> report.Device:
    """A device that the catalogue will file under the card. It is never one of the lab's own."""
    if not card.listed and card.slug in lab.cards:
        own = {"id": device_id, "driver": None, "pci_address": None, "unreachable": None}
        return lab.cards[card.slug].devices[0].facts.model_copy(update=own)
    return report.Device(
        id=device_id,
        kind=card.kind,
        name=card.name[: report.MAX_NAME_LENGTH],
        sm_count=card.sm_count,
        compute_capability=card.specs.compute_capability,
        memory_bandwidth=card.specs.bandwidth_gb_s and card.specs.bandwidth_gb_s * 1e9,
    )


def _id(*parts: str) -> str:
    return f"imported-{hashlib.sha256(chr(0).join(parts).encode()).hexdigest()[:16]}"
