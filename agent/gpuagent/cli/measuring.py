"""The commands that use the devices. They import late, for a quick --help."""

import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuagent.cli.setup import JsonOption
from gpuagent.definitions import BACKENDS, HEADLINE_PRECISIONS, PRECISIONS, TENSOR_PRECISIONS, WORKLOADS
from gpuagent.errors import AgentError, Exit

if TYPE_CHECKING:
    from gpuagent.runner.benchmark_suite import BenchmarkSuite

    BackendChoice = str
    PrecisionChoice = str
else:
    # Typer takes its choices from an enum.
    BackendChoice = StrEnum("BackendChoice", list(BACKENDS))
    PrecisionChoice = StrEnum("PrecisionChoice", list(PRECISIONS))


LARGEST_SIZE = 2**32
DAY = 86400


def _read_size(text: str) -> int:
    """Also as the table writes π's sizes."""
    if written := re.fullmatch(r"2(?:\^|\*\*)([0-9]{1,2})|([0-9]{1,10})", text.strip()):
        size: int = 2 ** int(written[1]) if written[1] else int(written[2])
        if 1 <= size <= LARGEST_SIZE:
            return size
    raise typer.BadParameter(f"{text!r} is not a size from 1 to 2^32, such as 2048 or 2^24.")


QuickOption = Annotated[bool, typer.Option("--quick", help="One size a workload.")]
DeviceOption = Annotated[
    list[str] | None,
    typer.Option("--device", metavar="D", help="An index from `devices`, an id, part of a name, gpu or cpu."),
]
BackendOption = Annotated[
    list[BackendChoice] | None, typer.Option("--backend", case_sensitive=False, help="Only this API.")
]
WorkloadOption = Annotated[
    list[str] | None,
    typer.Option("--workload", metavar="W", help=f"{', '.join(WORKLOADS)} or a .py file."),
]
PrecisionOption = Annotated[
    list[PrecisionChoice] | None,
    typer.Option("--precision", case_sensitive=False, help="Only this precision."),
]
SizeOption = Annotated[
    int | None,
    typer.Option(metavar="N", parser=_read_size, help="Only this size, such as 2048 or 2^24, however slow."),
]
SustainOption = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, max=DAY, help="Also hold each largest case this long.")
]
RequireGpuOption = Annotated[bool, typer.Option("--require-gpu", help="Exit 5 unless a GPU is measured.")]
OutputOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Add the runs to this file, as JSON Lines."),
]
ScheduledOption = Annotated[
    bool,
    typer.Option("--scheduled", help="Do not measure under CPU load, on battery or beside another agent."),
]
ShareOption = Annotated[
    bool, typer.Option("--share", help="Use a card or CPU that another job holds; results are flagged.")
]


def run(
    quick: QuickOption = False,
    device: DeviceOption = None,
    backend: BackendOption = None,
    workload: WorkloadOption = None,
    precision: PrecisionOption = None,
    size: SizeOption = None,
    sustain: SustainOption = 0,
    require_gpu: RequireGpuOption = False,
    scheduled: ScheduledOption = False,
    share: ShareOption = False,
    as_json: JsonOption = False,
    output: OutputOption = None,
) -> None:
    """Measure this machine and show the results. Sends nothing."""
    from gpuagent.cli.execute import execute_suite
    from gpuagent.runner.machine_run import Selection

    selection = Selection(device or (), _names(backend), require_gpu, scheduled=scheduled, share=share)
    suite = _suite(workload, precision, size, quick, sustain)
    raise typer.Exit(execute_suite(selection, suite, send=False, as_json=as_json, output=output))


