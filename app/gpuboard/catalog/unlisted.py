"""Cards that the catalogue lacks, named and specified from what a device reports."""

from gpuagent.report import Device
from gpuboard.catalog import names
from gpuboard.catalog.card import Card, Specs
from gpuboard.catalog.tables import index, nvidia_arithmetic, tensor_rates

# Before this compute capability, one GeForce name often covered chips of several generations.
_NAMES_FIX_THE_CHIP_SINCE = 6.0

_of_capability = index(lambda listing: filter(None, [listing.card.specs.compute_capability]))


def gpu(device: Device) -> Card:
    name = names.gpu_name(device.name, device.chip, device.pci_id)
    reused = _is_geforce(name) and float(device.compute_capability or 0) < _NAMES_FIX_THE_CHIP_SINCE
    ambiguous = reused or not names.has_model_number(device.name)
    capability = device.compute_capability if ambiguous else None
    return _card(name, names.slugify(name), device, _reported_specs(device), capability)


def variant(listed: Card, name: str, device: Device) -> Card:
    capability = device.compute_capability if _is_other_chip(listed, device) else None
    return _card(name, listed.model, device, _variant_specs(listed, device), capability)


def mig_slice(whole: Card | None, reported: str, profile: str, device: Device) -> Card:
    specs = _variant_specs(whole, device) if whole else _reported_specs(device)
    # A slice's report may give the whole card's power and bandwidth.
    specs = specs.model_copy(update={"watts": None, "bandwidth_gb_s": None})
    name = whole.name if whole else names.gpu_name(reported, device.chip)
    return _card(f"{name} MIG {profile}", whole.model if whole else names.slugify(name), device, specs)


def cpu(device: Device) -> Card:
    name, cores = names.cpu_name(device.name), device.sm_count
    model = names.slugify(name)
    suffix = f"{cores} core{'s' * (cores > 1)}" if cores else "CPU"
    return Card(
        slug=f"{model}-{names.slugify(suffix)}",
        name=f"{name} ({suffix})",
        kind="cpu",
        model=model,
        sm_count=cores,
        specs=Specs(vendor=device.vendor),
    )


def reported_memory_gb(device: Device) -> float | None:
    return _at_least(0.01, round((device.memory_bytes or 0) / 2**30, 2))


def _card(name: str, model: str, device: Device, specs: Specs, capability: str | None = None) -> Card:
    slug, count = names.slugify(name), device.sm_count
    details = []
    if count:
        slug += f"-{count}sm"
        details.append(f"{count} SM{'s' * (count > 1)}")
    if capability:
        slug += f"-cc{capability.replace('.', '')}"
        details.append(f"compute {capability}")
    name = f"{name} ({', '.join(details)})" if details else name
    return Card(slug=slug, name=name, model=model, sm_count=count, specs=specs)


def _is_other_chip(listed: Card, device: Device) -> bool:
    return device.compute_capability not in (None, listed.specs.compute_capability)


def _is_geforce(name: str) -> bool:
    return "geforce" in name.lower() and "titan" not in name.lower()


def _variant_specs(listed: Card, device: Device) -> Specs:
    """A variant has its namesake's kind of SM. Its memory, power and price are its own."""
    inherited = listed.specs.model_dump(
        exclude={"year", "memory_gb", "bandwidth_gb_s", "watts", "launch_price", "note", "chip"}
    )
    reported = _reported_specs(device).model_dump(exclude_defaults=True, exclude={"vendor"})
    arithmetic = {name: value for name, value in inherited.items() if name.endswith("_per_clock")}
    other_chip = _is_other_chip(listed, device)
    return Specs.model_validate(reported if other_chip else inherited | reported | arithmetic)


def _reported_specs(device: Device) -> Specs:
    arithmetic = dict(nvidia_arithmetic().get(device.compute_capability or "", {}))
    if _is_geforce(device.name) and "fp64_geforce_per_clock" in arithmetic:
        arithmetic["fp64_per_clock"] = arithmetic["fp64_geforce_per_clock"]
    reported = {
        "vendor": device.vendor,
        "chip": device.chip,
        "compute_capability": device.compute_capability,
        "clock_mhz": _boost_clock(device),
        "tensor_per_clock": tensor_rates(device.name, device.compute_capability),
        "memory_gb": reported_memory_gb(device),
        "bandwidth_gb_s": _at_least(0.1, (device.memory_bandwidth or 0) / 1e9),
        "watts": _at_least(1, device.default_power_limit_watts),
    }
    return Specs.model_validate(arithmetic | reported)


def _boost_clock(device: Device) -> float | None:
    """A run may give NVML's maximum, which no card holds: 3105 MHz where the boost clock is 2520."""
    reported = _at_least(1, device.clock_mhz)
    listed = [card.specs.clock_mhz or 0 for card in _of_capability(device.compute_capability)]
    return min(reported, max(listed)) if reported and listed else reported


def _at_least(floor: float, reading: float | None) -> float | None:
    """Drivers say 0 for what they do not know."""
    return reading if reading and reading >= floor else None
