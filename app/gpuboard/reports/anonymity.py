"""Taking out host names, labels, serials and ids before any view is made, so that none can show them."""

import re
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from gpuagent import report
from gpuboard.figures import FigureTable, Series
from gpuboard.lab import CardRecord, DeviceRecord, Lab
from gpuboard.reports.evidence import ReportInput, names_in

_HIDDEN = "…"
# A shorter name tells nothing, and would take the "1" out of every number.
_SHORTEST_NAME = 3
# UUIDs and paths, which name users and other hosts.
_PRIVATE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![\w/<])(~?/|[a-z]:\\|\\\\)[^\s'\"`]+", re.IGNORECASE
)
_FILE = "the file "


def anonymous(evidence: ReportInput) -> ReportInput:
    verifications = [_anonymous_node(runs, number) for number, runs in enumerate(evidence.verifications, 1)]
    return replace(evidence, lab=_anonymous_lab(evidence), verifications=verifications, other_names={})


def _without(names: Iterable[str], words: str) -> str:
    folded = words.lower()
    found = (name for name in names if len(name) >= _SHORTEST_NAME and name.lower() in folded)
    for name in sorted(found, key=len, reverse=True):
        words = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", _HIDDEN, words, flags=re.IGNORECASE)
    return _PRIVATE.sub(_HIDDEN, words)


def _anonymous_lab(evidence: ReportInput) -> Lab:
    lab, devices = evidence.lab, dict(evidence.lab.devices)
    for device in lab.devices.values():
        if device.origin != "reference":
            machine = lab.machines[device.machine_id]
            names = {device.id, machine.id, machine.name, *machine.labels.values()}
            names |= evidence.other_names.get(machine.id, set())
            devices[device.key] = _anonymous_device(device, names)
    return replace(
        lab,
        devices=devices,
        cards={
            slug: CardRecord(record.card, tuple(devices[device.key] for device in record.devices))
            for slug, record in lab.cards.items()
        },
        machines={
            machine.id: replace(machine, name=f"machine {number}", labels={})
            for number, machine in enumerate(lab.machines.values(), 1)
        },
    )


def _anonymous_device(device: DeviceRecord, names: set[str]) -> DeviceRecord:
    """A failure's reason is dropped whole, since a driver's message may hold anything."""
    written = {series.implementation for series in (*device.figures, *device.gaps)}
    shown = {words: _without(names, words) for words in written}

    def renamed(series: Series) -> Series:
        return msgspec.structs.replace(series, implementation=shown[series.implementation])

    figures = device.figures
    if set(shown.values()) != written:
        figures = FigureTable({renamed(series): figure for series, figure in figures.items()})
    return replace(
        device,
        facts=_anonymous_facts(device.facts, names, "device"),
        software={name: _without(names, version) for name, version in device.software.items()},
        figures=figures,
        gaps={renamed(series): gap._replace(reason=None) for series, gap in device.gaps.items()},
    )


def _anonymous_facts(device: report.Device, names: set[str], title: str) -> report.Device:
    driver = device.driver and _without(names, device.driver)
    return device.model_copy(update={"id": title, "driver": driver})


def _anonymous_node(runs: list[report.Run], number: int) -> list[report.Run]:
    """Faults keep their words, which are what an acceptance report is for."""
    names = set[str]().union(*map(names_in, runs))
    baselines = (run.verification.baseline or "" for run in runs if run.verification)
    names |= {baseline.removeprefix(_FILE) for baseline in baselines if baseline.startswith(_FILE)}

    def cleaned[Part: report.Document](part: Part, *fields: str, **changes: object) -> Part:
        texts = {name: _without(names, words) for name in fields if (words := getattr(part, name))}
        return part.model_copy(update=texts | changes)

    def faults(found: list[report.Fault]) -> list[report.Fault]:
        return [cleaned(fault, "reason", "advice") for fault in found]

    def anonymous_run(run: report.Run, slot: int) -> report.Run:
        verification = run.verification and cleaned(
            run.verification,
            "baseline",
            faults=faults(run.verification.faults),
            node_faults=faults(run.verification.node_faults),
            loads=[cleaned(load, "setup") for load in run.verification.loads],
        )
        return cleaned(
            run,
            machine=report.Machine(id="node", name=f"node {number}"),
            device=_anonymous_facts(run.device, names, f"device {slot}"),
            software={name: _without(names, version) for name, version in run.software.items()},
            health=run.health and cleaned(run.health, serial=None),
            verification=verification,
        )

    return [anonymous_run(run, slot) for slot, run in enumerate(runs, 1)]
