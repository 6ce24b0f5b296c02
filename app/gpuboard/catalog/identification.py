"""Which card a device is. In doubt it is a card of its own, since merged figures cannot be told apart."""

import math
import re
from collections.abc import Iterable
from functools import cache

from gpuagent.report import Device
from gpuboard.catalog import names
from gpuboard.catalog.card import Card, Specs
from gpuboard.catalog.tables import listings, nvidia_arithmetic
from gpuboard.text import listing

_MEMORY_IN_NAME = re.compile(r"\d+ GB$")
# Drivers report less than the memory fitted: ECC alone takes up to an eighth.
_MEMORY_TOLERANCE = 0.2


@cache
def listed_cards() -> dict[str, Card]:
    return {entry.card.slug: entry.card for entry in listings()}


def identify(device: Device) -> Card:
    if device.kind == "cpu":
        return _cpu(device)
    reported, profile = names.split_slice(device.name)
    profile = device.partition or profile
    name = names.gpu_name(reported, device.chip)
    named = _named(names.gpu_name(reported)) or _in_family(name, device)
    if profile:
        return _slice(named, name, profile, device)
    if named is None:
        return _unlisted(name, names.slugify(name), device, _reported_specs(device))
    return _version(named, device)


class CardFinder:
    """Finds the card that a person means by a slug or a bare name. `known` are the lab's own cards."""

    def __init__(self, known: Iterable[Card] = ()) -> None:
        by_slug = {card.slug: card for card in known}
        self._slugs_by_key: dict[str, set[str]] = {}
        for card in by_slug.values():
            for key in {names.key(card.name), names.key(card.model)} - {""}:
                self._slugs_by_key.setdefault(key, set()).add(card.slug)
        self._by_slug = by_slug | listed_cards()

    def find(self, name: str) -> Card:
        """Raises ValueError when the name fits several cards, or leaves out which version of one it is."""
        if card := self._by_slug.get(name.strip().lower()) or _named(names.gpu_name(name)):
            return card
        wanted = (names.key(names.gpu_name(name)), names.key(names.cpu_name(name)))
        fitting = {slug for key in wanted for slug in self._slugs_by_key.get(key, ())}
        if len(fitting) > 1:
            raise ValueError(f"{name!r} could be {listing(sorted(fitting), 'or')}; write one of these")
        if fitting:
            return self._by_slug[fitting.pop()]
        same_model = _by_model_key().get(names.model_key(name), ())
        if fuller := [card.slug for card in same_model if names.version_fits(name, card.name)]:
            raise ValueError(
                f"{name!r} names no one version; write {listing(fuller, 'or')}, or another's full name"
            )
        return identify(Device(id="-", kind="gpu", name=name))


@cache
def _by_model_key() -> dict[str, list[Card]]:
    cards: dict[str, list[Card]] = {}
    for card in listed_cards().values():
        cards.setdefault(names.model_key(card.name), []).append(card)
    return cards


@cache
def _by_key() -> dict[str, Card]:
    return {key: entry.card for entry in listings() for key in entry.keys}


def _named(name: str) -> Card | None:
    return _by_key().get(names.key(name))


def _in_family(name: str, device: Device) -> Card | None:
    key = names.key(name)
    family = (entry.card for entry in listings() if entry.family == key)
    return next((card for card in family if device.sm_count in _own_counts(card)), None)


