"""`gpuagent verify`. It imports late, for a quick --help."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gpuagent.cli.measuring import DAY, BackendOption, DeviceOption, OutputOption, ShareOption
from gpuagent.cli.setup import JsonOption
from gpuagent.errors import Exit

MOST_GPUS = 1024


def verify(
    minutes: Annotated[
        float, typer.Option(metavar="M", min=0, max=7 * DAY / 60, help="How long the load lasts.")
    ] = 1,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge speed by an earlier verify's --output.")
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(metavar="PERCENT", min=0, max=100, help="How far below its baseline a rate may be."),
    ] = 5,
    expect_gpus: Annotated[
        int, typer.Option(metavar="N", min=0, max=MOST_GPUS, help="Fail if fewer cards work.")
    ] = 0,
    device: DeviceOption = None,
    backend: BackendOption = None,
    share: ShareOption = False,
    as_json: JsonOption = False,
    output: OutputOption = None,
) -> None:
    """Load all cards, and say if the node is fit for service.

    Exits 0 for a pass, 3 for a wrong answer, 5 if a card could not be tested, and 6 if one is slow,
    unhealthy or missing. Submits the result if a server is set.
    """
    from gpuagent.cli.execute import execute
    from gpuagent.cli.verdict_table import show_verdicts
    from gpuagent.home.settings import load_settings
    from gpuagent.runner.baseline_sources import BaselineFile
    from gpuagent.runner.machine_run import Selection
    from gpuagent.runner.verification import Criteria, exit_code, verify_node

    selection = Selection(device or (), [str(name) for name in backend or ()], prefer_gpus=True, share=share)
    baseline_file = BaselineFile.read(baseline, minutes) if baseline else None
    measure = partial(verify_node, selection, Criteria(tolerance, baseline_file, expect_gpus, share, minutes))
    send = bool(load_settings().server)
    runs, delivery = execute(measure, show_verdicts, send=send, as_json=as_json, output=output)
    code = exit_code([run.verification for run in runs if run.verification])
    # A result that waits in the outbox for its server does not fail a node. One that is lost is an error.
    raise typer.Exit(Exit.ERROR if (code, delivery) == (Exit.DONE, Exit.ERROR) else code)
