"""Measures, then shows, saves and sends the runs, and works out the exit code."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from gpuagent.cli.summary import show_runs
from gpuagent.delivery.outbox import read_run_file
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings, load_settings, unusable_home
from gpuagent.report import Run
from gpuagent.runner.conditions import DeferredError
from gpuagent.runner.device_run import Suite
from gpuagent.runner.journal import Destination, Journal
from gpuagent.runner.machine_run import Selection, outcome, run_machine
from gpuagent.system.terminal import err, out

GRAVEST_FIRST = (Exit.WRONG, Exit.UNFIT, Exit.ERROR, Exit.QUEUED, Exit.INCOMPLETE, Exit.DONE)
Keep = Callable[[Run], object]
Runner = Callable[[AgentSettings, Selection, Suite, Journal, Keep], None]


def execute_suite(
    selection: Selection,
    suite: Suite,
    run: Runner = run_machine,
    *,
    send: bool,
    as_json: bool,
    output: Path | None,
) -> Exit:
    def measure(settings: AgentSettings, journal: Journal, keep: Keep) -> None:
        run(settings, selection, suite, journal, keep)

    runs, delivery = execute(measure, show_runs, send=send, as_json=as_json, output=output)
    return gravest(outcome(runs, selection), delivery)


def gravest(*codes: Exit) -> Exit:
    return min(codes, key=GRAVEST_FIRST.index)


def execute(
    measure: Callable[[AgentSettings, Journal, Keep], None],
    show: Callable[[Sequence[Run], Console], None],
    *,
    send: bool,
    as_json: bool,
    output: Path | None,
) -> tuple[list[Run], Exit]:
    """The runs, and how their saving and sending went."""
    settings = load_settings()
    _check_folders(settings.state_dir, output)
    journal = Journal(settings.state_dir, Destination(outbox=send, file=output and output.absolute()))
    runs: list[Run] = []
    unsaved: list[Run] = []

    def keep(run: Run) -> None:
        runs.append(run)
        if not journal.hand_over(run):
            unsaved.append(run)
        if as_json:
            _print_json(run)

    try:
        measure(settings, journal, keep)
    except DeferredError as reason:
        err.print(f"Not measuring now: {reason}.", style="yellow")
    except KeyboardInterrupt:
        kept = " What had finished is in the outbox." if send and runs else ""
        err.print(f"Interrupted.{kept}", style="yellow")
        raise
    else:
        if not runs:
            err.print("No device here offers what was asked for. `gpuagent devices` lists them.", style="red")
    finally:
        show(runs, err if as_json else out)

    delivery = _send(settings, journal, unsaved) if send else Exit.DONE
    if unsaved and not send:
        delivery = Exit.ERROR
    return runs, delivery


def _send(settings: AgentSettings, journal: Journal, unsaved: Sequence[Run]) -> Exit:
    code = _deliver(settings, unsaved)
    if code == Exit.DONE:
        for run in unsaved:
            journal.close(run.id)
    return code


def send_files(paths: Sequence[Path], *, as_json: bool) -> Exit:
    runs = [run for path in paths for run in read_run_file(path)]
    if as_json:
        for run in runs:
            _print_json(run)
    return _deliver(load_settings(), runs)


def _check_folders(state_dir: Path, output: Path | None) -> None:
    """A place that cannot keep the results should cost no measuring."""
    if not os.access(state_dir, os.W_OK):
        raise unusable_home("it is read-only, and measuring keeps its progress there")
    try:
        if output:
            output.touch()
    except OSError as error:
        raise AgentError(f"Cannot write {output}: {error.strerror}") from None


def _print_json(run: Run) -> None:
    # As bytes, since JSON is UTF-8 whatever the console's code page.
    sys.stdout.buffer.write(f"{run.to_json()}\n".encode())
    sys.stdout.buffer.flush()


def _deliver(settings: AgentSettings, runs: Sequence[Run]) -> Exit:
    from gpuagent.delivery.sending import deliver

    return deliver(settings, runs)
