"""The first page."""

import socket
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from gpuboard.http.auth import CurrentLab, reader
from gpuboard.views.comparison import MAX_CARDS, MIN_CARDS
from gpuboard.views.ranking import asking_prices, rank
from gpuboard.views.ranking_rows import RankingQuery
from gpuboard.web import links
from gpuboard.web.ranking_charts import ranking_charts, scorecard_table
from gpuboard.web.rendering import is_local, render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

EXAMPLE_CARDS = ("geforce-gt-720", "geforce-gtx-580", "geforce-gtx-960m")


@router.get("/")
def ranking_page(request: Request, lab: CurrentLab, query: Annotated[RankingQuery, Query()]) -> Response:
    ranking, json_url = rank(lab, query), links.json_url(request, "/ranking", RankingQuery.model_fields)
    if query.precision not in ranking.choices.precisions:  # Transfers, for one, have no fp64.
        return RedirectResponse(links.changed_url(request, precision=ranking.choices.precisions[0]))
    # Only a reader at the server's own screen is known to be at one of the machines.
    hostname = socket.gethostname() if is_local(request) else None
    here = next((machine for machine in lab.fleet if machine.name == hostname), None)
    return render(
        request,
        "ranking.html",
        ranking=ranking,
        query=query,
        json_url=json_url,
        asking=asking_prices(lab, query.price),
        charts=ranking_charts(ranking, json_url),
        table=scorecard_table(ranking),
        here=here,
        cards_here={device.card.slug for device in lab.devices_of(here.id)} if here else (),
        is_new=not lab.fleet,
        example=EXAMPLE_CARDS,
        tick_limits=(MIN_CARDS, MAX_CARDS),
    )
