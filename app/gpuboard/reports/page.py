"""A report as one HTML file, which holds its styles, typeface and scripts."""

import base64
import re
from collections import defaultdict

from markupsafe import Markup

from gpuagent.definitions import TENSOR_PRECISIONS, WORKLOADS
from gpuboard.reports.contents import ReportContents
from gpuboard.tasks import DEFAULT_TASK, TRAINING_TASK
from gpuboard.views.comparison import CardComparison, ComparedTask
from gpuboard.views.versions import family
from gpuboard.web.assets import asset_paths
from gpuboard.web.comparison_charts import ComparisonCharts
from gpuboard.web.ranking_charts import ranking_charts
from gpuboard.web.rendering import templates
from gpuboard.web.verification import panel_of

# Users' text is escaped by now, so only a template's own link can match.
_LINK_TO_A_PAGE = re.compile(r'(<a\b[^<>]*?) href="/[^"]*"')
_FONT = "inter.woff2"


def as_html(contents: ReportContents) -> str:
    context: dict[str, object] = {"contents": contents, "panel_of": panel_of}
    if cards := contents.cards:
        context |= {
            "ranking": cards.ranking,
            "ranking_charts": ranking_charts(cards.ranking) if len(cards.ranking.items) > 2 else [],
            "comparison": cards.comparison,
            "charts": ComparisonCharts(cards.comparison),
            "details": _details(cards.comparison),
        }
    body = templates.get_template("report/body.html").render(context)
    body = _LINK_TO_A_PAGE.sub(r"\1", body).replace("<details>", "<details open>")
    return templates.get_template("report/frame.html").render(
        contents=contents,
        body=Markup(body),
        style=Markup(_style()),
        script=lambda name: Markup(_asset(name)),
    )


def _details(comparison: CardComparison) -> dict[str, list[ComparedTask]]:
    """The workloads that get charts: the headline ones and users' own, or failing these, what was timed."""
    cases = defaultdict(list)
    for case in comparison.cases:
        # The table has all the tensor cores' precisions, and one stands for them here.
        if case.precision not in TENSOR_PRECISIONS or case.task == TRAINING_TASK:
            cases[family(case.workload)].append(case)
    timed = [name for name in cases if any(case.curves for case in cases[name])]
    chosen = [name for name in timed if name not in WORKLOADS or WORKLOADS[name].is_headline]
    return {name: cases[name] for name in chosen or timed or [DEFAULT_TASK.workload]}


def _asset(name: str) -> str:
    return asset_paths()[name].read_text(encoding="utf-8")


def _style() -> str:
    font = base64.b64encode(asset_paths()[_FONT].read_bytes()).decode()
    style = "\n".join(map(_asset, ("base.css", "parts.css", "report.css")))
    # Charts are not drawn anew for the printer, so they are always in the colours for paper.
    style = style.replace("(prefers-color-scheme: dark)", "not all")
    return style.replace(_FONT, f"data:font/woff2;base64,{font}")
