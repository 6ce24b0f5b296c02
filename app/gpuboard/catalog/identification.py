"""Which card a device is. In doubt it is a card of its own, since merged figures cannot be told apart."""

import math
import re
from collections.abc import Sequence

from gpuagent.report import Device
from gpuboard.catalog import names, unlisted
from gpuboard.catalog.card import Card
from gpuboard.catalog.tables import index, listings, versions

_MEMORY_IN_NAME = re.compile(r"\d+ [GM]B$")
# Drivers report less than the memory fitted: ECC alone takes up to an eighth.
_MEMORY_TOLERANCE = 0.2
# A desktop card's default power limit is at least this share of its rating.
_DESKTOP_POWER_SHARE = 0.85
# Below this share it is another product. Small cards are exempt: a 60 W GTX 750 Ti has a limit of 38 W.
_LOW_POWER_SHARE, _SMALL_CARD_WATTS = 0.7, 100

_spelled = index(lambda listing: listing.spellings)
_in_family = index(lambda listing: listing.families)
_with_pci_id = index(lambda listing: listing.pci_ids)


def identify(device: Device) -> Card:
    if device.kind == "cpu":
        return unlisted.cpu(device)
    reported, profile = names.split_slice(device.name)
    profile = device.partition or profile
    named = card_named(reported)
    if profile:
        return unlisted.mig_slice(named, reported, profile, device)
    if named:
        return _version(named, device)
    return _only_fit(reported, device) or unlisted.gpu(device)


def could_be(device: Device, slug: str) -> bool:
    """Whether a device that reports no PCI id would be this card if it did."""
    if device.pci_id:
        return False
    in_slug = [f"ffff:{product}" for product in re.findall(r"-0x([0-9a-f]{4})\b", slug)]
    pci_ids = listings()[slug].pci_ids if slug in listings() else in_slug
    return any(identify(device.model_copy(update={"pci_id": one})).slug == slug for one in pci_ids)


def card_named(name: str) -> Card | None:
    """The listed card of this name, in its usual version. A Radeon 840M is not a GeForce 840M."""
    cards = _spelled(names.key(names.gpu_name(name)))
    return next((card for card in cards if names.vendor(name) in (None, card.specs.vendor)), None)


def fits_count(card: Card, sm_count: int | None) -> bool:
    """AMD's OpenCL counts pairs of compute units on RDNA, and clvk reports one for every card."""
    own = card.sm_count or 0
    paired = (card.specs.architecture or "").startswith("RDNA")
    return sm_count in (None, own) or (paired and sm_count == own // 2) or (sm_count == 1 and own > 2)


def _only_fit(name: str, device: Device) -> Card | None:
    """The card behind a name that many share, if the device's other facts leave exactly one."""
    family = _in_family(names.key(names.gpu_name(name)))
    if not family and names.has_model_number(name):
        return None
    by_id = _with_pci_id(device.pci_id or names.intel_pci_id(name))
    if not by_id and (device.sm_count or 1) == 1:
        return None
    candidates = by_id or family or _in_family(names.key(device.chip or ""))
    fitting = [card for card in candidates if _same_chip(card, device) and _same_memory(card, device)]
    if len({card.model for card in fitting}) != 1:
        return None
    return _best_version(fitting, device)


def _version(named: Card, device: Device) -> Card:
    """The listed version that the device's facts fit, or else a variant of its own."""
    candidates = _narrowed(versions(named.model) if named.slug == named.model else [named], device)
    fitting = [card for card in candidates if _same_chip(card, device)]
    if not fitting:
        return unlisted.variant(candidates[0], candidates[0].name, device)
    card = _best_version(fitting, device)
    memory_gb = unlisted.reported_memory_gb(device)
    if memory_gb and _MEMORY_IN_NAME.search(card.name) and not _same_memory(card, device):
        return unlisted.variant(card, _MEMORY_IN_NAME.sub(f"{math.ceil(memory_gb)} GB", card.name), device)
    if _is_low_power(card, device):
        return unlisted.variant(card, f"{card.name} low-power", device)
    return card


def _narrowed(candidates: Sequence[Card], device: Device) -> Sequence[Card]:
    """The versions that a known PCI id allows, or else the laptop's if its power limit or clock says so."""
    if by_id := [card for card in candidates if card in _with_pci_id(device.pci_id)]:
        return by_id + [card for card in candidates if not listings()[card.slug].pci_ids]
    laptops = [card for card in candidates if card.specs.laptop and _same_chip(card, device)]
    return laptops if laptops and _is_laptop(laptops[0], candidates[0], device) else candidates


def _is_laptop(laptop: Card, desktop: Card, device: Device) -> bool:
    limit = device.default_power_limit_watts
    if limit and _watts_short(laptop, limit) < _watts_short(desktop, limit):
        return True
    # A desktop card leaves the factory at its listed boost clock or above.
    return device.clock_mhz == laptop.specs.clock_mhz and (device.clock_mhz or 0) < (
        desktop.specs.clock_mhz or 0
    )


def _watts_short(card: Card, limit: float) -> float:
    return max(0, _DESKTOP_POWER_SHARE * (card.specs.watts or 0) - limit)


def _is_low_power(card: Card, device: Device) -> bool:
    """As a laptop part is, when the catalogue lists only the desktop card of its name."""
    rated, limit = card.specs.watts or 0, device.default_power_limit_watts
    has_namesakes = card.specs.vendor == "NVIDIA" and not card.specs.laptop and rated >= _SMALL_CARD_WATTS
    return bool(has_namesakes and limit and limit < _LOW_POWER_SHARE * rated)


def _same_chip(card: Card, device: Device) -> bool:
    capabilities = {device.compute_capability, card.specs.compute_capability} - {None}
    return fits_count(card, device.sm_count) and len(capabilities) <= 1


def _same_memory(card: Card, device: Device) -> bool:
    reported, fitted = unlisted.reported_memory_gb(device), card.specs.memory_gb
    return not (reported and fitted) or math.isclose(reported, fitted, rel_tol=_MEMORY_TOLERANCE)


def _best_version(cards: Sequence[Card], device: Device) -> Card:
    """By memory size, and then by the nearest bandwidth. The first wins a tie."""
    # Most cards come in several sizes, so a size counts only where it is what a version is named for.
    sized = [card for card in cards if _MEMORY_IN_NAME.search(card.name)]
    if unlisted.reported_memory_gb(device):
        of_its_size = [card for card in sized if _same_memory(card, device)]
        cards = of_its_size or [card for card in cards if card not in sized] or cards
    reported = device.memory_bandwidth
    if not reported:
        return cards[0]
    return min(cards, key=lambda card: abs((card.specs.bandwidth_gb_s or 0) * 1e9 - reported))
