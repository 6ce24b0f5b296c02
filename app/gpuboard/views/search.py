"""Finding cards and machines by the words that people type."""

import re
from dataclasses import dataclass
from functools import lru_cache

from gpuboard import text
from gpuboard.lab import Lab, MachineRecord
from gpuboard.views.profiles import Profile, all_profiles

_MOST = 10
_MOST_MACHINES = 4
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(r"\d+|[^\W\d_]+")


@dataclass(frozen=True)
class Suggestion:
    """A card by its slug, or a machine by its id."""

    name: str
    detail: str
    card: str | None = None
    machine: str | None = None


@dataclass(frozen=True)
class Suggestions:
    items: list[Suggestion]


def suggest(lab: Lab, typed: str, *, cards_only: bool) -> Suggestions:
    machines = [machine for machine in lab.fleet if typed.strip() and matches(typed, machine.name)]
    machines.sort(key=lambda machine: len(machine.name))
    profiles = [profile for profile in all_profiles(lab) if is_sought(profile, typed)]
    profiles.sort(key=lambda profile: _relevance(profile, typed))
    cards = [Suggestion(p.card.name, describe(p), p.card.slug) for p in profiles[:_MOST]]
    hosts = [one for machine in machines[:_MOST_MACHINES] for one in _of_machine(lab, machine, cards_only)]
    is_named = machines and machines[0].name.casefold() == typed.strip().casefold()
    ordered = hosts + cards if is_named else cards[: max(_MOST - len(hosts), _MOST // 2)] + hosts
    unique: dict[object, Suggestion] = {}
    for suggestion in ordered:
        unique.setdefault((suggestion.card, suggestion.machine), suggestion)
    return Suggestions(list(unique.values())[:_MOST])


def is_sought(profile: Profile, typed: str) -> bool:
    card, specs = profile.card, profile.card.specs
    return matches(typed, f"{card.name} {specs.architecture or ''} {specs.vendor or ''} {card.kind}")


def matches(typed: str, name: str) -> bool:
    """Each typed word starts somewhere in the name, spaces aside: "rtx4090" and "k80" do."""
    tails = _tails(name)
    return all(f" {word}" in tails for word in _WORD.findall(typed.casefold()))


@lru_cache(maxsize=8192)
def _tails(name: str) -> str:
    """The name from the start of each run of letters or digits, except that "580" is not in "SXM5 80 GB"."""
    words = _WORD.findall(name.casefold())
    tails = ["".join(words[start:]) for start in range(len(words))]
    tails += [word[run.start() :] for word in words for run in _RUN.finditer(word) if run.start()]
    return "".join(f" {tail}" for tail in tails)


def describe(profile: Profile) -> str:
    """Such as "Kepler · 12 GB · 2013"."""
    specs, devices = profile.card.specs, len(profile.measured_devices)
    facts = (
        "CPU" if profile.card.kind == "cpu" else specs.architecture,
        specs.memory_gb and f"{specs.memory_gb:.3g} GB",
        specs.year,
        devices and f"{text.counted(devices, 'device')} in this lab",
    )
    return " · ".join(str(fact) for fact in facts if fact)


def _relevance(profile: Profile, typed: str) -> tuple[int, bool, bool, int]:
    """Whole words first, so that "l4" is the L4 and not the L40. Then the lab's cards, and short names."""
    missed = set(_WORD.findall(typed.casefold())) - set(_WORD.findall(profile.card.name.casefold()))
    return len(missed), not profile.measured_devices, not profile.devices, len(profile.card.name)


def _of_machine(lab: Lab, machine: MachineRecord, as_cards: bool) -> list[Suggestion]:
    devices = sorted(lab.devices_of(machine.id), key=lambda device: device.card.kind == "cpu")
    cards = {device.card.slug: device.card.name for device in devices}
    if as_cards:
        return [Suggestion(name, f"in {machine.name}", slug) for slug, name in cards.items()]
    return [Suggestion(machine.name, text.listed(cards.values()), machine=machine.id)]
