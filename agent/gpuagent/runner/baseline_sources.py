"""Where a card's baseline comes from: a file, else the server, else the node's other cards of its model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gpuagent.baselines import SETTLED_MINUTES, TRANSFERS, Model, pooled, sets_a_baseline
from gpuagent.delivery.outbox import read_run_file
from gpuagent.delivery.sending import connect
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings
from gpuagent.report import MAX_NAME_LENGTH, Baseline, Device, Load, LoadRate
from gpuagent.system.terminal import counted, err, one_line


@dataclass(frozen=True)
class CardLoads:
    device: Device
    loads: Sequence[Load]


@dataclass(frozen=True)
class SavedCard(CardLoads):
    partial: bool


@dataclass(frozen=True)
class BaselineFile:
    path: Path
    cards: Sequence[SavedCard]

    @classmethod
    def read(cls, path: Path, minutes: float) -> Self:
        """For a test of `minutes`."""
        try:
            runs = read_run_file(path)
        except AgentError as error:
            raise AgentError(str(error), Exit.USAGE) from None
        verified = [(run.device, run.verification) for run in runs if run.verification]
        if not verified:
            raise AgentError(
                f"{path} holds no verification, and a card's own rates do not compare with those under a "
                "whole node's load. Make a baseline on a good node with `gpuagent verify --output FILE`.",
                Exit.USAGE,
            )
        shortest = min(minutes, SETTLED_MINUTES)
        as_long = [(device, each) for device, each in verified if each.minutes >= shortest]
        if not as_long:
            raise AgentError(
                f"{path} holds only shorter tests than this, and a card is faster in its first seconds. "
                f"Make a baseline with --minutes {shortest:g} or more.",
                Exit.USAGE,
            )
        sound = [(device, each) for device, each in as_long if sets_a_baseline(each.faults)]
        return cls(path, [SavedCard(device, each.loads, each.partial) for device, each in sound])

    def like(self, *, partial: bool) -> Self:
        """Only the tests that left some cards idle, or only those that loaded all."""
        cards = [card for card in self.cards if card.partial == partial]
        if self.cards and not cards:
            saved, this = ("all", "only some") if partial else ("only some", "all")
            raise AgentError(
                f"{self.path} is from a test of {saved} of a node's cards, and this loads {this}. A card is "
                "faster while its neighbours idle, so use the same --device for the baseline and the test.",
                Exit.USAGE,
            )
        return replace(self, cards=cards)

    def baseline(self, device: Device) -> Baseline | None:
        """The card's own earlier rates, where the file has them; else those of its model."""
        alike = _alike(device, self.cards)
        own = [card for card in alike if card.device.id == device.id]
        loads = pooled(card.loads for card in own or alike)
        # The name is sent, so it holds no user's path.
        name = one_line(f"the file {self.path.name}", MAX_NAME_LENGTH)
        return Baseline(name=name, loads=loads) if loads else None

    def require_any_of(self, devices: Sequence[Device]) -> None:
        if not any(map(self.baseline, devices)):
            names = " or ".join(dict.fromkeys(device.name for device in devices))
            raise AgentError(f"{self.path} holds no rates of a sound, undisturbed {names}.", Exit.USAGE)


def ask_server(settings: AgentSettings, models: Iterable[Model]) -> dict[Model, Baseline]:
    """A server that is down, or too old to know, does not keep a node from its verdict."""
    if not settings.server or not (wanted := set(models)):
        return {}
    try:
        with connect(settings) as client:
            return {model: client.baseline(model) for model in wanted}
    except AgentError as error:
        err.print(f"Going on without the server's baseline. {error}", style="yellow")
        return {}


def from_elsewhere(
    card: CardLoads, server: Mapping[Model, Baseline], sound: Sequence[CardLoads]
) -> Baseline | None:
    """The server's baseline or the node's, whichever is the first to have done what this card did."""
    others = [other for other in _alike(card.device, sound) if other is not card]
    count = "other card" if len(others) == 1 else counted(len(others), "other card")
    in_node = Baseline(name=f"the node's {count}", loads=pooled(other.loads for other in others))
    for baseline in filter(None, (server.get(Model.of(card.device)), in_node)):
        # How many cards share a PCIe switch differs from node to node, and from slot to slot.
        loads = [load for load in baseline.loads if load.name != TRANSFERS]
        if all(counterpart(load, loads) for load in card.loads if load.name != TRANSFERS):
            return Baseline(name=baseline.name, loads=loads)
    return None


def counterpart(load: Load, others: Sequence[LoadRate]) -> float | None:
    return next(
        (other.rate for other in others if (other.name, other.setup) == (load.name, load.setup)), None
    )


def _alike(device: Device, cards: Sequence[CardLoads]) -> list[CardLoads]:
    return [card for card in cards if Model.of(card.device) == Model.of(device)]
