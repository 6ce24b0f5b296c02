"""Which card is meant by a name alone, as a person writes it."""

from collections import defaultdict
from collections.abc import Iterable

from gpuagent.report import Device
from gpuboard.catalog import names
from gpuboard.catalog.card import Card
from gpuboard.catalog.identification import card_named, identify
from gpuboard.catalog.tables import index, listed_cards, versions
from gpuboard.text import listing

_of_model_key = index(lambda listed: [names.model_key(listed.card.name)])


class CardFinder:
    """Finds the card that a person means by a slug or a bare name. `known` are the lab's own cards."""

    def __init__(self, known: Iterable[Card] = ()) -> None:
        by_slug = {card.slug: card for card in known}
        fuller = fuller_cards(by_slug.values())
        self._slugs_by_key: dict[str, set[str]] = {}
        for card in by_slug.values():
            for key in {names.key(card.name), names.key(card.model)} - {""}:
                self._slugs_by_key.setdefault(key, set()).add(fuller.get(card.slug, card).slug)
        self._by_slug = by_slug | fuller | listed_cards()

    def find(self, name: str) -> Card:
        """Raises ValueError when the name fits several cards, or leaves out which version of one it is."""
        if card := self._by_slug.get(name.strip().lower()) or card_named(name):
            return card
        wanted = (names.key(names.gpu_name(name)), names.key(names.cpu_name(name)))
        fitting = {slug for key in wanted for slug in self._slugs_by_key.get(key, ())}
        if len(fitting) > 1:
            raise ValueError(f"{name!r} could be {listing(sorted(fitting), 'or')}; write one of these")
        if fitting:
            return self._by_slug[fitting.pop()]
        same_model = _of_model_key(names.model_key(name))
        same_vendor = (card for card in same_model if names.vendor(name) in (None, card.specs.vendor))
        if fuller := [card.slug for card in same_vendor if names.version_fits(name, card.name)]:
            raise ValueError(
                f"{name!r} names no one version; write {listing(fuller, 'or')}, or another's full name"
            )
        return identify(Device(id="-", kind="gpu", name=name))


def fuller_cards(cards: Iterable[Card]) -> dict[str, Card]:
    """By slug, where each card that is known only by name belongs: with the one card that reported that name.

    So timings that were imported before an unlisted card's agent first ran end up beside the agent's.
    """
    reported: dict[str, dict[str, Card]] = defaultdict(dict)
    only_named = []
    for card in cards:
        if card.listed:
            continue
        if card.sm_count is None and card.slug == card.model:
            only_named.append(card)
        elif " MIG " not in card.name:
            reported[_model_key(card)][card.slug] = card
    namesakes = {card.slug: list(reported[_model_key(card)].values()) for card in only_named}
    return {slug: found[0] for slug, found in namesakes.items() if len(found) == 1}


def _model_key(card: Card) -> str:
    return names.key(names.cpu_name(card.model)) or card.model


def version_note(written: str, card: Card) -> str | None:
    """What to tell a person who wrote a name that several versions share, and was given `card`."""
    others = [other.slug for other in versions(card.model) if other != card]
    if card.slug != card.model or not others or written.strip().lower() == card.slug:
        return None
    specs = card.specs
    facts = [f"{card.sm_count} SM{'s' * (card.sm_count != 1)}"]
    if specs.compute_capability:
        facts.append(f"compute {specs.compute_capability}")
    if specs.memory_gb:
        facts.append(f"{specs.memory_gb:g} GB")
    if specs.bandwidth_gb_s:
        facts.append(f"{specs.bandwidth_gb_s:g} GB/s")
    return (
        f"{written!r} is taken as {card.slug} ({', '.join(facts)}). "
        f"For another version write {listing(others, 'or')}."
    )
