"""The comparison page."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.definitions import OWN_KERNEL, WORKLOADS
from gpuboard.errors import unknown
from gpuboard.http.auth import CurrentLab, reader
from gpuboard.lab import Lab
from gpuboard.tasks import DEFAULT_TASK, HEADLINE_TASKS
from gpuboard.views.backends import OF_ONE_VENDOR, ON_HOST
from gpuboard.views.comparison import MAX_CARDS, MIN_CARDS, ComparedTask, ComparisonQuery, compare, cpu_cards
from gpuboard.views.curves import Curve
from gpuboard.views.profiles import all_profiles, profile_of
from gpuboard.web import links
from gpuboard.web.comparison_charts import ComparisonCharts
from gpuboard.web.ranking import EXAMPLE_CARDS
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])


class ComparisonPageQuery(ComparisonQuery):
    workload: str = DEFAULT_TASK.workload


@router.get("/compare")
def comparison_page(
    request: Request, lab: CurrentLab, query: Annotated[ComparisonPageQuery, Query()]
) -> Response:
    chosen = {lab.current_slug(slug): profile_of(lab, slug).card.name for slug in query.card}
    picker = {"chosen": chosen, "offered": _offered(lab, chosen), "most": MAX_CARDS}
    if len(chosen) < MIN_CARDS:
        return render(request, "choose.html", picker=picker, example=EXAMPLE_CARDS)
    comparison = compare(lab, query)
    workloads = list(dict.fromkeys(case.workload for case in comparison.cases))
    if query.workload not in workloads:
        raise unknown("workload", query.workload, workloads)
    detailed = [case for case in comparison.cases if case.workload == query.workload]
    return render(
        request,
        "comparison.html",
        picker=picker,
        comparison=comparison,
        charts=ComparisonCharts(
            comparison, links.json_url(request, "/compare", ComparisonQuery.model_fields)
        ),
        headline=[case for case in comparison.cases if case.task in HEADLINE_TASKS],
        workloads=workloads,
        workload=query.workload,
        detailed=detailed,
        has_libraries=any(_is_vendors_library(curve) for case in detailed for curve in case.curves),
        cpus=cpu_cards(lab),
        cpu_command=_cpu_command(detailed, has_cpu=comparison.cpu is not None),
    )


def _is_vendors_library(curve: Curve) -> bool:
    return curve.backend in OF_ONE_VENDOR and curve.implementation != OWN_KERNEL


def _cpu_command(cases: list[ComparedTask], *, has_cpu: bool) -> str | None:
    """Times a CPU at a size that a card has. A default run of a slow CPU may stop short of it."""
    sizes = [
        size
        for case in cases
        for curve in case.curves
        if curve.backend not in ON_HOST
        for size in curve.sizes
    ]
    workload = cases[0].workload
    if not sizes or workload not in WORKLOADS:
        return None
    command = "gpuagent submit --backend cpu"
    return f"{command} --workload {workload} --size {min(sizes)}" if has_cpu else command


def _offered(lab: Lab, chosen: dict[str, str]) -> dict[str, list[tuple[str, str]]]:
    groups: dict[str, list[tuple[str, str]]] = {"With timings": [], "From the catalogue": []}
    for card in sorted((profile.card for profile in all_profiles(lab)), key=lambda card: card.name):
        slug = card.slug
        if slug not in chosen:
            groups["With timings" if slug in lab.cards else "From the catalogue"].append((slug, card.name))
    return groups
