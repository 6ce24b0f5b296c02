"""One invocation's way through the machine: which devices, under which conditions, and where runs go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from gpuagent.definitions import BACKENDS, BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.discovery import discover, require_matching
from gpuagent.devices.exclusions import excluded_backends
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings
from gpuagent.report import FLAGS, Run
from gpuagent.runner.compiling import compile_ahead
from gpuagent.runner.conditions import DeferredError, disturbances, machine_lock
from gpuagent.runner.device_run import EXCLUDED, Assignment, DeviceRun, Suite
from gpuagent.runner.journal import Journal
from gpuagent.runner.progress import Progress
from gpuagent.runner.supervisor import Worker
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
    settings: AgentSettings,
    selection: Selection,
    journal: Journal,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[tuple[list[Assignment], list[str], list[LocalDevice]]]:
    """Under the machine's lock: the devices to measure, the flags that apply to them all, and all devices."""
    with machine_lock(settings.machine_id, wait=not selection.scheduled):
        journal.recover()
        flags = disturbances()
        if flags and selection.scheduled:
            raise DeferredError(" and ".join(FLAGS[flag] for flag in flags))
        # It starts what can go on while the devices are looked for, and would have passed for a load.
        meanwhile()
        found = discover(settings.machine_id, settings.state_dir)
        yield _assign(found, settings, selection), flags, found


def run_machine(
    settings: AgentSettings,
    selection: Selection,
    suite: Suite,
    journal: Journal,
    keep: Callable[[Run], object],
) -> None:
    """`keep` gets each run, also one cut short by Ctrl-C."""
    spares: dict[BackendName, Worker] = {}

    def start_spares() -> None:
        for backend in _likely_backends(selection):
            spares[backend] = Worker(backend, journal.state_dir)
            cleanup.callback(spares[backend].stop)

    with (
        ExitStack() as cleanup,
        claim_machine(settings, selection, journal, start_spares) as (assignments, flags, _),
    ):
        machine = settings.describe_machine()
        device_runs = [
            DeviceRun(each, machine, journal, flags, share=selection.share) for each in assignments
        ]
        plans = [device_run.plan(suite) for device_run in device_runs]
        progress = Progress(job for plan in plans for job in plan)
        planned = [(each.device, plan) for each, plan in zip(assignments, plans, strict=True)]
        for (device, plan), device_run in zip(planned, device_runs, strict=True):
            # The CPU needs nobody's leave, and its kernels fill the cores that wait for a card's driver.
            together = [each for each in planned if each[0] is device or each[0].facts.kind == "cpu"]
            try:
                with progress.device(device.facts.name, plan) as announce:
                    device_run.take_workers(spares)
                    device_run.measure(
                        suite, announce, prepare=partial(compile_ahead, together, journal.state_dir)
                    )
            finally:
                if run := device_run.report():
                    keep(run)
                else:
                    journal.close(device_run.id)


def _likely_backends(selection: Selection) -> list[BackendName]:
    installed = ["cuda", "opencl"] if find_spec("cupy") else ["opencl"]
    return [name for name in installed if name in selection.backends or not selection.backends]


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
