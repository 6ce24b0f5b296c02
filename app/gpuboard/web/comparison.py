"""The comparison page."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.definitions import HEADLINE_PRECISIONS, Precision
from gpuboard.http.auth import CurrentLab, reader
from gpuboard.views.comparison import MAX_CARDS, MIN_CARDS, ComparisonQuery, compare
from gpuboard.views.profiles import profile_of
from gpuboard.views.versions import family, versions_of
from gpuboard.views.vs_cpu import cpu_cards
from gpuboard.web import links
from gpuboard.web.comparison_charts import ComparisonCharts
from gpuboard.web.ranking import EXAMPLE_CARDS
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

_VERSIONS_DRAWN = 2


class ComparisonPageQuery(ComparisonQuery):
    precision: Precision | None = None  # The one shown in detail, in place of fp32 and fp64.


@router.get("/compare")
def comparison_page(
    request: Request, lab: CurrentLab, query: Annotated[ComparisonPageQuery, Query()]
) -> Response:
    chosen = {lab.current_slug(slug): profile_of(lab, slug).card.name for slug in query.card}
    picker = {"chosen": chosen, "most": MAX_CARDS}
    if len(chosen) < MIN_CARDS:
        return render(request, "choose.html", picker=picker, example=EXAMPLE_CARDS)
    comparison, workload = compare(lab, query), family(query.workload)
    cases = [case for case in comparison.cases if family(case.workload) == workload]
    newest = versions_of(lab, workload, (case.workload for case in cases))[-_VERSIONS_DRAWN:]
    cases = [case for case in cases if case.workload in (*newest, query.workload)]
    others = [case for case in cases if case.precision not in HEADLINE_PRECISIONS]
    chosen_cases = [case for case in others if case.precision == query.precision]
    return render(
        request,
        "comparison.html",
        picker=picker,
        comparison=comparison,
        charts=ComparisonCharts(
            comparison, links.json_url(request, "/compare", ComparisonQuery.model_fields)
        ),
        workload=workload,
        size=query.size,
        precisions=list(dict.fromkeys(case.precision for case in others)),
        precision=query.precision if chosen_cases else None,
        detailed=chosen_cases or [case for case in cases if case.precision in HEADLINE_PRECISIONS] or others,
        cpus=cpu_cards(lab),
    )
