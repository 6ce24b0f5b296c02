"""A ranking's answer in a sentence."""

from gpuboard import text
from gpuboard.lab import Lab
from gpuboard.views.profiles import profile_of
from gpuboard.views.ranking_rows import LeftOut, Metric, RankedCard, RankingQuery, value_text
from gpuboard.views.shown_rate import ShownOrigin

_QUALITY: dict[Metric, str] = {
    "rate": "is fastest at",
    "watt": "does the most per rated watt at",
    "dollar": "does the most per dollar at",
    "ceiling": "comes closest to its ceiling at",
}
_SCOPES: dict[ShownOrigin, str] = {
    "measured": "In this lab",
    "reference": "Among the reference runs",
    "imported": "Among imported timings",
    "published": "Among published figures",
    "spec": "By specifications alone",
}


def summarise(lab: Lab, rows: list[RankedCard], unpriced: list[LeftOut], query: RankingQuery) -> str:
    if not rows and unpriced:
        lack = f"is priced at {text.dollars(query.budget)} or less" if query.budget else "has a price"
        return f"No card with a figure for {query.task.title} {lack}. Give asking prices below."
    if not rows:
        return f"No card has a figure for {query.task.title} with these settings."
    leader = next((row for row in rows if row.figure.origin == "measured"), rows[0])
    return " ".join(filter(None, (_lead(leader, query), _challenge(lab, leader, rows, query))))


def _lead(leader: RankedCard, query: RankingQuery) -> str:
    scope = _SCOPES[leader.figure.origin]
    if query.q:
        scope += ", of the cards found"
    if query.budget:
        scope += f", for up to {text.dollars(query.budget)}"
    what = leader.figure.title(query.task)
    claim = f"{scope}, the {leader.name} {_QUALITY[query.by]} {what}: {_value(leader, query)}"
    if query.by == "dollar" and leader.price:
        claim += f" at its {leader.price.basis} price".replace("its paid price", "the price paid")
        if leader.gpus_per_board > 1:
            claim += f", counting the board’s {leader.gpus_per_board} GPUs"
    return f"{claim}."


def _challenge(lab: Lab, leader: RankedCard, rows: list[RankedCard], query: RankingQuery) -> str | None:
    """The card that a reader must know of besides the leader."""
    is_buying = query.by == "dollar" or query.budget
    rivals = [row for row in rows if row.group != "other_definition"]
    best = max(rivals, key=lambda row: row.value, default=leader) if is_buying else rows[0]
    if best.value > leader.value and best.group == "spec":
        return f"The {best.name} is not measured, but its specifications allow {_value(best, query)}."
    if best.value > leader.value:
        return f"The {best.figure.origin} {best.name} reaches {_value(best, query)}."
    alike = (row for row in rows if (row.group, row.figure.origin) == (leader.group, leader.figure.origin))
    second = next((row for row in alike if row is not leader), None)
    if second is None:
        return None
    return f"Next is the {second.name}, at {_value(second, query)}{_handicap(lab, second, leader, query)}."


def _handicap(lab: Lab, second: RankedCard, leader: RankedCard, query: RankingQuery) -> str:
    """A card may trail only because it never ran the leader's size."""
    if query.size or second.group != "timed":
        return ""
    rates = profile_of(lab, second.card).of(query.task, second.figure.origin)
    largest = max(rate.size or 0 for rate in rates if query.backend in (None, rate.backend))
    if largest != second.figure.size or largest >= (leader.figure.size or 0):
        return ""
    caveat = f", but timed only up to N = {text.size_text(largest)}"
    there = profile_of(lab, leader.card).best(query.task, [leader.figure.origin], query.backend, largest)
    if there is None:
        return caveat
    value = value_text(leader.value * there.rate / leader.figure.rate, there.unit, query.by)
    return caveat if query.by == "ceiling" else f"{caveat}, where the {leader.name} reaches {value}"


def _value(row: RankedCard, query: RankingQuery) -> str:
    return value_text(row.value, row.figure.unit, query.by)
