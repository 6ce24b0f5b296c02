"""The wire format: what an agent writes to a run file and posts, and what the server accepts."""

import math
import statistics
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gpuagent.definitions import PRECISIONS, WORKLOADS, ResultKey, WorkloadDefinition

SCHEMA = 1
MAX_SAMPLES = 200
MAX_RESULTS = 2000
MAX_CURVE_POINTS = 200
MAX_FACTS = 50
MAX_XIDS = 50
MAX_FAULTS = 20
MAX_LOADS = 10
MAX_NAME_LENGTH = 200
MAX_REASON_LENGTH = 2000
MAX_SIZE = 2**48
CLOCK_SKEW = timedelta(days=1)
EARLIEST_RUN = datetime(2000, 1, 1, tzinfo=UTC)
# The sender's time now, in ISO 8601. It comes only with a run that the same clock dated.
CLOCK_HEADER = "Gpuagent-Clock"

Status = Literal["ok", "skipped", "failed", "wrong"]
VerificationVerdict = Literal["pass", "fail", "untested"]

# What each flag says. A newer agent may send others, which are kept and shown by name.
FLAGS = {
    "noisy": "the samples did not settle in the time allowed",
    "throttled": "the card slowed itself for heat or a hardware fault",
    "power_capped": "the card reached its power limit, which is normal under load",
    "contended": "another process was computing on the device",
    "host_clock": "the device's timer disagreed with the host's, so the host's was used",
    "cpu_busy": "other programs were using the CPU",
    "on_battery": "the machine was running on its battery",
}


def _few_facts(facts: object) -> object:
    """Pydantic counts a dictionary's items only after it has made an error for each bad one."""
    if isinstance(facts, dict) and len(facts) > MAX_FACTS:
        raise ValueError(f"should have at most {MAX_FACTS} items, not {len(facts):,}")
    return facts


_ONE_LINE = r"^[^\x00-\x1f\x7f-\x9f]*$"
Text = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH, pattern=_ONE_LINE)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH, pattern=_ONE_LINE)
]
Reason = Annotated[str, StringConstraints(min_length=1, max_length=MAX_REASON_LENGTH, pattern=r"^[^\x00]*$")]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
# A user's own workload ends in "@" and a digest of its source, so it never passes for another.
WorkloadName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,39}(@[0-9a-f]{12})?$")]
# With these bounds no rate, ratio of rates or product with a price overflows.
Seconds = Annotated[float, Field(ge=1e-12, le=1e7)]
Work = Annotated[
    float,
    Field(ge=1, le=1e30),
    PlainSerializer(lambda work: int(work) if work < 2**63 and work.is_integer() else work, int | float),
]
PciId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{4}:[0-9a-f]{4}$")]
Reading = Annotated[float, Field(ge=0, le=1e15)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Tally = Annotated[int, Field(ge=0, le=10**15)]
Words = Annotated[list[Word], Field(max_length=20, fail_fast=True)]
Facts = Annotated[dict[Name, Text], Field(max_length=MAX_FACTS), BeforeValidator(_few_facts)]


class Document(BaseModel):
    model_config = ConfigDict(
        extra="allow", strict=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )


class Machine(Document):
    id: Name
    name: Name
    labels: Facts = Field(default_factory=dict)
    os: Text | None = None


class Device(Document):
    id: Name
    kind: Literal["gpu", "cpu"]
    name: Name
    sm_count: Count | None = Field(None, description="SMs, AMD CUs, Intel EUs or a CPU's usable cores")
    driver: Text | None = None
    vendor: Text | None = None
    chip: Text | None = Field(None, description="AMD's chip code, such as gfx1030")
    compute_capability: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,2}\.[0-9]$")] | None = None
    partition: Text | None = Field(None, description="The MIG profile of a slice, such as 1g.10gb")
    clock_mhz: Reading | None = Field(None, description="The boost clock, as the compute API reports it")
    memory_bytes: Reading | None = None
    memory_bandwidth: Reading | None = Field(None, description="Bytes a second, from memory clock and bus")
    power_limit_watts: Reading | None = None
    default_power_limit_watts: Reading | None = None
    pci_address: Text | None = None
    pci_id: PciId | None = Field(None, description="PCI vendor and device, such as 10de:1288")
    pcie_max_generation: Count | None = None
    pcie_max_width: Count | None = None
    watchdog: bool | None = None
    unreachable: Reason | None = Field(None, description="Why no backend reaches a card that is present")

    @property
    def title(self) -> str:
        """With its slot, which tells it from its twins in a node."""
        return f"{self.name} in slot {self.pci_address}" if self.pci_address else self.name


