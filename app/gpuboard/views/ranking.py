"""All cards in order, for one workload and precision."""

from collections import Counter
from dataclasses import dataclass

from gpuagent.definitions import BACKENDS, TRANSFERS, WORKLOADS, Precision
from gpuboard import text
from gpuboard.catalog import Card, names
from gpuboard.errors import Problem, unknown
from gpuboard.lab import Lab
from gpuboard.views.backends import ON_HOST
from gpuboard.views.profiles import CardPrice, Profile, all_profiles, profile_of, tasks_of
from gpuboard.views.query import check_names
from gpuboard.views.ranking_rows import Group, LeftOut, Metric, RankedCard, RankingQuery
from gpuboard.views.ranking_summary import summarise
from gpuboard.views.shown_rate import ORIGINS, Rate, ShownOrigin

_GROUPS: tuple[Group, ...] = ("timed", "published", "other_definition", "spec")
DEFAULT_ORIGINS: tuple[ShownOrigin, ...] = ("measured", "reference", "published", "spec")


@dataclass(frozen=True)
class RankingChoices:
    workloads: list[str]
    precisions: list[Precision]
    backends: list[str]
    sizes: list[int]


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


def rank(lab: Lab, query: RankingQuery) -> Ranking:
    check_names(lab, query.precision, query.backend)
    profiles = all_profiles(lab)
    choices = _choices(profiles, query)
    asking = asking_prices(lab, query.price)
    origins = [origin for origin in ORIGINS if origin in (query.origin or DEFAULT_ORIGINS)]
    rows, unranked, unpriced = [], [], []
    for profile in profiles:
        card = profile.card
        figure = profile.best(query.task, origins, query.backend, query.size)
        price = profile.price(lab, asking.get(card.slug))
        row = None
        if figure and (objection := _objection_to(price, query)):
            unpriced.append(LeftOut(card.slug, card.name, objection))
            continue
        if figure and (row := _row(profile, query, figure, price)):
            rows.append(row)
        if "measured" in origins and _is_expected(profile, query) and not (row and row.group == "timed"):
            unranked.append(LeftOut(card.slug, card.name, _why_unranked(profile, query, figure)))
    sought = {profile.card.slug for profile in profiles if _is_sought(profile.card, query)}
    rows = [row for row in _numbered(rows) if row.card in sought]
    unpriced = sorted((card for card in unpriced if card.card in sought), key=lambda card: card.name)
    return Ranking(
        summary=summarise(lab, rows, unpriced, query),
        workload=query.workload,
        precision=query.precision,
        by=query.by,
        items=rows,
        unranked=[card for card in unranked if card.card in sought],
        unpriced=unpriced,
        choices=choices,
    )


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


def _choices(profiles: list[Profile], query: RankingQuery) -> RankingChoices:
    tasks = tasks_of(profiles)
    workloads = list(dict.fromkeys(task.workload for task in tasks))
    if query.workload not in workloads:
        if query.workload not in WORKLOADS:
            raise unknown("workload", query.workload, workloads)
        workloads.append(query.workload)
    rates = [rate for p in profiles for rates in p.rates.get(query.task, {}).values() for rate in rates]
    precisions = [task.precision for task in tasks if task.workload == query.workload]
    backends = {name for name in (query.backend, *(rate.backend for rate in rates)) if name}
    return RankingChoices(
        workloads=workloads,
        precisions=precisions or [query.precision],
        backends=sorted(backends, key=lambda name: (name not in BACKENDS, name in ON_HOST, name)),
        sizes=sorted({size for size in (query.size, *(rate.size for rate in rates)) if size}),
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
    """The lab's cards are, except a CPU in a ranking of transfers."""
    return bool(profile.measured_devices) and not (profile.card.kind == "cpu" and query.workload in TRANSFERS)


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


def _is_sought(card: Card, query: RankingQuery) -> bool:
    if not query.q:
        return True
    text = f"{card.name} {card.specs.architecture or ''} {card.specs.vendor or ''}".casefold()
    if all(word in text for word in query.q.casefold().split()):
        return True
    # Without its spaces, a match must start at a word: "580" is not in "SXM5 80 GB".
    squeezed, words = names.key(query.q), card.name.split()
    tails = (names.key(" ".join(words[start:])) for start in range(len(words)))
    return any(map(str.isdigit, squeezed)) and any(tail.startswith(squeezed) for tail in tails)
