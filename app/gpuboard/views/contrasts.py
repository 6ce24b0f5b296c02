"""One card against itself and against a CPU: precision, software, and whether transfers pay."""

from collections import defaultdict
from dataclasses import dataclass

from gpuagent.definitions import HEADLINE_WORKLOADS, Precision
from gpuboard import catalog
from gpuboard.tasks import Task
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import TIMED, Origin, Rate, at_largest_shared_size, fastest_by_size


@dataclass(frozen=True)
class Penalty:
    """How many times slower fp64 is than fp32, with the same software at the same size."""

    workload: str
    ratio: float
    origin: Origin
    method: str


@dataclass(frozen=True)
class Penalties:
    """`specified_matrix` is the ratio for GEMM on a card with fp64 tensor or matrix cores."""

    card: str
    specified: float | None
    specified_matrix: float | None
    observed: list[Penalty]


@dataclass(slots=True)
class Curve:
    """Rate against size for one implementation. `ratio` is to the card's first curve, at `ratio_size`."""

    card: str
    origin: Origin
    backend: str | None
    implementation: str
    sizes: list[int]
    rates: list[float]
    ratio: float | None
    ratio_size: int | None


@dataclass(slots=True)
class AgainstCpu:
    """Speed-ups at the largest shared size. From `wins_from` on, the card wins at every shared size."""

    card: str
    origin: Origin
    size: int
    over: str
    speedup: float
    wins_from: int | None
    speedup_with_transfers: float | None
    wins_from_with_transfers: int | None
    smallest_size: int
    cpu_flags: list[str]


def penalties(profile: Profile) -> Penalties:
    card = profile.card
    observed = [penalty for workload in HEADLINE_WORKLOADS if (penalty := _penalty(profile, workload))]
    has_matrix = bool(card.specs.fp64_matrix_per_clock)
    matrix = _specified_ratio(card, matrix=True) if has_matrix else None
    return Penalties(card.slug, _specified_ratio(card, matrix=False), matrix, observed)


def _specified_ratio(card: catalog.Card, *, matrix: bool) -> float | None:
    single, double = card.specs.per_clock("fp32", matrix=matrix), card.specs.per_clock("fp64", matrix=matrix)
    return single / double if single and double else None


def _penalty(profile: Profile, workload: str) -> Penalty | None:
    def by_case(precision: Precision) -> dict[object, Rate]:
        rates = profile.trusted(Task(workload, precision))
        return {(r.origin, r.size, r.backend, r.implementation, r.source): r for r in rates}

    single, double = by_case("fp32"), by_case("fp64")
    pairs = [(rate, double[case]) for case, rate in single.items() if case in double]
    if not pairs:
        return None
    # CUDA and OpenCL can tie in one precision and not in the other, so the rate must not choose between them.
    fp32, fp64 = max(pairs, key=lambda pair: (pair[0].size or 0, pair[0].backend != "opencl", pair[0].rate))
    return Penalty(workload, fp32.rate / fp64.rate, fp32.origin, fp32.method)


def curves(profile: Profile, task: Task) -> list[Curve]:
    """The card's own implementations, CUDA's fastest first, and then any imported ones."""
    trusted = profile.trusted(task)
    imported = profile.of(task, "imported")
    groups: dict[object, dict[int, Rate]] = defaultdict(dict)
    for rate in (*trusted, *imported):
        if rate.size:
            groups[rate.origin, rate.backend, rate.implementation][rate.size] = rate
    ordered = sorted(groups.values(), key=_precedence)
    return [_curve(profile.card.slug, group, ordered[0]) for group in ordered]


def _precedence(by_size: dict[int, Rate]) -> tuple[bool, bool, float]:
    best = max(by_size.values(), key=lambda rate: rate.rate)
    return best.origin == "imported", best.backend not in ("cuda", "cpu"), -best.rate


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
        ratio=pair[0].rate / pair[1].rate if pair else None,
        ratio_size=pair[0].size if pair else None,
    )


def cpu_rates(cpu: Profile, task: Task) -> dict[int, Rate]:
    """What NumPy and SciPy do on this CPU. OpenCL on a CPU is not what a user would otherwise run."""
    return fastest_by_size(rate for rate in cpu.trusted(task) if rate.backend == "cpu")


def against_cpu(profile: Profile, task: Task, cpu: dict[int, Rate]) -> AgainstCpu | None:
    pair = at_largest_shared_size(profile.by_size(task), cpu)
    if pair is None or profile.card.kind == "cpu" or pair[0].origin not in TIMED:
        return None
    kernel = {size: rate.rate / cpu[size].rate for size, rate in profile.by_size(task).items() if size in cpu}
    whole: dict[int, float] = {}
    for rate in profile.trusted(task):
        if rate.end_to_end_rate and rate.size and rate.size in cpu:
            whole[rate.size] = max(whole.get(rate.size, 0), rate.end_to_end_rate / cpu[rate.size].rate)
    size = max(kernel)
    return AgainstCpu(
        card=profile.card.slug,
        origin=pair[0].origin,
        size=size,
        over=pair[1].implementation,
        speedup=kernel[size],
        wins_from=_wins_from(kernel),
        speedup_with_transfers=whole.get(size),
        wins_from_with_transfers=_wins_from(whole),
        smallest_size=min(kernel),
        cpu_flags=sorted({flag for shared in kernel for flag in cpu[shared].flags}),
    )


def _wins_from(speedups: dict[int, float]) -> int | None:
    last_loss = max((size for size, speedup in speedups.items() if speedup <= 1), default=0)
    return min((size for size in speedups if size > last_loss), default=None)
