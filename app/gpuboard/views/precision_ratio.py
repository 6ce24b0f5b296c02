"""How much slower a card is in fp64 than in fp32, as specified and as timed."""

from dataclasses import dataclass

from gpuagent.definitions import DOUBLE, HEADLINE_WORKLOADS, SINGLE, Precision
from gpuboard import catalog
from gpuboard.tasks import Task
from gpuboard.views.backends import PORTABLE
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import Rate, ShownOrigin

# Nothing but arithmetic limits the first, so it gives the ratio of the hardware itself.
RATIO_WORKLOADS = ("fma", *HEADLINE_WORKLOADS)


@dataclass(frozen=True)
class PrecisionRatio:
    """How many times slower fp64 is than fp32, with the same software at the same size."""

    workload: str
    ratio: float
    origin: ShownOrigin
    method: str


@dataclass(frozen=True)
class PrecisionRatios:
    """`specified_matrix` is the ratio for GEMM on a card with fp64 tensor or matrix cores."""

    card: str
    specified: float | None
    specified_matrix: float | None
    observed: list[PrecisionRatio]


def precision_ratios(profile: Profile) -> PrecisionRatios:
    card = profile.card
    observed = [ratio for workload in RATIO_WORKLOADS if (ratio := _observed_ratio(profile, workload))]
    has_matrix = bool(card.specs.fp64_matrix_per_clock)
    matrix = _specified_ratio(card, matrix=True) if has_matrix else None
    return PrecisionRatios(card.slug, _specified_ratio(card, matrix=False), matrix, observed)


def _specified_ratio(card: catalog.Card, *, matrix: bool) -> float | None:
    single, double = card.specs.per_clock(SINGLE, matrix=matrix), card.specs.per_clock(DOUBLE, matrix=matrix)
    return single / double if single and double else None


def _observed_ratio(profile: Profile, workload: str) -> PrecisionRatio | None:
    def by_case(precision: Precision) -> dict[object, Rate]:
        rates = profile.trusted(Task(workload, precision))
        return {(r.origin, r.size, r.backend, r.implementation, r.source): r for r in rates}

    single, double = by_case(SINGLE), by_case(DOUBLE)

    def preference(case: object) -> tuple[int, bool, float]:
        # Backends can tie in one precision and not in the other, so the rate must not choose between them.
        rate = single[case]
        return rate.size or 0, rate.backend not in PORTABLE, rate.rate

    chosen = max((case for case in single if case in double), key=preference, default=None)
    if chosen is None:
        return None
    rate = single[chosen]
    return PrecisionRatio(workload, rate.rate / double[chosen].rate, rate.origin, rate.method)
