"""`gpuagent verify`: loads a whole node, and gives each slot its verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from gpuagent.baselines import Model, sets_a_baseline
from gpuagent.definitions import ResultKey
from gpuagent.devices import LocalDevice
from gpuagent.devices.exclusions import excluded_backends
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings
from gpuagent.report import (
    MAX_FAULTS,
    Baseline,
    Fault,
    Load,
    LoadPoint,
    Result,
    Run,
    Verification,
    VerificationVerdict,
)
from gpuagent.runner.baseline_sources import BaselineFile, CardLoads, ask_server, counterpart, from_elsewhere
from gpuagent.runner.device_run import EXCLUDED, Assignment
from gpuagent.runner.faults import (
    UNTESTED,
    WRONG_ANSWER,
    missing_cards,
    not_compared,
    own_faults,
    speed_faults,
)
from gpuagent.runner.integrity_suite import GEMM, VerificationSuite, load_name, load_unit
from gpuagent.runner.journal import Journal
from gpuagent.runner.machine_run import Selection, claim_machine
from gpuagent.runner.together import Lane, load_together, make_lanes
from gpuagent.system.terminal import err

# With these, something other than the device set the rate.
DISTURBING_FLAGS = frozenset({"contended", "on_battery"})


@dataclass(frozen=True)
class Criteria:
    tolerance_percent: float
    baseline_file: BaselineFile | None = None
    expected_gpus: int = 0
    share: bool = False
    minutes: float = 1
    partial: bool = False


@dataclass(frozen=True)
class TestedSlot(CardLoads):
    run: Run
    faults: Sequence[Fault]
    baseline: str | None = None


def verify_node(
    selection: Selection,
    criteria: Criteria,
    settings: AgentSettings,
    journal: Journal,
    keep: Callable[[Run], object],
) -> None:
    """`keep` gets each run. Those cut short by Ctrl-C have their results, and no verdict."""
    with claim_machine(settings, selection, journal) as (assigned, flags, found):
        assignments = list(_one_backend_each(assigned))
        if not assignments:
            raise AgentError("There is no device to verify. `gpuagent devices` lists them.", Exit.INCOMPLETE)
        reachable = [each.device.facts for each in assignments if not each.device.facts.unreachable]
        partial = _leaves_a_card_idle(assignments, found, settings.exclude)
        file = criteria.baseline_file and criteria.baseline_file.like(partial=partial)
        criteria = replace(criteria, baseline_file=file, partial=partial)
        if file and reachable:
            file.require_any_of(reachable)
        without_baseline = [Model.of(each) for each in reachable if not (file and file.baseline(each))]
        server = {} if partial else ask_server(settings, without_baseline)
        lanes = make_lanes(assignments, settings.describe_machine(), journal, flags, share=criteria.share)
        try:
            load_together(lanes, VerificationSuite(criteria.minutes * 60))
        except BaseException:
            for unjudged in filter(None, map(Lane.report, lanes)):
                keep(unjudged)
            raise
        slots = [tested_slot(run, lane.curves, criteria) for lane in lanes if (run := lane.report())]
        for judged in judge(slots, criteria, server):
            keep(judged)


def _one_backend_each(assignments: Sequence[Assignment]) -> Iterator[Assignment]:
    """The first that reaches the device. One in quarantine is not passed over: it hung on this card."""
    for assignment in assignments:
        device = assignment.device
        allowed = [name for name in assignment.backends if name not in assignment.excluded]
        reaching = [name for name in allowed if name in device.routes]
        if reaching or (allowed and not assignment.excluded) or device.facts.unreachable:
            yield replace(assignment, backends=(reaching or allowed)[:1])
        else:
            err.print(f"{device.facts.title} is not verified: it is {EXCLUDED}.", style="yellow")


def _leaves_a_card_idle(
    assignments: Sequence[Assignment], found: Sequence[LocalDevice], exclusions: Sequence[str]
) -> bool:
    """One that its owner has excluded, or that nothing reaches, is never part of the node's load."""
    loaded = [each.device for each in assignments]
    others = (device for device in found if device.facts.kind == "gpu" and device not in loaded)
    return any(device.routes.keys() - excluded_backends(device, found, exclusions) for device in others)


def tested_slot(run: Run, curves: Mapping[ResultKey, list[LoadPoint]], criteria: Criteria) -> TestedSlot:
    loads = [_load(result, curves.get(result.key, [])) for result in run.results]
    return TestedSlot(run.device, loads, run, own_faults(run, loads, share=criteria.share))


def _load(result: Result, curve: list[LoadPoint]) -> Load:
    setup = f"{result.implementation} on {result.backend}"
    if result.workload == GEMM:
        setup = f"{result.precision} N={result.size}, {setup}"
    rate = result.rate if DISTURBING_FLAGS.isdisjoint(result.flags) else None
    return Load(name=load_name(result.key), setup=setup, unit=load_unit(result.key), rate=rate, curve=curve)


def judge(slots: Sequence[TestedSlot], criteria: Criteria, server: Mapping[Model, Baseline]) -> list[Run]:
    """The runs, each with its verification."""
    sound = [slot for slot in slots if sets_a_baseline(slot.faults)]
    judged = [_judge_speed(slot, criteria, server, sound) for slot in slots]
    working = sum(slot.device.kind == "gpu" and not slot.device.unreachable for slot in slots)
    node_faults = list(missing_cards(working, criteria.expected_gpus))
    node_verdict = _verdict([*node_faults, *(each for slot in judged for each in slot.faults)])
    shared_id = uuid4()

    def verification(slot: TestedSlot) -> Verification:
        return Verification(
            id=shared_id,
            verdict=_verdict(slot.faults),
            faults=list(slot.faults[:MAX_FAULTS]),
            baseline=slot.baseline,
            tolerance_percent=criteria.tolerance_percent,
            minutes=criteria.minutes,
            partial=criteria.partial,
            loads=list(slot.loads),
            node_verdict=node_verdict,
            node_faults=node_faults,
            slots=len(slots),
        )

    return [slot.run.model_copy(update={"verification": verification(slot)}) for slot in judged]


def _judge_speed(
    slot: TestedSlot, criteria: Criteria, server: Mapping[Model, Baseline], sound: Sequence[TestedSlot]
) -> TestedSlot:
    from_file = criteria.baseline_file.baseline(slot.device) if criteria.baseline_file else None
    baseline = from_file or from_elsewhere(slot, server, sound)
    if not baseline:
        return slot
    loads = [
        load.model_copy(update={"baseline_rate": load.rate and counterpart(load, baseline.loads)})
        for load in slot.loads
    ]
    faults = [*slot.faults, *speed_faults(slot.device, loads, baseline.name, criteria.tolerance_percent)]
    if from_file and not faults:
        faults += not_compared(loads, from_file)
    is_judged = any(load.baseline_rate for load in loads)
    return replace(slot, loads=loads, faults=faults, baseline=baseline.name if is_judged else None)


def _verdict(faults: Sequence[Fault]) -> VerificationVerdict:
    if any(each.kind != UNTESTED for each in faults):
        return "fail"
    return "untested" if faults else "pass"


def exit_code(verifications: Sequence[Verification]) -> Exit:
    if any(each.kind == WRONG_ANSWER for verification in verifications for each in verification.faults):
        return Exit.WRONG
    verdict = verifications[0].node_verdict if verifications else "untested"
    return {"pass": Exit.DONE, "fail": Exit.UNFIT, "untested": Exit.INCOMPLETE}[verdict]
