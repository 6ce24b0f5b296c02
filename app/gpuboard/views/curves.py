"""A card's rate against size, for each implementation."""

from collections import defaultdict
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from gpuboard.tasks import Task
from gpuboard.views.backends import OF_ONE_VENDOR, ON_HOST
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import Rate, ShownOrigin, at_largest_shared_size


@dataclass(slots=True)
class Curve:
    """Rate against size for one implementation. `ratio` is to the card's first curve, at `ratio_size`."""

    card: str
    origin: ShownOrigin
    backend: str | None
    implementation: str
    sizes: list[int]
    rates: list[float]
    ratio: float | None
    ratio_size: int | None


_known: WeakKeyDictionary[Profile, dict[Task, list[Curve]]] = WeakKeyDictionary()


def curves(profile: Profile, task: Task) -> list[Curve]:
    """The card's implementations: those on its vendor's backend first, and imported ones last."""
    known = _known.setdefault(profile, {})
    if task in profile.rates and task not in known:
        known[task] = _curves(profile, task)
    return known.get(task, [])


def _curves(profile: Profile, task: Task) -> list[Curve]:
    groups: dict[object, dict[int, Rate]] = defaultdict(dict)
    for rate in (*profile.trusted(task), *profile.of(task, "imported")):
        if rate.size:
            groups[rate.origin, rate.backend, rate.implementation][rate.size] = rate
    ordered = sorted(groups.values(), key=_precedence)
    return [_curve(profile.card.slug, group, ordered[0]) for group in ordered]


def _precedence(by_size: dict[int, Rate]) -> tuple[bool, bool, float]:
    best = max(by_size.values(), key=lambda rate: rate.rate)
    return best.origin == "imported", best.backend not in OF_ONE_VENDOR | ON_HOST, -best.rate


def _curve(slug: str, by_size: dict[int, Rate], first: dict[int, Rate]) -> Curve:
    sizes = sorted(by_size)
    sample = by_size[sizes[0]]
    pair = None if by_size is first else at_largest_shared_size(by_size, first)
    return Curve(
        card=slug,
        origin=sample.origin,
        backend=sample.backend,
        implementation=sample.implementation,
        sizes=sizes,
        rates=[by_size[size].rate for size in sizes],
        ratio=pair.ratio if pair else None,
        ratio_size=pair.ours.size if pair else None,
    )
