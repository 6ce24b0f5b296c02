"""What an admin can change. Each route has its command."""

from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, ConfigDict, Field

from gpuagent.report import Name
from gpuboard.http.auth import CurrentLab, CurrentStore, admin
from gpuboard.lab import Scope
from gpuboard.store import admin as actions
from gpuboard.store import tokens
from gpuboard.store.runs import Page
from gpuboard.views.inventory import DeviceView, MachineView, device_view, machine_view

router = APIRouter(prefix="/api/v1", tags=["admin"], dependencies=[Depends(admin)])


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class NewToken(_Form):
    name: Name
    scope: Scope
    replace: bool = Field(False, description="Revoke a token of the same name")


class MachineChange(_Form):
    name: Name | None = Field(None, description="null goes back to the name that the agent reports")
    retired: bool = False


class DeviceChange(_Form):
    retired: bool


class Price(_Form):
    usd: Annotated[float, Field(ge=actions.LOWEST_PRICE, le=actions.HIGHEST_PRICE)]


class Match(_Form):
    card: Name = Field(description="The slug of a card in the catalogue")


@dataclass(frozen=True)
class Secret:
    name: str
    scope: Scope
    token: str


@dataclass(frozen=True)
class Changed:
    runs: int


@router.post("/runs/{run_id}/retract")
def retract_run(store: CurrentStore, run_id: UUID) -> Changed:
    """Take a run out of every figure. It stays visible."""
    return Changed(actions.retract_runs(store, [run_id], retracted=True))


@router.post("/runs/{run_id}/restore")
def restore_run(store: CurrentStore, run_id: UUID) -> Changed:
    return Changed(actions.retract_runs(store, [run_id], retracted=False))


@router.get("/tokens")
def list_tokens(store: CurrentStore) -> Page[tokens.TokenRecord]:
    return Page(tokens.list_tokens(store), None)


@router.post("/tokens", status_code=201)
def create_token(store: CurrentStore, new: NewToken) -> Secret:
    """The token is shown this once."""
    return Secret(new.name, new.scope, tokens.create_token(store, new.name, new.scope, replace=new.replace))


@router.post("/tokens/{name:path}/revoke", status_code=204, response_class=Response)
def revoke_token(store: CurrentStore, name: str) -> None:
    tokens.revoke_token(store, name)


@router.post("/tokens/{name:path}/retract")
def retract_token_runs(store: CurrentStore, name: str) -> Changed:
    """Retract every run that came with a token of this name."""
    return Changed(actions.retract_token_runs(store, name, retracted=True))


@router.post("/tokens/{name:path}/restore")
def restore_token_runs(store: CurrentStore, name: str) -> Changed:
    """Undo the retraction of a token. Runs that were retracted singly stay so."""
    return Changed(actions.retract_token_runs(store, name, retracted=False))


@router.patch("/machines/{machine:path}")
def change_machine(store: CurrentStore, lab: CurrentLab, machine: str, change: MachineChange) -> MachineView:
    """Rename, retire or restore a machine. A field that is left out stays as it is."""
    machine_id = lab.machine(machine).id
    if "name" in change.model_fields_set:
        actions.rename_machine(store, machine_id, change.name)
    if "retired" in change.model_fields_set:
        actions.retire_machine(store, machine_id, retired=change.retired)
    lab = store.lab()
    return machine_view(lab, lab.machines[machine_id])


@router.patch("/devices/{device:path}")
def change_device(store: CurrentStore, lab: CurrentLab, device: str, change: DeviceChange) -> DeviceView:
    """Retire a card that is gone for good, or restore it. `device` is its key or id."""
    record = lab.device(device)
    actions.retire_device(store, record, retired=change.retired)
    lab = store.lab()
    return device_view(lab, lab.devices.get(record.key, record))


@router.get("/prices")
def list_prices(lab: CurrentLab) -> Page[dict[str, str | float]]:
    return Page([{"card": card, "usd": usd} for card, usd in sorted(lab.prices.items())], None)


@router.put("/prices/{card}", status_code=204, response_class=Response)
def set_price(store: CurrentStore, card: str, price: Price) -> None:
    """The price paid, which replaces the launch price in rankings."""
    actions.set_price(store, card, price.usd)


@router.delete("/prices/{card}", status_code=204, response_class=Response)
def clear_price(store: CurrentStore, card: str) -> None:
    actions.set_price(store, card, None)


@router.get("/matches")
def list_matches(lab: CurrentLab) -> Page[dict[str, str]]:
    return Page([{"slug": slug, "card": card} for slug, card in sorted(lab.matches.items())], None)


@router.put("/matches/{slug}", status_code=204, response_class=Response)
def set_match(store: CurrentStore, slug: str, match: Match) -> None:
    """File the devices that were matched to `slug` under another card, now and in future."""
    actions.set_match(store, slug, match.card)


@router.delete("/matches/{slug}", status_code=204, response_class=Response)
def clear_match(store: CurrentStore, slug: str) -> None:
    actions.set_match(store, slug, None)
