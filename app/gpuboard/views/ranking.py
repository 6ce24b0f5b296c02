"""All cards in order, for one workload and precision."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gpuagent.definitions import BACKENDS, HEADLINE_PRECISIONS, PRECISIONS, TRANSFERS, WORKLOADS, Precision
from gpuboard import text
from gpuboard.errors import Problem, unknown
from gpuboard.lab import Lab
from gpuboard.tasks import DEFAULT_TASK, Task
from gpuboard.views.backends import ON_HOST
from gpuboard.views.missing_results import standing
from gpuboard.views.profiles import CardPrice, Profile, all_profiles, profile_of, tasks_of
from gpuboard.views.query import check_names
from gpuboard.views.ranking_rows import Group, LeftOut, Metric, RankedCard, RankingQuery, value_text
from gpuboard.views.scorecard import Entrant, Scorecard, Shelf, scorecard
from gpuboard.views.search import is_sought
from gpuboard.views.shown_rate import Rate
from gpuboard.views.versions import chosen_version, versions_of

_GROUPS: tuple[Group, ...] = ("timed", "published", "other_definition", "spec")


@dataclass(frozen=True)
class RankingChoices:
    workloads: list[str]
    precisions: list[Precision]
    backends: list[str]
    sizes: list[int]
    vendors: list[str]


@dataclass(frozen=True)
class Ranking:
    """`unranked` are the lab's cards that no timing ranks, and `unpriced` those that a price rules out."""

    summary: str
    workload: str
    precision: Precision
    by: Metric
    items: list[RankedCard]
    unranked: list[LeftOut]
    unpriced: list[LeftOut]
    choices: RankingChoices
    scorecard: Scorecard


def rank(lab: Lab, query: RankingQuery) -> Ranking:
    check_names(lab, query.precision, query.backend)
    profiles = {profile.card.slug: profile for profile in all_profiles(lab)}
    tasks = tasks_of(profiles.values())
    versions = versions_of(lab, query.workload, (task.workload for task in tasks))
    query = query.model_copy(update={"workload": chosen_version(query.workload, versions)})
    choices = _choices(list(profiles.values()), tasks, query)
    asking = asking_prices(lab, query.price)
    prices = {slug: profile.price(lab, asking.get(slug)) for slug, profile in profiles.items()}
    sought = {slug for slug, profile in profiles.items() if _passes_filters(profile, query)}
    rows, unranked, unpriced = [], [], []
    for slug, profile in profiles.items():
        figure, row = standing(profile, query.task, query.origins, query.backend, query.size), None
        if figure and (objection := _objection_to(prices[slug], query)):
            unpriced.append(LeftOut(slug, profile.card.name, objection))
            continue
        if figure and (row := _row(profile, query, figure, prices[slug])):
            rows.append(row)
        if _is_expected(profile, query) and not (row and row.group == "timed"):
            unranked.append(LeftOut(slug, profile.card.name, _why_unranked(profile, query, figure)))
    rows = _numbered(rows)
    if query.is_buying:
        # What the reader can buy comes before a launch price of years ago.
        rows.sort(key=lambda row: -row.value if row.is_offer else 0)
    items = [row for row in rows if row.card in sought]
    _mark_frontiers(items)
    unranked = [card for card in unranked if card.card in sought]
    unpriced = [card for card in unpriced if card.card in sought]
    unpriced.sort(key=lambda card: (not profiles[card.card].measured_devices, card.name))

    # A card with an asking price stays in view through any search, so that offers can be collected.
    offers = sorted((row for row in rows if row.is_offer), key=lambda row: -row.value)
    places: dict[str, Shelf] = {row.card: "offers" for row in offers} | dict.fromkeys(asking, "offers")
    for row in items:
        places.setdefault(row.card, _shelf(row, profiles[row.card]))
    for cards, shelf in ((unranked, "lab"), (unpriced, "unpriced")):
        places |= {card.card: shelf for card in cards if card.card not in places}  # type: ignore[misc]
    values, shelves = {row.card: row.value for row in rows}, defaultdict[Shelf, list[Entrant]](list)
    for slug, place in places.items():
        shelves[place].append(Entrant(profiles[slug], prices[slug], values.get(slug)))
    return Ranking(
        summary=_summary(items, unpriced, query),
        workload=query.workload,
        precision=query.precision,
        by=query.by,
        items=items,
        unranked=unranked,
        unpriced=unpriced,
        choices=choices,
        scorecard=scorecard(lab, query, shelves, versions),
    )