class Telemetry(Document):
    """The card's state under the load of one case."""

    clock_mhz: Reading | None = None
    memory_clock_mhz: Reading | None = None
    power_watts: Reading | None = None
    temperature_c: Annotated[float, Field(ge=-273, le=1000)] | None = None
    throttle: Words = Field(default_factory=list, description="power_cap, thermal, power_brake, hardware")
    pcie_generation: Count | None = None
    pcie_width: Count | None = None


class Check(Document):
    method: Text
    error: Reading
    tolerance: Reading

    @property
    def failed(self) -> bool:
        return self.error > self.tolerance


class CurvePoint(Telemetry):
    at: Reading = Field(description="Seconds since the load began")
    seconds: Seconds


class Sustained(Document):
    duration: Seconds
    seconds: Seconds = Field(description="Time per call over the second half of the load")
    joules: Reading | None = Field(None, description="Energy per call")
    curve: Annotated[list[CurvePoint], Field(max_length=MAX_CURVE_POINTS, fail_fast=True)] = Field(
        default_factory=list
    )


class Result(Document):
    workload: WorkloadName
    version: Count
    precision: Word = Field(description="Such as fp32. One that the server does not know is kept by name")
    size: Annotated[int, Field(ge=1, le=MAX_SIZE)]
    backend: Word = Field(description="Such as cuda, or other for other software")
    implementation: Name
    status: Status
    reason: Reason | None = Field(None, validate_default=True)
    work: Work | None = Field(None, validate_default=True)
    unit: Word | None = Field(None, validate_default=True)
    seconds: Annotated[list[Seconds], Field(max_length=MAX_SAMPLES, fail_fast=True)] | None = Field(
        None, validate_default=True
    )
    checked: bool = True
    end_to_end_seconds: Seconds | None = Field(None, description="Allocate, upload, compute and download")
    flags: Words = Field(default_factory=list)
    tuning: Text | None = Field(None, description="The kernel parameters chosen for the device")
    check: Check | None = None
    telemetry: Telemetry | None = None
    sustained: Sustained | None = None

    @property
    def key(self) -> ResultKey:
        return ResultKey(
            self.workload, self.version, self.precision, self.size, self.backend, self.implementation
        )

    @property
    def median_seconds(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None

    @property
    def rate(self) -> float | None:
        """Work a second; only an `ok` result has one."""
        seconds = self.median_seconds
        return self.work / seconds if self.work and seconds else None

    @field_validator("reason")
    @classmethod
    def _explains_a_missing_rate(cls, reason: str | None, info: ValidationInfo) -> str | None:
        if reason is None and info.data.get("status", "ok") != "ok":
            raise ValueError(f"a {info.data['status']} result needs a reason")
        return reason

    @field_validator("work", "unit", "seconds")
    @classmethod
    def _given_when_ok(cls, value: object, info: ValidationInfo) -> object:
        status = info.data.get("status")
        if status == "ok" and not value:
            raise ValueError(f"an ok result needs {info.field_name}")
        if status not in ("ok", None) and value and info.field_name == "seconds":
            raise ValueError(f"a {status} result has no timings")
        return value

    @field_validator("work")
    @classmethod
    def _follows_the_formula(cls, work: float | None, info: ValidationInfo) -> float | None:
        definition = _definition(info)
        if work is not None and definition:
            expected = definition.work(info.data["size"], info.data["precision"])
            if not math.isclose(work, expected, rel_tol=1e-9, abs_tol=1):
                raise ValueError(f"{definition.title} of size {info.data['size']} has work {expected:.0f}")
        return work

    @field_validator("unit")
    @classmethod
    def _is_the_defined_unit(cls, unit: str | None, info: ValidationInfo) -> str | None:
        definition = _definition(info)
        if unit is None or definition is None:
            return unit
        if unit.removesuffix("s") != definition.unit:
            raise ValueError(f"{definition.title} has the unit {definition.unit}")
        return definition.unit


def _definition(info: ValidationInfo) -> WorkloadDefinition | None:
    """None where the formula is not known: for a user's workload, or a later version or precision."""
    fields = info.data
    if fields.get("version") != 1 or "size" not in fields or fields.get("precision") not in PRECISIONS:
        return None
    return WORKLOADS.get(fields.get("workload", ""))


class Health(Document):
    """What a card says of its own state at the end of a run. Most cards give only some of it."""

    serial: Text | None = None
    vbios: Text | None = None
    ecc_corrected: Tally | None = Field(None, description="Since the card's last reset")
    ecc_uncorrected: Tally | None = Field(None, description="Since the card's last reset")
    remapped_rows: Tally | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    retired_pages: Tally | None = None
    retirement_pending: bool | None = None
    pcie_replays: Tally | None = Field(None, description="During the run")
    nvlinks_up: Tally | None = None
    nvlinks_down: Tally | None = None
    xids: Annotated[list[Tally], Field(max_length=MAX_XIDS, fail_fast=True)] | None = Field(
        None, description="The distinct Xid events during the run"
    )
    watched_seconds: Reading = Field(0, description="How long replays and Xid events were watched for")


class Fault(Document):
    """Why a slot or a node did not pass, and what to do about it."""

    kind: Word = Field(description="wrong_answer, slow, slowdown, link, health, missing or untested")
    reason: Reason
    advice: Reason


class LoadPoint(Telemetry):
    at: Reading = Field(description="Seconds since the node's test began")
    rate: Reading


class LoadRate(Document):
    """A rate while every card of the node is loaded. It compares only with one of the same `setup`."""

    name: Word = Field(description="arithmetic, memory or transfers")
    setup: Name = Field(description="Such as: fp16 N=8192, cuBLASLt on cuda")
    unit: Word
    rate: Work | None = Field(None, description="Over the second half; none if it failed or was disturbed")


class Load(LoadRate):
    baseline_rate: Work | None = Field(None, description="What the rate was judged against")
    curve: Annotated[list[LoadPoint], Field(max_length=MAX_CURVE_POINTS, fail_fast=True)] = Field(
        default_factory=list
    )


Faults = Annotated[list[Fault], Field(max_length=MAX_FAULTS, fail_fast=True)]


class Verification(Document):
    """One slot's part of a `gpuagent verify`. The node's fields are the same in each of its runs."""

    id: UUID = Field(description="Shared by the node's runs")
    verdict: VerificationVerdict
    faults: Faults = Field(default_factory=list)
    baseline: Text | None = Field(None, description="Its name; none if speed was not judged")
    tolerance_percent: Reading
    minutes: Reading = Field(1, description="How long the load was set to last")
    partial: bool = Field(False, description="Some of the node's cards were left idle")
    loads: Annotated[list[Load], Field(max_length=MAX_LOADS, fail_fast=True)] = Field(default_factory=list)
    node_verdict: VerificationVerdict
    node_faults: Faults = Field(default_factory=list, description="Those of no slot, such as a missing card")
    slots: Count = Field(description="How many runs the node's verification has")

    @property
    def hottest_c(self) -> float | None:
        readings = (point.temperature_c for load in self.loads for point in load.curve)
        return max(filter(None, readings), default=None)

    @property
    def load_watts(self) -> float | None:
        """The median power under the load that drew most."""
        powers = ([point.power_watts for point in load.curve if point.power_watts] for load in self.loads)
        return max((statistics.median(watts) for watts in powers if watts), default=None)


class Run(Document):
    """One device's results from one invocation of the agent."""

    schema_: Literal[1] = Field(alias="schema")
    id: UUID
    started_at: AwareDatetime
    machine: Machine
    device: Device
    software: Facts = Field(default_factory=dict, description="Versions of the agent and its libraries")
    results: Annotated[list[Result], Field(max_length=MAX_RESULTS, fail_fast=True)]
    health: Health | None = None
    verification: Verification | None = None

    def to_json(self) -> str:
        """One line, without the optional fields that hold their default."""
        return self.model_dump_json(exclude_defaults=True)

    @field_validator("started_at")
    @classmethod
    def _can_be_stored(cls, started_at: datetime) -> datetime:
        # A wrong clock must cost no result. Only the calendar's ends overflow in another time zone.
        if not MINYEAR < started_at.year < MAXYEAR:
            raise ValueError(f"cannot be stored, since it is in the year {started_at.year}")
        return started_at

    @field_validator("results")
    @classmethod
    def _are_unique(cls, results: list[Result]) -> list[Result]:
        first_index: dict[ResultKey, int] = {}
        for index, result in enumerate(results):
            if first_index.setdefault(result.key, index) != index:
                raise ValueError(f"results {first_index[result.key]} and {index} are the same case")
        return results

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.results and not self.device.unreachable:
            raise ValueError("results is empty, and the device is not marked unreachable")
        return self


def read_run(document: str | bytes) -> Run:
    return Run.model_validate_json(document)


class Receipt(BaseModel):
    """The server's answer to a posted run."""

    id: UUID
    url: str | None = Field(None, description="The run's page")
    card: str | None = None
    slot: str | None = Field(None, description="The device's PCI address")
    standing: str | None = Field(None, description="How the device compares with its twins or the reference")


class Baseline(BaseModel):
    """What a card's rates in a verification are judged against."""

    name: Text
    loads: list[LoadRate]
