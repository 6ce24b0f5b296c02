"""Joins the APIs' sightings, so that one physical card is one card and two identical cards are two."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gpuagent.devices.integrated import is_integrated
from gpuagent.devices.pci import Slot
from gpuagent.devices.plausible import plausible
from gpuagent.devices.sighting import NVIDIA, UNKNOWN_DOMAIN, Sighting, same_slot
from gpuagent.devices.survey import Survey

_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub", "pciback")
_NO_NAME = re.compile(r"(NVIDIA )?(Graphics Device)?|Unknown( AMD GPU)?")


@dataclass(eq=False)
class Card:
    # By API, the most trusted first: "nvml", "cuda", "opencl". Later OpenCL platforms add no route.
    sightings: list[tuple[str, Sighting]] = field(default_factory=list)
    slot: Slot | None = None

    def add(self, api: str, sighting: Sighting) -> None:
        # Where NVML may not list the slices it shows their card, whose id and facts are not a slice's.
        if sighting.facts.get("partition") and not self.facts.get("partition"):
            self.sightings.clear()
        self.sightings.append((api, sighting))

    def seen_by(self, api: str) -> Sighting | None:
        return next((sighting for name, sighting in self.sightings if name == api), None)

    @property
    def uuid(self) -> str | None:
        return _first(sighting.uuid for _, sighting in self.sightings)

    @property
    def name(self) -> str | None:
        return _first(each.name for _, each in self.sightings if not _NO_NAME.fullmatch(each.name))

    @property
    def vendor(self) -> str | None:
        return self.slot.vendor if self.slot else _first(each.vendor for _, each in self.sightings)

    @property
    def pci_address(self) -> str | None:
        known = [self.slot.address if self.slot else None, *(each.pci_address for _, each in self.sightings)]
        return min(filter(None, known), key=lambda address: UNKNOWN_DOMAIN in address, default=None)

    @property
    def facts(self) -> dict[str, Any]:
        return {
            key: value
            for _, sighting in reversed(self.sightings)
            for key, value in plausible(**sighting.facts).items()
        }


def join(survey: Survey) -> list[Card]:
    """The GPUs that this process is meant to use, in PCI order."""
    cards: list[Card] = []
    listings = [("nvml", survey.nvml), ("cuda", survey.cuda), *(("opencl", each) for each in survey.opencl)]
    for api, listing in listings:
        # What one listing names twice is two cards.
        unclaimed = sorted(cards, key=_cuda_order)
        for sighting in (_with_address(each, survey.slots) for each in listing.devices if not each.is_cpu):
            if card := _match(sighting, unclaimed):
                unclaimed.remove(card)
            else:
                cards.append(card := Card())
            card.add(api, sighting)
    cards += [Card(slot=slot) for slot in _seat(cards, survey.slots) if not _is_withheld(slot, survey)]
    cards.sort(key=lambda card: card.pci_address or "~")
    cards = _visible(cards, survey)
    # Most desktops have one, idle and without a driver, beside the card that they were bought for.
    return [card for card in cards if not _is_idle_integrated(card)] or cards


def model_key(name: str) -> str:
    """A name without what drivers add and drop."""
    return re.sub(r"\((r|tm)\)|\b(nvidia|amd|series)\b|\[0x\w+\]|\W", "", name.lower())


def _first(values: Iterable[str | None]) -> str | None:
    return next(filter(None, values), None)


def _cuda_order(card: Card) -> float:
    # NVIDIA's OpenCL lists cards in CUDA's order, which settles what an address leaves open.
    cuda = card.seen_by("cuda")
    return int(cuda.route) if cuda else float("inf")


def _with_address(sighting: Sighting, slots: list[Slot]) -> Sighting:
    own = [slot for slot in slots if slot.vendor == sighting.vendor]
    if sighting.pci_address is None and len(own) == 1:
        return replace(sighting, pci_address=own[0].address)
    return sighting


def _match(sighting: Sighting, cards: list[Card]) -> Card | None:
    def by_uuid(card: Card) -> bool:
        return bool(sighting.uuid and card.uuid and sighting.uuid[4:] == card.uuid[4:])

    def by_place(card: Card) -> bool:
        if sighting.pci_address and card.pci_address:
            return same_slot(sighting.pci_address, card.pci_address)
        return any(model_key(sighting.name) == model_key(each.name) for _, each in card.sightings)

    return next(filter(by_uuid, cards), None) or next(filter(by_place, cards), None)


def _seat(cards: list[Card], slots: list[Slot]) -> list[Slot]:
    """Give each card its slot, and return the slots that no API accounts for."""
    free = list(slots)
    for card in sorted(cards, key=lambda card: card.pci_address is None):
        address = card.pci_address
        fitting = [
            slot
            for slot in free
            if (same_slot(address, slot.address) if address and slot.address else slot.vendor == card.vendor)
        ]
        if fitting:
            slot = max(fitting, key=partial(_likeness, card))
            free.remove(slot)
            card.slot = slot if address and slot.address else None
    return free


def _likeness(card: Card, slot: Slot) -> tuple[bool, bool]:
    """Windows' slots have no address, but those with a driver have a name."""
    return bool(slot.name), model_key(slot.name) == model_key(card.name or "")


def _is_withheld(slot: Slot, survey: Survey) -> bool:
    """Kept for a virtual machine, another container or another job."""
    if slot.kernel_driver in _PASSTHROUGH_DRIVERS or slot.vendor in survey.masked_vendors:
        return True
    given_others = slot.kernel_driver == "nvidia" and bool(survey.nvml.devices)
    return not slot.accessible and (survey.confined or given_others)


def _is_idle_integrated(card: Card) -> bool:
    return not card.sightings and card.slot is not None and is_integrated(card.slot)


def _visible(cards: list[Card], survey: Survey) -> list[Card]:
    nvidia = [card for card in cards if card.vendor == NVIDIA]
    if survey.cuda_visible_devices is None:
        # CUDA offers a process one MIG slice, and then no whole card; the others are not broken.
        on_a_slice = any(card.facts.get("partition") for card in nvidia if card.seen_by("cuda"))
        shown = [card for card in nvidia if card.seen_by("cuda") or not on_a_slice]
    elif survey.cuda.devices:
        shown = [card for card in nvidia if card.seen_by("cuda")]
    else:
        shown = _named_by(survey.cuda_visible_devices, nvidia)
    return [card for card in cards if card in shown or card not in nvidia]


def _named_by(variable: str, cards: list[Card]) -> list[Card]:
    """CUDA_VISIBLE_DEVICES, where CUDA itself cannot say: the list ends at its first invalid entry."""
    named = []
    for entry in map(str.strip, variable.split(",")):
        matches = [
            card
            for index, card in enumerate(cards)
            if entry == str(index) or (len(entry) > 4 and (card.uuid or "").startswith(entry))
        ]
        if len(matches) != 1:
            break
        named += matches
    return named
