"""Templates, and the filters that they share."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import orjson
from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from gpuagent import report
from gpuagent.definitions import HEADLINE_PRECISIONS, HEADLINE_WORKLOADS, TRANSFERS
from gpuagent.units import format_rate, format_si
from gpuboard import text
from gpuboard.http.auth import cookie_name, public_url
from gpuboard.tasks import HEADLINE_TASKS, TRAINING_TASK
from gpuboard.views.precision_ratio import RATIO_WORKLOADS
from gpuboard.views.shown_rate import Rate
from gpuboard.views.standing import slot_text
from gpuboard.views.versions import family
from gpuboard.web import links
from gpuboard.web.assets import asset_url
from gpuboard.web.card_charts import provenance, unit_symbol
from gpuboard.web.charts import Chart
from gpuboard.web.colours import PALETTE
from gpuboard.web.heat_cells import beside_row, heat_row
from gpuboard.web.specifications import source_name, specifications
from gpuboard.web.terms import explained

_QUANTITY = re.compile(r"\d [^/\d,.]{1,12}/s(?: per [W$])?|N = ")


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    # A wrong address or an outage is answered before the token is looked up, and still offers Sign out.
    token = getattr(request.state, "token", None)
    signed_in = cookie_name(request) in request.cookies and (token or not hasattr(request.state, "token"))
    page = templates.get_template(template).render(
        context, request=request, signed_in=signed_in, visitor=token
    )
    return HTMLResponse(page, status)


def is_local(request: Request) -> bool:
    """Whether the address that the pages give works only on the server's own machine."""
    return urlsplit(public_url(request)).hostname in ("localhost", "127.0.0.1", "::1")


def _chart_json(chart: Chart) -> Markup:
    """For a script element that holds data, which only "<" could end."""
    data = orjson.dumps(chart)
    return Markup(data.replace(b"<", rb"\u003c").decode())


@lru_cache(maxsize=4096)
def _card_link(slug: str, name: str, colour: str | None = None) -> Markup:
    """Not a macro, because a large fleet's page has hundreds of the same few."""
    swatch = Markup(' style="--card: {}"').format(colour) if colour else ""
    return Markup('<a class="card" href="/cards/{}"{}>{}</a>').format(slug, swatch, name)


@lru_cache(maxsize=1024)
def _score_cell(figure: Rate, share: float | None, change: float | None, has_rivals: bool) -> Markup:
    """A scorecard has hundreds, and a run that arrives changes few of them."""
    macro = vars(templates.get_template("parts.html").module)["score"]
    return Markup(macro(figure, share, change, has_rivals))


def _options(values: list[str], title_filter: str | None = None) -> list[tuple[str, str]]:
    title = templates.filters[title_filter] if title_filter else str
    return [(value, title(value)) for value in values]


def _unbroken(sentence: str) -> str:
    """No line ends between a number and its unit."""
    return _QUANTITY.sub(lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), sentence)


def _moment(at: datetime) -> str:
    return f"{at.astimezone(UTC).isoformat(' ')[:16]} UTC"


def _ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{text.counted(int(seconds // length), unit)} ago"
    return "just now"


templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(
    asset_url=asset_url,
    card_link=_card_link,
    beside_row=beside_row,
    heat_row=heat_row,
    score_cell=_score_cell,
    is_local=is_local,
    public_url=public_url,
    changed_url=links.changed_url,
    HEADLINE_WORKLOADS=HEADLINE_WORKLOADS,
    HEADLINE_PRECISIONS=HEADLINE_PRECISIONS,
    HEADLINE_TASKS=HEADLINE_TASKS,
    PALETTE=PALETTE,
    RATIO_WORKLOADS=RATIO_WORKLOADS,
    TRAINING_TASK=TRAINING_TASK,
    TRANSFERS=TRANSFERS,
    FLAGS=report.FLAGS,
)
templates.filters.update(
    against=text.against,
    ago=_ago,
    backend=text.backend_title,
    chart_json=_chart_json,
    compare_url=links.compare_url,
    counted=text.counted,
    device_url=links.device_url,
    dollars=text.dollars,
    explained=explained,
    family=family,
    fault_url=links.fault_url,
    fraction=text.fraction,
    gibibytes=lambda count: f"{text.digits(count / 2**30)} GiB",
    machine_url=links.machine_url,
    moment=_moment,
    options=_options,
    provenance=provenance,
    percent=text.percent,
    rate=format_rate,
    si=format_si,
    size=text.size_text,
    slot=slot_text,
    software=text.software_text,
    source_name=source_name,
    specifications=specifications,
    task=text.task_title,
    times=text.times,
    unbroken=_unbroken,
    unit=unit_symbol,
    with_current=lambda values, current: list(dict.fromkeys(filter(None, (*values, current)))),
    workload=text.workload_title,
)