def submit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE ...]", help="Send these run files instead of measuring."),
    ] = None,
    quick: QuickOption = False,
    device: DeviceOption = None,
    backend: BackendOption = None,
    workload: WorkloadOption = None,
    precision: PrecisionOption = None,
    size: SizeOption = None,
    sustain: SustainOption = 0,
    require_gpu: RequireGpuOption = False,
    scheduled: ScheduledOption = False,
    share: ShareOption = False,
    as_json: JsonOption = False,
    output: OutputOption = None,
) -> None:
    """Measure this machine, or take run files, and send the runs. Those queued earlier go too."""
    from gpuagent.cli.execute import execute_suite, send_files
    from gpuagent.runner.machine_run import Selection

    if files:
        if any((quick, device, backend, workload, precision, size, sustain, require_gpu, share, output)):
            raise AgentError(
                "Run files are sent as they are, so options for measuring do not apply.", Exit.USAGE
            )
        raise typer.Exit(send_files(files, as_json=as_json))
    selection = Selection(device or (), _names(backend), require_gpu, scheduled=scheduled, share=share)
    suite = _suite(workload, precision, size, quick, sustain)
    raise typer.Exit(execute_suite(selection, suite, send=True, as_json=as_json, output=output))


def check(
    minutes: Annotated[
        float, typer.Option(metavar="M", min=0, max=7 * DAY / 60, help="For all cards, at once.")
    ] = 1,
    device: DeviceOption = None,
    backend: BackendOption = None,
    precision: PrecisionOption = None,
    scheduled: ScheduledOption = False,
    share: ShareOption = False,
    as_json: JsonOption = False,
    output: OutputOption = None,
) -> None:
    """Look for silent corruption. Exits 3 on finding any, and submits the run if a server is set."""
    from gpuagent.backends import KERNEL_BACKENDS
    from gpuagent.cli.execute import execute_suite
    from gpuagent.home.settings import load_settings
    from gpuagent.runner.integrity_suite import IntegritySuite
    from gpuagent.runner.machine_run import Selection
    from gpuagent.runner.together import run_together

    backends = [name for name in _names(backend or BACKENDS) if name in KERNEL_BACKENDS]
    if not backends:
        raise AgentError(f"The check runs on the {' and '.join(KERNEL_BACKENDS)} backends.", Exit.USAGE)
    selection = Selection(device or (), backends, prefer_gpus=True, scheduled=scheduled, share=share)
    precisions = [name for name in _names(precision or PRECISIONS) if name in HEADLINE_PRECISIONS]
    if not precisions:
        raise AgentError(f"The check runs in {' and '.join(HEADLINE_PRECISIONS)}.", Exit.USAGE)
    suite = IntegritySuite(minutes * 60, precisions)
    send = bool(load_settings().server)
    raise typer.Exit(execute_suite(selection, suite, run_together, send=send, as_json=as_json, output=output))


def quarantine(
    clear: Annotated[bool, typer.Option("--clear", help="Let them be used again.")] = False,
    device: Annotated[
        str, typer.Option(metavar="D", help="Only the devices with this in their name or id.")
    ] = "",
) -> None:
    """List or clear the devices that hung or took the machine down."""
    from gpuagent.home.settings import load_settings
    from gpuagent.runner.quarantine import Quarantine
    from gpuagent.system.terminal import out

    held = Quarantine(load_settings().state_dir).entries()
    entries = {path: entry for path, entry in held.items() if device.lower() in entry.lower()}
    for path, entry in entries.items():
        if clear:
            path.unlink()
        out.print(f"{'Cleared' if clear else 'Quarantined'}: {entry}")
    if not entries:
        out.print("Nothing is in quarantine." if not device else f"Nothing in quarantine matches {device!r}.")


def _names(choices: Iterable[str] | None) -> list[str]:
    return [str(choice) for choice in choices or ()]


def _suite(
    workloads: list[str] | None,
    precisions: list[PrecisionChoice] | None,
    size: int | None,
    quick: bool,
    sustain: float,
) -> "BenchmarkSuite":
    from gpuagent.runner.benchmark_suite import BenchmarkSuite
    from gpuagent.runner.workload_info import find_workloads
    from gpuagent.system.terminal import err

    found = find_workloads(workloads or WORKLOADS, size)
    if named := [name for name in TENSOR_PRECISIONS if name in _names(precisions)]:
        err.print(f"Only gemm is measured in {', '.join(named)}, on NVIDIA's tensor cores through cuda.")
    return BenchmarkSuite(found, _names(precisions), size, quick, sustain)
