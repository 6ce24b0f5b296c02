"""Query parameters. A name that the lab does not know is an error with near matches, never an empty list."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, get_args

from fastapi import Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from gpuagent import report
from gpuagent.definitions import BACKENDS, DIAGNOSTICS, OTHER_BACKEND, PRECISIONS, WORKLOADS
from gpuboard.errors import require_known
from gpuboard.http.parameters import chosen_cards
from gpuboard.lab import Lab, Origin, Verdict
from gpuboard.store import Store
from gpuboard.store.results import ResultFilter, stored_values
from gpuboard.store.runs import RunFilter, stored_drivers, stored_label_sets


def _starts_with_a_date(typed: str) -> str:
    """Pydantic would take 2027 or 20270131 for Unix time."""
    if not re.match(r"\d{4}-\d\d-\d\d", typed):
        raise ValueError("must be a date or time such as 2027-01-31 or 2027-01-31T14:00Z")
    return typed


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("must be between the years 1970 and 9000")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Time = Annotated[datetime, BeforeValidator(_starts_with_a_date), AfterValidator(_in_utc)]
SizeParameter = Annotated[int, Field(ge=1, le=report.MAX_SIZE)]
DeviceKey = Annotated[int, Field(gt=-(2**31), lt=2**31)]


async def known_parameters(request: Request) -> None:
    """A dependency of every API route. A mistyped filter that was ignored would give the wrong rows."""
    if request.scope["query_string"] and request.scope["path"].startswith("/api/"):
        known: set[str] = set()
        for parameter in request.scope["route"].dependant.query_params:
            known.update(getattr(parameter.field_info.annotation, "model_fields", [parameter.alias]))
        require_known("parameter", request.query_params, known, 422)


class RunParameters(BaseModel):
    card: list[str] = Field([], max_length=100, description="A card's slug")
    machine: list[str] = Field([], max_length=100, description="A machine's id or name")
    device: list[DeviceKey] = Field([], max_length=100, description="A device's key")
    since: Time | None = Field(None, description="Started at or after this; UTC unless it names a zone")
    until: Time | None = Field(None, description="Started before this")
    origin: Origin | None = Field(None, description="Reference runs are listed only when asked for")
    retracted: bool | None = None
    driver: list[str] = Field([], max_length=100, description="A driver's version, such as 580.95")
    label: list[str] = Field([], max_length=100, description="A label of the run, as name=value")

    def run_filter(self, store: Store, lab: Lab) -> RunFilter:
        devices = None
        if self.card or self.device:
            slugs = {**lab.withdrawn, **{key: device.card.slug for key, device in lab.devices.items()}}
            cards = chosen_cards(lab, self.card)
            require_known("device", map(str, self.device), map(str, slugs))
            devices = {key for key in self.device or slugs if not self.card or slugs[key] in cards}
        machines = [machine.id for name in self.machine for machine in lab.machines_called(name)]
        if self.driver:
            require_known("driver", self.driver, stored_drivers(store))
        return RunFilter(
            machines=machines or None,
            devices=devices,
            since=self.since,
            until=self.until,
            origin=self.origin,
            retracted=self.retracted,
            drivers=self.driver or None,
            label_sets=_label_sets(store, self.label) if self.label else None,
        )


def _label_sets(store: Store, typed: list[str]) -> list[str]:
    """Those that have, for each name that was typed, one of its typed values."""
    label_sets = {
        key: {f"{name}={value}" for name, value in labels.items()}
        for key, labels in stored_label_sets(store).items()
    }
    require_known("label", typed, chain.from_iterable(label_sets.values()))
    by_name = defaultdict(set)
    for label in typed:
        by_name[label.partition("=")[0]].add(label)
    return [key for key, labels in label_sets.items() if all(labels & one for one in by_name.values())]


class ResultParameters(RunParameters):
    workload: list[str] = Field([], max_length=100)
    precision: list[str] = Field([], max_length=100, description="Such as fp32")
    backend: list[str] = Field([], max_length=100, description="Such as cuda, or other")
    size: list[SizeParameter] = Field([], max_length=100)
    implementation: list[str] = Field([], max_length=100)
    verdict: list[str] = Field([], max_length=100, description="Such as clean, wrong or skipped")

    def choices(self, store: Store, lab: Lab) -> ResultFilter:
        known: dict[str, Iterable[str]] = {
            "workload": chain(WORKLOADS, DIAGNOSTICS, _ever_seen(store, lab, "workload")),
            "precision": chain(PRECISIONS, _ever_seen(store, lab, "precision")),
            "backend": chain(BACKENDS, [OTHER_BACKEND], _ever_seen(store, lab, "backend")),
            "implementation": _ever_seen(store, lab, "implementation"),
            "verdict": get_args(Verdict),
        }
        for name, values in known.items():
            require_known(name, getattr(self, name), values)
        return {name: getattr(self, name) for name in (*known, "size") if getattr(self, name)}


def _ever_seen(store: Store, lab: Lab, name: str) -> Iterator[str]:
    yield from (getattr(series, name) for series in lab.series)
    yield from stored_values(store, name)
