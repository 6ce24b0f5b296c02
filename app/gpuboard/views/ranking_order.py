"""Which cards a ranking takes, and in what order."""

from collections import Counter
from typing import NamedTuple

from gpuagent.definitions import HEADLINE_PRECISIONS, TRANSFERS
from gpuboard import text
from gpuboard.lab import Lab
from gpuboard.views.missing_results import standing
from gpuboard.views.profiles import CardPrice, Profile
from gpuboard.views.ranking_rows import Group, LeftOut, RankedCard, RankingQuery
from gpuboard.views.shown_rate import Rate

_GROUPS: tuple[Group, ...] = ("timed", "published", "other_definition", "spec")


class Order(NamedTuple):
    rows: list[RankedCard]
    unranked: list[LeftOut]
    unpriced: list[LeftOut]


def in_rank_order(lab: Lab, profiles: list[Profile], query: RankingQuery, asking: dict[str, float]) -> Order:
    rows, unranked, unpriced = [], [], []
    task, origins = query.task, query.origins
    for profile in profiles:
        card, row = profile.card, None
        figure = standing(profile, task, origins, query.backend, query.size)
        price = profile.price(lab, asking.get(card.slug))
        if figure and (objection := _objection_to(price, query)):
            unpriced.append(LeftOut(card.slug, card.name, objection))
            continue
        if figure and (row := _row(profile, query, figure, price)):
            rows.append(row)
        if _is_expected(profile, query) and not (row and row.group == "timed"):
            unranked.append(LeftOut(card.slug, card.name, _why_unranked(profile, query, figure)))
    rows = _numbered(rows)
    if query.is_buying:
        # What the reader can buy comes before a launch price of years ago.
        rows.sort(key=lambda row: -row.value if row.is_offer else 0)
    return Order(rows, unranked, sorted(unpriced, key=lambda card: (card.card not in lab.cards, card.name)))


def _objection_to(price: CardPrice | None, query: RankingQuery) -> str | None:
    if price is None:
        return "no known price" if query.budget or query.by == "dollar" else None
    if query.budget and price.dollars > query.budget:
        return f"{price.basis} {text.dollars(price.dollars)}"
    return None


def _row(profile: Profile, query: RankingQuery, figure: Rate, price: CardPrice | None) -> RankedCard | None:
    card = profile.card
    ceiling = None if figure.origin == "spec" else profile.ceiling(query.task, figure)
    divisors = {
        "rate": 1,
        "watt": card.specs.watts,
        "dollar": price.dollars / card.specs.gpus_per_board if price else None,
        "ceiling": ceiling.rate if ceiling else None,
    }
    if not (divisor := divisors[query.by]):
        return None
    return RankedCard(
        rank=0,
        group=_group(figure),
        card=card.slug,
        name=card.name,
        kind=card.kind,
        vendor=card.specs.vendor,
        architecture=card.specs.architecture,
        sm_count=card.sm_count,
        value=figure.rate / divisor,
        figure=figure,
        ceiling=ceiling,
        share_of_ceiling=figure.rate / ceiling.rate if ceiling else None,
        watts=card.specs.watts,
        price=price,
        gpus_per_board=card.specs.gpus_per_board,
    )


def _is_expected(profile: Profile, query: RankingQuery) -> bool:
    """The lab's cards are, except a CPU in a ranking of transfers, and any that lacks the hardware."""
    if not (profile.measured_devices and "measured" in query.origins):
        return False
    if query.precision not in HEADLINE_PRECISIONS:
        return bool(profile.card.specs.has_hardware(query.precision)) or query.task in profile.rates
    return not (profile.card.kind == "cpu" and query.workload in TRANSFERS)


def _why_unranked(profile: Profile, query: RankingQuery, figure: Rate | None) -> str:
    if figure and _group(figure) == "timed":
        return "no rated power is known" if query.by == "watt" else "no ceiling is known"
    if profile.of(query.task, "measured"):
        return "not measured at this size and backend"
    return profile.why_not(query.task)


def _group(figure: Rate) -> Group:
    if figure.origin == "published":
        return "other_definition" if figure.other_definition else "published"
    return "spec" if figure.origin == "spec" else "timed"


def _numbered(rows: list[RankedCard]) -> list[RankedCard]:
    # Scripts may disagree on the unit of their own workload, and rates in different units have no order.
    units = Counter(row.figure.unit for row in rows)
    commonest = max(units, key=units.__getitem__, default=None)
    rows = [row for row in rows if row.figure.unit == commonest]
    rows.sort(key=lambda row: (_GROUPS.index(row.group), -row.value, row.name))
    places: Counter[Group] = Counter()
    for row in rows:
        places[row.group] += 1
        row.rank = places[row.group]
    return rows
