"""From the APIs' answers to this machine's devices, each with a lasting id."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import psutil

from gpuagent.definitions import BackendName
from gpuagent.devices import Found, advice
from gpuagent.devices.cards import Card, join, model_key
from gpuagent.devices.cpu import cpu_model, usable_cores
from gpuagent.devices.pci import model_name
from gpuagent.devices.sighting import NVIDIA, UNKNOWN_DOMAIN, tidy
from gpuagent.devices.survey import Survey, take_survey
from gpuagent.files import read_fact, write_durably
from gpuagent.machine import digest
from gpuagent.report import Device

_REMEMBERED = {"id", "name", "sm_count", "chip", "compute_capability"}


def discover(machine_id: str, state_dir: Path | None = None) -> list[Found]:
    """GPUs in PCI order, then the CPU. With `state_dir`, a card keeps its id when its driver breaks."""
    return identify(take_survey(), machine_id, state_dir)


def identify(survey: Survey, machine_id: str, state_dir: Path | None = None) -> list[Found]:
    cards = join(survey)
    facts = [_facts(card, id_) for card, id_ in zip(cards, _ids(cards, machine_id), strict=True)]
    if state_dir:
        facts = _remember(cards, facts, state_dir / "cards.json")
    gpus = [_gpu(card, device, survey) for card, device in zip(cards, facts, strict=True)]
    return [*gpus, _cpu(survey, machine_id)]


def matching(devices: Sequence[Found], selector: str) -> list[Found]:
    """By index in the list, by id, or by part of the name. A number past the list's end is part of a name."""
    wanted = selector.strip().lower()
    exact = [each for index, each in enumerate(devices) if wanted in (str(index), each.facts.id.lower())]
    if exact or re.fullmatch(r"\d{0,2}", wanted):
        return exact
    if wanted in ("cpu", "gpu"):
        return [each for each in devices if each.facts.kind == wanted]
    return [each for each in devices if _squeeze(wanted) in _squeeze(each.facts.name)]


def _squeeze(name: str) -> str:
    return re.sub(r"\((r|tm)\)|[\s_-]", "", name.lower()) or name


def _ids(cards: list[Card], machine_id: str) -> list[str]:
    ids = []
    twins: Counter[tuple[str | None, str]] = Counter()
    for card in cards:
        place = card.pci_address, card.slot.model if card.slot else model_key(card.name or "")
        twins[place] += 1
        ids.append(card.uuid or f"gpu-{digest(machine_id, *place, twins[place])}")
    return ids


def _facts(card: Card, device_id: str) -> Device:
    name = card.name or (card.slot and (card.slot.name or model_name(card.slot.model)))
    unknown = tidy(f"Unknown {card.vendor or ''} GPU {card.slot.model if card.slot else ''}")
    return Device(
        id=device_id,
        kind="gpu",
        name=name or unknown,
        vendor=card.vendor,
        pci_address=card.pci_address and card.pci_address.removeprefix(f"{UNKNOWN_DOMAIN}:"),
        **card.facts,
    )


def _remember(cards: list[Card], facts: list[Device], path: Path) -> list[Device]:
    """Without its driver a card has no UUID, and would be reported as a stranger."""
    known = {}
    with contextlib.suppress(ValueError):
        known = json.loads(read_fact(path))
    before, recalled = dict(known), []
    for card, device in zip(cards, facts, strict=True):
        if card.slot and not device.partition:
            key = f"{card.slot.address} {card.slot.model}"
            if card.sightings:
                known[key] = device.model_dump(include=_REMEMBERED)
            else:
                device = device.model_copy(update=known.get(key))
        recalled.append(device)
    if known != before:
        with contextlib.suppress(OSError):
            write_durably(path, json.dumps(known))
    return recalled


def _gpu(card: Card, facts: Device, survey: Survey) -> Found:
    routes: dict[BackendName, str] = {}
    missing: dict[BackendName, str] = {}
    no_driver = advice.why_no_driver(card, survey)
    cuda, opencl, nvml = card.seen_by("cuda"), card.seen_by("opencl"), card.seen_by("nvml")
    if card.vendor == NVIDIA:
        if reason := no_driver or advice.why_no_cuda(card, survey):
            missing["cuda"] = reason
        elif cuda:
            routes["cuda"] = cuda.route
    if opencl:
        routes["opencl"] = opencl.route
    else:
        missing["opencl"] = no_driver or advice.why_no_opencl(card.vendor, survey)
    if not routes:
        facts = facts.model_copy(update={"unreachable": " ".join(dict.fromkeys(missing.values()))})
    return Found(facts, routes, missing, nvml.uuid if nvml else None)


def _cpu(survey: Survey, machine_id: str) -> Found:
    name, cores = cpu_model(), usable_cores()
    facts = Device(
        id=f"cpu-{digest(machine_id, name, cores)}",
        kind="cpu",
        name=name,
        sm_count=cores,
        memory_bytes=psutil.virtual_memory().total,
    )
    opencl = next((device for device in survey.opencl_devices if device.is_cpu and not device.problem), None)
    if opencl:
        return Found(facts, {"cpu": "", "opencl": opencl.route})
    return Found(facts, {"cpu": ""}, {"opencl": advice.why_no_opencl_on_cpu(survey)})
