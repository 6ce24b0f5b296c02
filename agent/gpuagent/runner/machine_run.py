"""One invocation's way through the machine: which devices, under which conditions, and where runs go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.text import Text

from gpuagent.definitions import BACKENDS, BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.discovery import discover, require_matching
from gpuagent.devices.exclusions import excluded_backends
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings
from gpuagent.report import FLAGS, Run
from gpuagent.runner.conditions import DeferredError, disturbances, machine_lock
from gpuagent.runner.device_run import EXCLUDED, Assignment, DeviceRun, Suite
from gpuagent.runner.journal import Journal
from gpuagent.system.terminal import err


@dataclass(frozen=True)
class Selection:
    devices: Sequence[str] = ()
    backends: Sequence[BackendName] = ()
    require_gpu: bool = False
    # Leave the CPU out when there is a GPU and no device is named.
    prefer_gpus: bool = False
    scheduled: bool = False
    share: bool = False


@contextmanager
def claim_machine(
    settings: AgentSettings, selection: Selection, journal: Journal
) -> Iterator[tuple[list[Assignment], list[str]]]:
    """Under the machine's lock: the devices to measure, and the flags that apply to them all."""
    with machine_lock(settings.machine_id, wait=not selection.scheduled):
        journal.recover()
        flags = disturbances()
        if flags and selection.scheduled:
            raise DeferredError(" and ".join(FLAGS[flag] for flag in flags))
        yield _assign(discover(settings.machine_id, settings.state_dir), settings, selection), flags


def run_machine(
    settings: AgentSettings,
    selection: Selection,
    suite: Suite,
    journal: Journal,
    keep: Callable[[Run], object],
) -> None:
    """`keep` gets each run, also one cut short by Ctrl-C."""
    with claim_machine(settings, selection, journal) as (assignments, flags):
        machine = settings.describe_machine()
        for assignment in assignments:
            device_run = DeviceRun(assignment, machine, journal, flags, share=selection.share)
            try:
                _measure_with_progress(device_run, suite, assignment.device)
            finally:
                if run := device_run.report():
                    keep(run)
                else:
                    journal.close(device_run.id)


def _measure_with_progress(device_run: DeviceRun, suite: Suite, device: LocalDevice) -> None:
    if not err.is_terminal:
        err.print(f"Measuring {device.facts.name}")
    with err.status(Text(device.facts.name), refresh_per_second=4) as status:
        device_run.measure(suite, announce=lambda job: status.update(Text(f"{device.facts.name}: {job}")))


def _assign(found: list[LocalDevice], settings: AgentSettings, selection: Selection) -> list[Assignment]:
    named = [device for selector in selection.devices for device in require_matching(found, selector)]
    chosen = [device for device in found if device in named] or found
    gpus = [device for device in chosen if device.facts.kind == "gpu"]
    if not gpus and selection.require_gpu:
        raise AgentError("There is no GPU to measure. `gpuagent doctor` may say why.", Exit.INCOMPLETE)
    if not gpus and not selection.devices:
        err.print(
            "No GPU was found, so only the CPU is used. `gpuagent doctor` looks for causes.", style="yellow"
        )
    if gpus and selection.prefer_gpus and not selection.devices:
        chosen = gpus
    wanted = [name for name in BACKENDS if name in selection.backends or not selection.backends]
    assignments = []
    for device in chosen:
        backends = [name for name in wanted if name in device.routes or name in device.missing]
        excluded = excluded_backends(device, found, settings.exclude)
        # An unreachable card that its owner has excluded is no news.
        is_given_up = device.facts.unreachable and device.missing.keys() <= excluded
        if backends and not is_given_up:
            assignments.append(Assignment(device, backends, excluded))
    return assignments


def outcome(runs: Sequence[Run], selection: Selection) -> Exit:
    statuses = {result.status for run in runs for result in run.results}
    if "wrong" in statuses:
        return Exit.WRONG
    if "failed" in statuses or "ok" not in statuses or any(run.device.unreachable for run in runs):
        return Exit.INCOMPLETE
    # The CPU's results do not make up for cards that gave none.
    on_gpus = [result for run in runs if run.device.kind == "gpu" for result in run.results]
    wants_gpu = selection.require_gpu or any(result.reason != EXCLUDED for result in on_gpus)
    has_gpu_rate = any(result.status == "ok" for result in on_gpus)
    return Exit.INCOMPLETE if wants_gpu and not has_gpu_rate else Exit.DONE
