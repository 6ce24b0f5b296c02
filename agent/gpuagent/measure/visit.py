"""One invocation's way through the machine: which devices, under which conditions, and where runs go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.text import Text

from gpuagent.definitions import BackendName
from gpuagent.devices import Found
from gpuagent.devices.discovery import discover, matching
from gpuagent.errors import AgentError, Exit
from gpuagent.exclusions import excluded_backends
from gpuagent.machine import describe_machine
from gpuagent.measure.conditions import DeferredError, disturbances, machine_lock
from gpuagent.measure.journal import Journal
from gpuagent.measure.orders import Order
from gpuagent.measure.sitting import EXCLUDED, Assignment, Programme, Sitting
from gpuagent.report import FLAGS, Run
from gpuagent.settings import Settings
from gpuagent.terminal import err

BACKENDS: tuple[BackendName, ...] = ("cpu", "cuda", "opencl")


@dataclass(frozen=True)
class Scope:
    devices: Sequence[str] = ()
    backends: Sequence[BackendName] = ()
    require_gpu: bool = False
    # Leave the CPU out when there is a GPU and no device is named.
    prefer_gpus: bool = False
    scheduled: bool = False
    share: bool = False


def visit(
    settings: Settings, scope: Scope, programme: Programme, journal: Journal, keep: Callable[[Run], object]
) -> None:
    """`keep` gets each run, also one cut short by Ctrl-C."""
    with machine_lock(settings.machine_id, wait=not scope.scheduled):
        journal.recover()
        flags = disturbances()
        if flags and scope.scheduled:
            raise DeferredError(" and ".join(FLAGS[flag] for flag in flags))
        machine = describe_machine(settings)
        for assignment in _assign(discover(settings.machine_id, settings.state_dir), settings, scope):
            sitting = Sitting(assignment, machine, journal, flags, share=scope.share)
            try:
                _hold_with_progress(sitting, programme, assignment.device)
            finally:
                if run := sitting.run():
                    keep(run)
                else:
                    journal.close(sitting.id)


def _hold_with_progress(sitting: Sitting, programme: Programme, device: Found) -> None:
    if not err.is_terminal:
        err.print(f"Measuring {device.facts.name}")
    with err.status(Text(device.facts.name), refresh_per_second=4) as status:

        def announce(order: Order) -> None:
            status.update(Text(f"{device.facts.name}: {order.subject}"))

        sitting.hold(programme, announce)


def _assign(found: list[Found], settings: Settings, scope: Scope) -> list[Assignment]:
    for selector in scope.devices:
        if not matching(found, selector):
            raise AgentError(f"No device matches {selector!r}. `gpuagent devices` lists them.", Exit.USAGE)
    chosen = [
        each for each in found if not scope.devices or any(each in matching(found, s) for s in scope.devices)
    ]
    gpus = [device for device in chosen if device.facts.kind == "gpu"]
    if not gpus and scope.require_gpu:
        raise AgentError("There is no GPU to measure. `gpuagent doctor` may say why.", Exit.INCOMPLETE)
    if not gpus and not scope.devices:
        err.print(
            "No GPU was found, so only the CPU is used. `gpuagent doctor` looks for causes.", style="yellow"
        )
    if gpus and scope.prefer_gpus and not scope.devices:
        chosen = gpus
    wanted = [name for name in BACKENDS if name in scope.backends or not scope.backends]
    assignments = [
        Assignment(
            device,
            [name for name in wanted if name in device.routes or name in device.missing],
            excluded_backends(device, found, settings.exclude),
        )
        for device in chosen
    ]
    # An unreachable card that its owner has excluded is no news.
    return [
        each
        for each in assignments
        if each.backends
        and not (each.device.facts.unreachable and each.device.missing.keys() <= each.excluded)
    ]


def outcome(runs: Sequence[Run], scope: Scope) -> Exit:
    statuses = {result.status for run in runs for result in run.results}
    if "wrong" in statuses:
        return Exit.WRONG
    gpu_runs = [run for run in runs if run.device.kind == "gpu"]
    wanted = [
        run for run in gpu_runs if run.device.unreachable or any(r.reason != EXCLUDED for r in run.results)
    ]
    has_gpu_rate = any(result.status == "ok" for run in gpu_runs for result in run.results)
    # The CPU's results do not make up for cards that gave none.
    lacks_gpu = (bool(wanted) or scope.require_gpu) and not has_gpu_rate
    if (
        "failed" in statuses
        or "ok" not in statuses
        or lacks_gpu
        or any(run.device.unreachable for run in runs)
    ):
        return Exit.INCOMPLETE
    return Exit.DONE
