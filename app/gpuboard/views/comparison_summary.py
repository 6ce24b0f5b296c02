"""A comparison's answer in a sentence: who wins on timings, or failing those on ceilings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuboard import text
from gpuboard.tasks import DEFAULT_TASK, HEADLINE_TASKS, Task
from gpuboard.text import listing
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import CHECKED, ORIGINS, TIMED, Rate, ShownOrigin
from gpuboard.views.speedups import at_size

_MOST_NAMED = 3
# One card's runs differ by about this much, so a smaller lead is none.
_LEAD = 1.02


class Duel(NamedTuple):
    """Two cards timed on one task at one size."""

    task: Task
    card: Profile
    rival: Profile
    ours: Rate
    theirs: Rate

    @property
    def ratio(self) -> float:
        return self.ours.rate / self.theirs.rate


def summarise(cards: Sequence[Profile], baseline: Profile, sizes: Mapping[Task, int | None]) -> str:
    """`sizes` are those that the comparison shows for each task."""
    duels = _deciding_duels(cards, sizes)
    claim = _timed_claim(duels, baseline) if duels else _ceiling_claim(cards, baseline)
    measured = [card for card in cards if card.origins and card.origins[0] in CHECKED]
    contestants = {duel.card for duel in duels}
    if duels and (apart := [card for card in measured if card not in contestants]):
        claim += f" This leaves out {_names(apart)}, timed on other cases."
    unmeasured = [card for card in cards if card not in measured]
    return f"{claim} {_not_measured(unmeasured, len(cards))}".strip() or "These cards share no measured case."


def _deciding_duels(cards: Sequence[Profile], sizes: Mapping[Task, int | None]) -> list[Duel]:
    """Unchecked timings, and workloads beyond the headline three, decide only where nothing else does."""
    duels = [
        Duel(task, card, rival, pair.ours, pair.theirs)
        for task, size in sizes.items()
        for card, rival in permutations(cards, 2)
        if (pair := at_size(card.by_size(task), rival.by_size(task), size))
    ]
    for origins in (CHECKED, TIMED):
        if fair := [duel for duel in duels if duel.ours.origin in origins and duel.theirs.origin in origins]:
            return [duel for duel in fair if duel.task in HEADLINE_TASKS] or fair
    return []


def _timed_claim(duels: list[Duel], baseline: Profile) -> str:
    wins, unbeaten = _tally(duels, _LEAD), _tally(duels, 1 / _LEAD)
    scores = {card: (wins[card], unbeaten[card] - wins[card]) for card in wins}
    winner = max(scores, key=scores.__getitem__)
    tied = [card for card in scores if scores[card] == scores[winner]]
    own = [duel for duel in duels if duel.card is winner]
    against = [duel for duel in own if duel.rival is baseline]
    if not against:
        closest = min(own, key=lambda duel: duel.ratio).rival
        against = [duel for duel in own if duel.rival is closest]
    ratios = [duel.ratio for duel in against]
    span = " to ".join(dict.fromkeys(map(text.times, (min(ratios), max(ratios)))))
    cases = len({duel.task for duel in duels})
    name = _with_origins(winner, {duel.ours.origin for duel in own})
    rival = _with_origins(against[0].rival, {duel.theirs.origin for duel in against})
    record = _record(*scores[winner], cases)
    if len(tied) == 1 and len(against) == cases:
        return f"The {name} is {record}, at {span} the rate of the {rival}."
    each = " each" if wins[winner] else ""
    who = f"T{_names(tied)[1:]} are{each}" if len(tied) > 1 else f"The {name} is"
    where = f"In {text.counted(len(against), 'case')}, the" if len(against) < cases else "The"
    return f"{who} {record}. {where} {name} runs at {span} the rate of the {rival}."


def _tally(duels: list[Duel], least: float) -> dict[Profile, int]:
    """For each card, the tasks in which it has at least this ratio to every rival."""
    short = {(duel.task, duel.card) for duel in duels if duel.ratio < least}
    counts = Counter(card for _, card in {(duel.task, duel.card) for duel in duels} - short)
    # Cards timed at different sizes can beat each other in a ring, which leaves every one with none.
    return {duel.card: counts[duel.card] for duel in duels}


def _record(won: int, level: int, cases: int) -> str:
    if level and not won:
        return f"level in {_share(level, cases)}"
    return f"fastest in {_share(won, cases)}" + (f" and level in {level}" if level else "")


def _share(won: int, cases: int) -> str:
    if won < cases:
        return f"{won} of {text.counted(cases, 'shared case')}"
    return {1: "the one shared case", 2: "both shared cases"}.get(won, f"all {won} shared cases")


def _with_origins(profile: Profile, origins: set[ShownOrigin]) -> str:
    if origins == {"measured"}:
        return profile.card.name
    return f"{listing(origin for origin in ORIGINS if origin in origins)} {profile.card.name}"


def _ceiling_claim(cards: Sequence[Profile], baseline: Profile) -> str:
    leads: dict[tuple[str, str], list[str]] = {}
    for task in (Task(DEFAULT_TASK.workload, precision) for precision in HEADLINE_PRECISIONS):
        ceilings = {card: ceiling.rate for card in cards if (ceiling := card.specified(task))}
        highest = max(ceilings.values(), default=0)
        tops = [card for card, rate in ceilings.items() if rate == highest]
        if behind := {card: rate for card, rate in ceilings.items() if rate < highest}:
            rival = baseline if baseline in behind else max(behind, key=behind.__getitem__)
            leaders = f"{_names(tops)} {text.plural(len(tops), 'leads', 'lead')}"
            lead = f"{text.times(highest / behind[rival])} in {task.precision}"
            leads.setdefault((leaders, f" over the {rival.card.name}"), []).append(lead)
        elif len(tops) > 1:
            leads.setdefault((f"{_names(tops)} are level", ""), []).append(f"in {task.precision}")
    claims = [
        f"{who} on {text.workload_title(DEFAULT_TASK.workload)}, {listing(by)}{over}"
        for (who, over), by in leads.items()
    ]
    return f"By specifications, {'; '.join(claims)}." if claims else ""


def _not_measured(cards: list[Profile], compared: int) -> str:
    if len(cards) == compared:
        return "None of these cards is measured yet."
    if len(cards) > _MOST_NAMED:
        return f"Of these {compared} cards, {len(cards)} are not measured yet."
    return f"T{_names(cards)[1:]} {text.plural(len(cards), 'is', 'are')} not measured yet." if cards else ""


def _names(cards: list[Profile]) -> str:
    return listing(f"the {profile.card.name}" for profile in cards)
