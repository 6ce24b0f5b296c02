"""Verifications: a machine's latest, and the baseline that an agent judges by."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from gpuagent import report
from gpuagent.baselines import Model
from gpuboard.http.auth import CurrentLab, CurrentStore, holder, reader
from gpuboard.views.verification import NodeVerification, lab_baseline, latest_verification

router = APIRouter(prefix="/api/v1", tags=["verifications"])


@router.get("/baseline", dependencies=[Depends(holder)])
def get_baseline(
    lab: CurrentLab,
    store: CurrentStore,
    name: Annotated[report.Name, Query(description="The card's name, as its driver gives it")],
    sm_count: report.Count | None = None,
    partition: report.Text | None = None,
) -> report.Baseline:
    """A model's median rates under a whole node's load; no loads if none is known. Any token may ask."""
    return lab_baseline(store, lab, Model.named(name, sm_count, partition))


@router.get("/verification/{machine:path}", dependencies=[Depends(reader)])
def get_verification(machine: str, lab: CurrentLab, store: CurrentStore) -> NodeVerification | None:
    """A machine's latest `gpuagent verify`, or an earlier one whose failure stands; or null."""
    return latest_verification(store, lab.machine(machine).id)
