"""The parameters that choose findings, for the page and the API alike."""

from pydantic import BaseModel, Field

from gpuboard.errors import require_known
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import KINDS
from gpuboard.findings.watcher import CurrentFindings
from gpuboard.http.parameters import chosen_cards


class FindingFilter(BaseModel):
    kind: list[str] = Field([], max_length=100, description=", ".join(KINDS))
    machine: list[str] = Field([], max_length=100, description="A machine's id or name")
    card: list[str] = Field([], max_length=100, description="A card's slug")
    acknowledged: bool = Field(False, description="List the acknowledged findings instead of the open ones")

    def select(self, current: CurrentFindings) -> list[Finding]:
        lab = current.context.lab
        require_known("kind", self.kind, KINDS)
        cards = chosen_cards(lab, self.card)
        machines = {machine for name in self.machine for machine in lab.machines_called(name)}
        return [
            finding
            for finding in (current.acknowledged if self.acknowledged else current.open)
            if (not self.kind or finding.kind.name in self.kind)
            and (not machines or not machines.isdisjoint(finding.machines))
            and (not cards or any(device.card.slug in cards for device in finding.devices))
        ]