def _own_counts(card: Card) -> tuple[int | None, ...]:
    """AMD's OpenCL counts pairs of compute units on RDNA."""
    paired = (card.specs.architecture or "").startswith("RDNA")
    return (card.sm_count, card.sm_count // 2) if paired and card.sm_count else (card.sm_count,)


def versions(model: str) -> list[Card]:
    return [card for card in listed_cards().values() if card.model == model]


def _version(named: Card, device: Device) -> Card:
    """The listed version that the device's facts fit, or else a variant of its own."""
    candidates = versions(named.model) if named.slug == named.model else [named]
    # clvk reports one compute unit for every card.
    counted = device.sm_count is not None and not (device.sm_count == 1 and (named.sm_count or 0) > 2)
    if counted:
        candidates = [card for card in candidates if device.sm_count in _own_counts(card)]
    if not candidates:
        return _unlisted(named.name, named.model, device, _variant_specs(named, device))
    card = min(candidates, key=lambda card: _misfit(card, device))
    memory = _reported_specs(device).memory_gb
    if memory and _memory_contradicts_name(card, memory):
        name = _MEMORY_IN_NAME.sub(f"{math.ceil(memory)} GB", card.name)
        return _unlisted(name, card.model, device, _variant_specs(card, device))
    return card


def _misfit(card: Card, device: Device) -> tuple[bool, bool]:
    other_chip = device.compute_capability not in (None, card.specs.compute_capability)
    reported, listed = device.memory_bandwidth, card.specs.bandwidth_gb_s
    other_memory = bool(reported and listed and not math.isclose(reported, listed * 1e9, rel_tol=0.4))
    return other_chip, other_memory


def _memory_contradicts_name(card: Card, memory_gb: float) -> bool:
    fitted = card.specs.memory_gb or memory_gb
    agrees = math.isclose(memory_gb, fitted, rel_tol=_MEMORY_TOLERANCE)
    return bool(_MEMORY_IN_NAME.search(card.name)) and not agrees


def _unlisted(name: str, model: str, device: Device, specs: Specs) -> Card:
    slug, count = names.slugify(name), device.sm_count
    if count:
        slug, name = f"{slug}-{count}sm", f"{name} ({count} SM{'s' * (count > 1)})"
    return Card(slug=slug, name=name, model=model, sm_count=count, specs=specs)


def _slice(whole: Card | None, name: str, profile: str, device: Device) -> Card:
    specs = _variant_specs(whole, device) if whole else _reported_specs(device)
    # A slice's report may give the whole card's power and bandwidth.
    specs = specs.model_copy(update={"watts": None, "bandwidth_gb_s": None})
    name, model = (whole.name, whole.model) if whole else (name, names.slugify(name))
    return _unlisted(f"{name} MIG {profile}", model, device, specs)


def _cpu(device: Device) -> Card:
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


def _variant_specs(listed: Card, device: Device) -> Specs:
    """A variant has its namesake's kind of SM. Its memory, power and price are its own."""
    inherited = listed.specs.model_dump(
        exclude={"year", "memory_gb", "bandwidth_gb_s", "watts", "launch_price", "note", "chip"}
    )
    reported = _reported_specs(device).model_dump(exclude_none=True, exclude={"sources", "vendor"})
    same_chip = device.compute_capability in (None, listed.specs.compute_capability)
    arithmetic = {name: value for name, value in inherited.items() if name.endswith("_per_clock")}
    return Specs.model_validate(inherited | reported | arithmetic if same_chip else reported)


def _reported_specs(device: Device) -> Specs:
    arithmetic = dict(nvidia_arithmetic().get(device.compute_capability or "", {}))
    consumer = "geforce" in device.name.lower() and "titan" not in device.name.lower()
    if consumer and "fp64_geforce_per_clock" in arithmetic:
        arithmetic["fp64_per_clock"] = arithmetic["fp64_geforce_per_clock"]
    reported = {
        "vendor": device.vendor,
        "chip": device.chip,
        "compute_capability": device.compute_capability,
        "clock_mhz": _at_least(1, device.clock_mhz),
        "memory_gb": _at_least(0.01, round((device.memory_bytes or 0) / 2**30, 2)),
        "bandwidth_gb_s": _at_least(0.1, (device.memory_bandwidth or 0) / 1e9),
        "watts": _at_least(1, device.default_power_limit_watts),
    }
    return Specs.model_validate(arithmetic | reported)


def _at_least(floor: float, reading: float | None) -> float | None:
    """Drivers say 0 for what they do not know."""
    return reading if reading and reading >= floor else None
