"""The `gpuagent` command."""

import gc
import multiprocessing
import os
import signal
import sys
from typing import Annotated

import typer

from gpuagent.cli import measuring, setup, verifying
from gpuagent.errors import AgentError, Exit
from gpuagent.streams import print_in_utf8
from gpuagent.system.child import preload_children

COMMANDS_WITH_WORKERS = {"run", "submit", "check", "verify"}
LAST_WAIT = 0.2

app = typer.Typer(
    help="Measure this machine's GPUs, and send the results to a gpuboard server.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's help takes longer to import than the rest takes to run, and its tracebacks show tokens.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    setup.devices,
    measuring.run,
    measuring.submit,
    measuring.check,
    verifying.verify,
    setup.login,
    setup.outbox,
    setup.doctor,
    setup.configure,
    measuring.quarantine,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("gpuboard"))
        raise typer.Exit


@app.callback()
def options(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    if debug:
        # Workers inherit it.
        os.environ["GPUAGENT_DEBUG"] = "1"


def main() -> None:
    print_in_utf8()
    # A shutdown, a scheduler's time limit or a closed terminal ends a run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if COMMANDS_WITH_WORKERS.intersection(sys.argv[1:2]) and "--help" not in sys.argv:
        # Before this process imports the same, so that both do it at once.
        preload_children(__name__, "gpuagent.timing.worker")
    try:
        _run()
    except SystemExit as ending:
        _leave_stuck_children(ending)
        # A last collection would take a tenth of a second.
        gc.freeze()
        raise


def _run() -> None:
    try:
        app(prog_name="gpuagent")
    except (AgentError, OSError) as error:
        if os.environ.get("GPUAGENT_DEBUG"):
            raise
        from gpuagent.system.terminal import err

        err.print(str(error), style="red")
        sys.exit(error.code if isinstance(error, AgentError) else Exit.ERROR)


def _leave_stuck_children(ending: SystemExit) -> None:
    """A worker stuck in a driver cannot be killed, and Python would wait for it for ever."""
    for child in multiprocessing.active_children():
        child.join(LAST_WAIT)
    if multiprocessing.active_children():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(ending.code or 0))
