"""What a card is, and what is known about it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from gpuagent.definitions import DOUBLE, SINGLE, Precision


class Specs(BaseModel):
    """Facts from the catalogue or, for a card that it lacks, from the device's own report."""

    model_config = ConfigDict(frozen=True)

    vendor: str | None = None
    architecture: str | None = None
    chip: str | None = None
    compute_capability: str | None = None
    year: int | None = None
    laptop: bool = Field(False, description="A laptop's or a processor's GPU, whose maker sets its clock")
    clock_mhz: float | None = None
    fp32_per_clock: int | None = Field(None, description="Operations of one SM in one clock")
    fp64_per_clock: int | None = Field(None, description="0 without fp64 hardware")
    fp32_matrix_per_clock: int | None = None
    fp64_matrix_per_clock: int | None = Field(None, description="With fp64 tensor or matrix cores")
    tensor_per_clock: dict[Precision, int] = Field(
        default_factory=dict, description="In the precisions of tensor cores alone; 0 without the hardware"
    )
    memory_gb: float | None = None
    bandwidth_gb_s: float | None = None
    watts: float | None = Field(None, description="Rated board power")
    launch_price: float | None = Field(None, description="US dollars")
    gpus_per_board: int = Field(1, description="A price buys them all. The other facts are of one GPU")
    note: str | None = None
    sources: tuple[str, ...] = ()

    def per_clock(self, precision: Precision, *, matrix: bool = False) -> int | None:
        """0 without the hardware, and None where the catalogue has no rate."""
        vector_rates = {SINGLE: self.fp32_per_clock, DOUBLE: self.fp64_per_clock}
        matrix_rates = {SINGLE: self.fp32_matrix_per_clock, DOUBLE: self.fp64_matrix_per_clock}
        if matrix and precision in self.tensor_per_clock:
            return self.tensor_per_clock[precision]
        return (matrix and matrix_rates.get(precision)) or vector_rates.get(precision)

    def has_hardware(self, precision: Precision) -> bool | None:
        """None where the catalogue does not know."""
        per_clock = self.per_clock(precision, matrix=True)
        return None if per_clock is None else per_clock > 0


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    slug: str
    name: str
    kind: Literal["gpu", "cpu"] = "gpu"
    model: str = Field(description="Shared by the variants of one card")
    listed: bool = Field(False, description="Whether the specifications are the catalogue's")
    sm_count: int | None = None
    specs: Specs = Specs()

    def __hash__(self) -> int:
        return hash(self.slug)
