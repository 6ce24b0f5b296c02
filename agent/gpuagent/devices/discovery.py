"""From the APIs' answers to this machine's devices, each with a lasting id."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import psutil

from gpuagent.definitions import BackendName
from gpuagent.devices import LocalDevice, advice
from gpuagent.devices.api_device import NVIDIA, UNKNOWN_DOMAIN, tidy
from gpuagent.devices.cpu import cpu_model, usable_cores
from gpuagent.devices.pci import model_name
from gpuagent.devices.physical_gpu import PhysicalGpu, join, model_key
from gpuagent.devices.probes import ProbeResults, probe_apis
from gpuagent.errors import AgentError, Exit
from gpuagent.report import Device
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.privacy import digest

_REMEMBERED = {"id", "name", "sm_count", "chip", "compute_capability"}


def discover(machine_id: str, state_dir: Path | None = None) -> list[LocalDevice]:
    """GPUs in PCI order, then the CPU. With `state_dir`, a card keeps its id when its driver breaks."""
    return identify(probe_apis(), machine_id, state_dir)


def identify(probed: ProbeResults, machine_id: str, state_dir: Path | None = None) -> list[LocalDevice]:
    gpus = join(probed)
    facts = [_facts(gpu, id_) for gpu, id_ in zip(gpus, _ids(gpus, machine_id), strict=True)]
    if state_dir:
        facts = _remember(gpus, facts, state_dir / "cards.json")
    devices = [_gpu(gpu, device, probed) for gpu, device in zip(gpus, facts, strict=True)]
    return [*devices, _cpu(probed, machine_id)]


def matching(devices: Sequence[LocalDevice], selector: str) -> list[LocalDevice]:
    """By index in the list, by id, or by part of the name. A number past the list's end is part of a name."""
    wanted = selector.strip().lower()
    exact = [each for index, each in enumerate(devices) if wanted in (str(index), each.facts.id.lower())]
    if exact or re.fullmatch(r"\d{0,2}", wanted):
        return exact
    if wanted in ("cpu", "gpu"):
        return [each for each in devices if each.facts.kind == wanted]
    return [each for each in devices if _squeeze(wanted) in _squeeze(each.facts.name)]


def require_matching(devices: Sequence[LocalDevice], selector: str) -> list[LocalDevice]:
    if chosen := matching(devices, selector):
        return chosen
    raise AgentError(f"No device matches {selector!r}. `gpuagent devices` lists them.", Exit.USAGE)


def _squeeze(name: str) -> str:
    return re.sub(r"\((r|tm)\)|[\s_-]", "", name.lower()) or name


def _ids(gpus: list[PhysicalGpu], machine_id: str) -> list[str]:
    ids = []
    twins: Counter[tuple[str | None, str]] = Counter()
    for gpu in gpus:
        place = gpu.pci_address, gpu.slot.model if gpu.slot else model_key(gpu.name or "")
        twins[place] += 1
        ids.append(gpu.uuid or f"gpu-{digest(machine_id, *place, twins[place])}")
    return ids


def _facts(gpu: PhysicalGpu, device_id: str) -> Device:
    name = gpu.name or (gpu.slot and (gpu.slot.name or model_name(gpu.slot.model)))
    unknown = tidy(f"Unknown {gpu.vendor or ''} GPU {gpu.slot.model if gpu.slot else ''}")
    return Device(
        id=device_id,
        kind="gpu",
        name=name or unknown,
        vendor=gpu.vendor,
        pci_address=gpu.pci_address and gpu.pci_address.removeprefix(f"{UNKNOWN_DOMAIN}:"),
        **gpu.facts,
    )


def _remember(gpus: list[PhysicalGpu], facts: list[Device], path: Path) -> list[Device]:
    """Without its driver a card has no UUID, and would be reported as a stranger."""
    known = {}
    with contextlib.suppress(ValueError):
        known = json.loads(read_fact(path))
    before, recalled = dict(known), []
    for gpu, device in zip(gpus, facts, strict=True):
        if gpu.slot and not device.partition:
            key = f"{gpu.slot.address} {gpu.slot.model}"
            if gpu.api_devices:
                known[key] = device.model_dump(include=_REMEMBERED)
            else:
                device = device.model_copy(update=known.get(key))
        recalled.append(device)
    if known != before:
        with contextlib.suppress(OSError):
            write_durably(path, json.dumps(known))
    return recalled


def _gpu(gpu: PhysicalGpu, facts: Device, probed: ProbeResults) -> LocalDevice:
    routes: dict[BackendName, str] = {}
    missing: dict[BackendName, str] = {}
    no_driver = advice.why_no_driver(gpu, probed)
    cuda, opencl, nvml = gpu.seen_by("cuda"), gpu.seen_by("opencl"), gpu.seen_by("nvml")
    if gpu.vendor == NVIDIA:
        if reason := no_driver or advice.why_no_cuda(gpu, probed):
            missing["cuda"] = reason
        elif cuda:
            routes["cuda"] = cuda.route
    if opencl:
        routes["opencl"] = opencl.route
    else:
        missing["opencl"] = no_driver or advice.why_no_opencl(gpu.vendor, probed)
    routes |= {name: listed.route for name in probed.further_backends if (listed := gpu.seen_by(name))}
    if not routes:
        facts = facts.model_copy(update={"unreachable": " ".join(dict.fromkeys(missing.values()))})
    return LocalDevice(facts, routes, missing, nvml.uuid if nvml else None)


def _cpu(probed: ProbeResults, machine_id: str) -> LocalDevice:
    name, cores = cpu_model(), usable_cores()
    facts = Device(
        id=f"cpu-{digest(machine_id, name, cores)}",
        kind="cpu",
        name=name,
        sm_count=cores,
        memory_bytes=psutil.virtual_memory().total,
    )
    routes = {"cpu": ""}
    for backend, listing in probed.listings:
        for device in listing.devices:
            if device.is_cpu and not device.problem:
                routes.setdefault(backend, device.route)
    missing = {} if "opencl" in routes else {"opencl": advice.why_no_opencl_on_cpu(probed)}
    return LocalDevice(facts, routes, missing)
