"""The commands that use the devices. They import late, for a quick --help."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuagent.cli.connecting import AsJson
from gpuagent.errors import AgentError, Exit

if TYPE_CHECKING:
    from gpuagent.measure.plan import Plan


class BackendName(StrEnum):
    cuda = "cuda"
    opencl = "opencl"
    cpu = "cpu"


class PrecisionName(StrEnum):
    fp32 = "fp32"
    fp64 = "fp64"


LARGEST_SIZE = 2**32
DAY = 86400


def _read_size(text: str) -> int:
    """Also as the table writes π's sizes."""
    if written := re.fullmatch(r"2(?:\^|\*\*)([0-9]{1,2})|([0-9]{1,10})", text.strip()):
        size: int = 2 ** int(written[1]) if written[1] else int(written[2])
        if 1 <= size <= LARGEST_SIZE:
            return size
    raise typer.BadParameter(f"{text!r} is not a size from 1 to 2^32, such as 2048 or 2^24.")


Quick = Annotated[bool, typer.Option("--quick", help="One size a workload.")]
Devices = Annotated[
    list[str] | None,
    typer.Option("--device", metavar="D", help="An index from `devices`, an id, part of a name, gpu or cpu."),
]
Backends = Annotated[
    list[BackendName] | None, typer.Option("--backend", case_sensitive=False, help="Only this API.")
]
Workloads = Annotated[
    list[str] | None,
    typer.Option(
        "--workload", metavar="W", help="gemm, fft, pi, heat, copy, upload, download or a .py file."
    ),
]
Precisions = Annotated[
    list[PrecisionName] | None, typer.Option("--precision", case_sensitive=False, help="Only this precision.")
]
Size = Annotated[
    int | None,
    typer.Option(metavar="N", parser=_read_size, help="Only this size, such as 2048 or 2^24, however slow."),
]
Sustain = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, max=DAY, help="Also hold each largest case this long.")
]
RequireGpu = Annotated[bool, typer.Option("--require-gpu", help="Exit 5 unless a GPU is measured.")]
Output = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Add the runs to this file, as JSON Lines."),
]
Scheduled = Annotated[
    bool,
    typer.Option("--scheduled", help="Do not measure under CPU load, on battery or beside another agent."),
]
Share = Annotated[
    bool, typer.Option("--share", help="Use a card or CPU that another job holds; results are flagged.")
]


def run(
    quick: Quick = False,
    device: Devices = None,
    backend: Backends = None,
    workload: Workloads = None,
    precision: Precisions = None,
    size: Size = None,
    sustain: Sustain = 0,
    require_gpu: RequireGpu = False,
    scheduled: Scheduled = False,
    share: Share = False,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Measure this machine and show the results. Sends nothing."""
    from gpuagent.cli.conduct import conduct
    from gpuagent.measure.visit import Scope

    scope = Scope(device or (), _backends(backend), require_gpu, scheduled=scheduled, share=share)
    plan = _plan(workload, precision, size, quick, sustain)
    raise typer.Exit(conduct(scope, plan, send=False, as_json=as_json, output=output))


def submit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE ...]", help="Send these run files instead of measuring."),
    ] = None,
    quick: Quick = False,
    device: Devices = None,
    backend: Backends = None,
    workload: Workloads = None,
    precision: Precisions = None,
    size: Size = None,
    sustain: Sustain = 0,
    require_gpu: RequireGpu = False,
    scheduled: Scheduled = False,
    share: Share = False,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Measure this machine, or take run files, and send the runs. Those queued earlier go too."""
    from gpuagent.cli.conduct import conduct, send_files
    from gpuagent.measure.visit import Scope

    if files:
        if any((quick, device, backend, workload, precision, size, sustain, require_gpu, share, output)):
            raise AgentError(
                "Run files are sent as they are, so options for measuring do not apply.", Exit.USAGE
            )
        raise typer.Exit(send_files(files, as_json=as_json))
    scope = Scope(device or (), _backends(backend), require_gpu, scheduled=scheduled, share=share)
    plan = _plan(workload, precision, size, quick, sustain)
    raise typer.Exit(conduct(scope, plan, send=True, as_json=as_json, output=output))


def check(
    minutes: Annotated[
        float, typer.Option(metavar="M", min=0, max=7 * DAY / 60, help="For each device.")
    ] = 1,
    device: Devices = None,
    backend: Backends = None,
    precision: Precisions = None,
    scheduled: Scheduled = False,
    share: Share = False,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Look for silent corruption. Exits 3 on finding any, and submits the run if a server is set."""
    from gpuagent.cli.conduct import conduct
    from gpuagent.integrity.programme import IntegrityCheck
    from gpuagent.measure.visit import Scope
    from gpuagent.settings import load_settings

    backends = [name for name in _backends(backend or list(BackendName)) if name != "cpu"]
    if not backends:
        raise AgentError("The check runs on the cuda and opencl backends.", Exit.USAGE)
    scope = Scope(device or (), backends, prefer_gpus=True, scheduled=scheduled, share=share)
    programme = IntegrityCheck(minutes * 60, _precisions(precision))
    raise typer.Exit(
        conduct(scope, programme, send=bool(load_settings().server), as_json=as_json, output=output)
    )


def quarantine(
    clear: Annotated[bool, typer.Option("--clear", help="Let them be used again.")] = False,
    device: Annotated[
        str, typer.Option(metavar="D", help="Only the devices with this in their name or id.")
    ] = "",
) -> None:
    """List or clear the devices that hung or took the machine down."""
    from gpuagent.measure.quarantine import Quarantine
    from gpuagent.settings import load_settings
    from gpuagent.terminal import out

    held = Quarantine(load_settings().state_dir).entries()
    entries = {path: entry for path, entry in held.items() if device.lower() in entry.lower()}
    for path, entry in entries.items():
        if clear:
            path.unlink()
        out.print(f"{'Cleared' if clear else 'Quarantined'}: {entry}")
    if not entries:
        out.print("Nothing is in quarantine." if not device else f"Nothing in quarantine matches {device!r}.")


def _backends(names: list[BackendName] | None) -> list[str]:
    return [name.value for name in names or ()]


def _precisions(names: list[PrecisionName] | None) -> list[str]:
    return [name.value for name in names or PrecisionName]


def _plan(
    workloads: list[str] | None,
    precisions: list[PrecisionName] | None,
    size: int | None,
    quick: bool,
    sustain: float,
) -> "Plan":
    from gpuagent.measure.outline import find_outline
    from gpuagent.measure.plan import Plan
    from gpuagent.workloads.registry import BUILT_IN

    outlines = {
        outline.name: outline for outline in (find_outline(text, size) for text in workloads or BUILT_IN)
    }
    return Plan(list(outlines.values()), _precisions(precisions), size, quick, sustain)
