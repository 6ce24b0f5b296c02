"""The JSON of the pages that rank, compare and describe. Each takes the parameters of its page."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from gpuboard.http.auth import CurrentLab, CurrentStore, CurrentWatcher, reader
from gpuboard.http.parameters import Search
from gpuboard.store.runs import Page
from gpuboard.store.verifications import unfit_machines
from gpuboard.views.card import CardQuery, CardView, view_card
from gpuboard.views.comparison import CardComparison, ComparisonQuery, compare
from gpuboard.views.concerns import gather_concerns
from gpuboard.views.fleet import Fleet, FleetQuery, view_fleet
from gpuboard.views.machine import MachineDetail, MachineQuery, view_machine
from gpuboard.views.profiles import CardFacts, all_profiles
from gpuboard.views.ranking import Ranking, rank
from gpuboard.views.ranking_rows import RankingQuery
from gpuboard.views.search import Suggestions, suggest

router = APIRouter(prefix="/api/v1", tags=["dashboard"], dependencies=[Depends(reader)])


@router.get("/ranking")
def get_ranking(lab: CurrentLab, query: Annotated[RankingQuery, Query()]) -> Ranking:
    """All cards in order. Timings come first, then published figures, then ceilings."""
    return rank(lab, query)


@router.get("/compare")
def get_comparison(lab: CurrentLab, query: Annotated[ComparisonQuery, Query()]) -> CardComparison:
    """Two to eight cards on every workload, with speed-ups over a baseline and over a CPU."""
    return compare(lab, query)


@router.get("/cards")
def list_cards(lab: CurrentLab) -> Page[CardFacts]:
    """The catalogue's cards and the lab's own, by slug, all on one page."""
    cards = (profile.facts(lab) for profile in all_profiles(lab))
    return Page(sorted(cards, key=lambda card: card.slug), None)


@router.get("/cards/{slug}")
def get_card(slug: str, lab: CurrentLab, query: Annotated[CardQuery, Query()]) -> CardView:
    """One card's figures, and its devices and neighbours on one workload."""
    return view_card(lab, slug, query)


@router.get("/search")
def search(lab: CurrentLab, q: Search = "", cards_only: bool = False) -> Suggestions:
    """The cards and machines that some words may mean. With `cards_only`, a machine gives its cards."""
    return suggest(lab, q, cards_only=cards_only)


@router.get("/fleet")
def get_fleet(
    lab: CurrentLab, store: CurrentStore, watcher: CurrentWatcher, query: Annotated[FleetQuery, Query()]
) -> Fleet:
    """The machines with their cards and last contact, and each device against its twins, the worst first."""
    concerns = gather_concerns(store, watcher.open_findings(lab))
    return view_fleet(lab, query, datetime.now(UTC), concerns, unfit_machines(store))


@router.get("/fleet/{machine:path}")
def get_fleet_machine(
    machine: str,
    lab: CurrentLab,
    store: CurrentStore,
    watcher: CurrentWatcher,
    query: Annotated[MachineQuery, Query()],
) -> MachineDetail:
    """One machine, by id or name: a device against its twins, and its history with software changes."""
    record = lab.machine(machine)
    return view_machine(
        lab, record, query, store, gather_concerns(store, watcher.open_findings(lab, record.id))
    )