def _shelf(row: RankedCard, profile: Profile) -> Shelf:
    if profile.measured_devices:
        return "lab"
    return "spec" if row.group == "spec" else "elsewhere"


def _summary(rows: list[RankedCard], unpriced: list[LeftOut], query: RankingQuery) -> str:
    if not rows and unpriced:
        cards = text.listed(f"the {card.name} ({card.reason})" for card in unpriced)
        return f"Type an asking price to rank {cards}."
    if not rows:
        return f"No card has a figure for {query.task.title} with these settings."
    offers = [row for row in rows if row.is_offer and query.is_buying]
    own = [row for row in rows if row.figure.origin == "measured"]
    leader = (offers or own or rows)[0]
    scope = "Of the cards that you priced" if offers else text.SCOPES[leader.figure.origin]
    value = value_text(leader.value, leader.figure.unit, query.by)
    if offers and leader.figure.origin != "measured":
        value += f", {text.SCOPES[leader.figure.origin].lower()}"
    return f"{scope}, the {leader.name} leads at {leader.figure.title(query.task)} with {value}."


def _mark_frontiers(rows: list[RankedCard]) -> None:
    """With asking prices, only those count. Without, ceilings have a frontier apart from real figures."""
    priced = [(row.price.dollars, row) for row in rows if row.price and row.group != "other_definition"]
    offers = [(dollars, row) for dollars, row in priced if row.is_offer]
    best = defaultdict[bool, float](float)
    for _, row in sorted(offers or priced, key=lambda pair: (pair[0], -pair[1].board_rate)):
        apart = row.group == "spec" and not offers
        row.on_frontier = row.board_rate > best[apart]
        best[apart] = max(best[apart], row.board_rate)


def asking_prices(lab: Lab, typed: list[str]) -> dict[str, float]:
    prices = {}
    for entry in typed:
        slug, _, amount = entry.partition(":")
        try:
            dollars = float(amount)
        except ValueError:
            dollars = 0
        if not 0.01 <= dollars <= 1e9:
            message = f"{entry!r} is not an asking price. Write a card and dollars, as in geforce-gtx-580:25."
            raise Problem(422, message, field="price")
        prices[profile_of(lab, slug).card.slug] = dollars
    return prices


def _choices(profiles: list[Profile], tasks: list[Task], query: RankingQuery) -> RankingChoices:
    workloads = list(dict.fromkeys(task.workload for task in tasks))
    if query.workload not in workloads:
        if query.workload not in WORKLOADS:
            raise unknown("workload", query.workload, workloads)
        workloads.append(query.workload)
    rates = [rate for p in profiles for rates in p.rates.get(query.task, {}).values() for rate in rates]
    precisions = [task.precision for task in tasks if task.workload == query.workload]
    if query.workload == DEFAULT_TASK.workload:  # The catalogue has its ceiling in every precision.
        precisions = list(dict.fromkeys([*PRECISIONS, *precisions]))
    backends = {name for name in (query.backend, *(rate.backend for rate in rates)) if name}
    return RankingChoices(
        workloads=workloads,
        precisions=precisions or list(HEADLINE_PRECISIONS),
        backends=sorted(backends, key=lambda name: (name not in BACKENDS, name in ON_HOST, name)),
        sizes=sorted({size for size in (query.size, *(rate.size for rate in rates)) if size}),
        vendors=sorted({p.card.specs.vendor for p in profiles if p.card.listed and p.card.specs.vendor}),
    )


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
        return bool(profile.card.specs.per_clock(query.precision, matrix=True)) or query.task in profile.rates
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


def _passes_filters(profile: Profile, query: RankingQuery) -> bool:
    specs = profile.card.specs
    if query.vendor and not (specs.vendor or "").casefold().startswith(query.vendor.casefold()):
        return False
    if query.memory and (specs.memory_gb or 0) < query.memory:
        return False
    return not query.q or is_sought(profile, query.q)
