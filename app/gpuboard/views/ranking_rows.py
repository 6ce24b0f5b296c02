"""What a ranking is asked for, and the rows that answer it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from gpuagent.definitions import BackendName, Precision
from gpuagent.report import MAX_NAME_LENGTH, MAX_SIZE
from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.tasks import DEFAULT_TASK, Task
from gpuboard.views.profiles import CardPrice
from gpuboard.views.query import ViewQuery
from gpuboard.views.shown_rate import ORIGINS, Rate, ShownOrigin

Metric = Literal["rate", "watt", "dollar", "ceiling"]
# Numbers of different kinds are ranked apart, so that a ceiling never outranks a measurement.
Group = Literal["timed", "published", "other_definition", "spec"]
AskingPrice = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]


class RankingQuery(ViewQuery):
    workload: str = DEFAULT_TASK.workload
    precision: Precision = DEFAULT_TASK.precision
    backend: BackendName | None = Field(None, description="Default: each card's best")
    size: int | None = Field(None, ge=1, le=MAX_SIZE, description="Default: each card's best")
    origin: list[ShownOrigin] = Field([], description="Default: all but imported")
    by: Metric = Field(
        "rate", description="The rate itself, per rated watt, per dollar or share of the ceiling"
    )
    q: str = Field("", max_length=MAX_NAME_LENGTH, description="Part of a card's name or architecture")
    price: list[AskingPrice] = Field([], max_length=500, description="An asking price, as slug:dollars")
    budget: float | None = Field(None, gt=0, le=1e9, description="Keep cards with a price up to this")
    vendor: str | None = Field(None, max_length=MAX_NAME_LENGTH, description="Such as NVIDIA, AMD or Intel")
    memory: float | None = Field(None, gt=0, le=1e6, description="Keep cards with at least this many GB")

    @property
    def origins(self) -> list[ShownOrigin]:
        return [name for name in ORIGINS if (name in self.origin if self.origin else name != "imported")]

    @property
    def is_search(self) -> bool:
        return bool(self.q or self.vendor or self.memory or self.origin)

    @property
    def is_buying(self) -> bool:
        return bool(self.budget or self.by == "dollar")

    @property
    def task(self) -> Task:
        return Task(self.workload, self.precision)


@dataclass(slots=True)
class RankedCard:
    """`value` is what the row is ranked by, and `rank` its place within its group.

    It is `on_frontier` if no card of its kind (offers, figures or ceilings) is both cheaper and faster.
    """

    rank: int
    group: Group
    card: str
    name: str
    kind: str
    vendor: str | None
    architecture: str | None
    sm_count: int | None
    value: float
    figure: Rate
    ceiling: Rate | None
    share_of_ceiling: float | None
    watts: float | None
    price: CardPrice | None
    gpus_per_board: int  # `figure` is of one GPU, and `price` buys them all.
    on_frontier: bool = False

    @property
    def is_offer(self) -> bool:
        return self.price is not None and self.price.basis == "asking"

    @property
    def board_rate(self) -> float:
        return self.figure.rate * self.gpus_per_board


@dataclass(frozen=True)
class LeftOut:
    card: str
    name: str
    reason: str


def value_text(value: float, unit: str, metric: Metric) -> str:
    if metric == "ceiling":
        return text.percent(value)
    return format_rate(value, unit) + {"watt": " per W", "dollar": " per $"}.get(metric, "")
