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
    clock_mhz: float | None = None
    fp32_per_clock: int | None = Field(None, description="Operations of one SM in one clock")
    fp64_per_clock: int | None = Field(None, description="0 without fp64 hardware")
    fp32_matrix_per_clock: int | None = None
    fp64_matrix_per_clock: int | None = Field(None, description="With fp64 tensor or matrix cores")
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
        return (matrix and matrix_rates.get(precision)) or vector_rates.get(precision)


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    slug: str
    name: str
    kind: Literal["gpu", "cpu"] = "gpu"
    model: str = Field(description="Shared by the variants of one card")
    listed: bool = Field(False, description="Whether the specifications are the catalogue's")
    sm_count: int | None = None
    specs: Specs = Specs()
