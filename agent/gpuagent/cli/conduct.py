"""Measures, then shows, saves and sends the runs, and works out the exit code."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuagent.cli.summary import show_runs
from gpuagent.errors import AgentError, Exit
from gpuagent.measure.conditions import DeferredError
from gpuagent.measure.journal import Destination, Journal
from gpuagent.measure.sitting import Programme
from gpuagent.measure.visit import Scope, outcome, visit
from gpuagent.outbox import read_run_file
from gpuagent.report import Run
from gpuagent.settings import Settings, load_settings, unusable_home
from gpuagent.terminal import err, out

GRAVEST_FIRST = (Exit.WRONG, Exit.ERROR, Exit.QUEUED, Exit.INCOMPLETE, Exit.DONE)


def conduct(scope: Scope, programme: Programme, *, send: bool, as_json: bool, output: Path | None) -> Exit:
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
        visit(settings, scope, programme, journal, keep)
    except DeferredError as reason:
        err.print(f"Not measuring now: {reason}.", style="yellow")
    except KeyboardInterrupt:
        err.print(
            f"Interrupted.{' What had finished is in the outbox.' * (send and bool(runs))}", style="yellow"
        )
        raise
    else:
        if not runs:
            err.print("No device here offers what was asked for. `gpuagent devices` lists them.", style="red")
    finally:
        show_runs(runs, err if as_json else out)

    delivery = _deliver(settings, unsaved) if send else Exit.ERROR if unsaved else Exit.DONE
    for run in unsaved if delivery == Exit.DONE else ():
        journal.close(run.id)
    return min(outcome(runs, scope), delivery, key=GRAVEST_FIRST.index)


def send_files(paths: Sequence[Path], *, as_json: bool) -> Exit:
    runs = [run for path in paths for run in read_run_file(path)]
    for run in runs if as_json else ():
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


def _deliver(settings: Settings, runs: Sequence[Run]) -> Exit:
    from gpuagent.delivery import deliver

    return deliver(settings, runs)
