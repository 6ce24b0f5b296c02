"""The `gpuboard` command. Commands import the server when they run, so that --help is quick."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from gpuagent.streams import print_in_utf8
from gpuboard.cli import admin, backups, findings, importing, reporting, serving, start, tokens
from gpuboard.errors import Problem

app = typer.Typer(
    help="Keep a lab's GPU benchmark results, and compare them in a browser.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=start.PASSES_OPTIONS_ON)(start.start)
app.command()(serving.serve)
app.add_typer(tokens.app, name="token")
app.add_typer(admin.runs, name="run")
app.add_typer(admin.machines, name="machine")
app.add_typer(admin.devices, name="device")
app.add_typer(findings.app, name="finding")
app.add_typer(admin.prices, name="price")
app.add_typer(admin.matches, name="match")
app.command("import")(importing.import_)
app.command()(reporting.report)
app.command()(backups.export)
app.command()(backups.backup)
app.command()(backups.restore)
app.command()(admin.rebuild)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpuboard {version('gpuboard')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand != "start" and not start.has_server():
        raise Problem(
            500,
            "Only the agent is installed. `gpuboard start` adds the server, and so does installing "
            "the same wheel or folder again with the extra [server].",
        )


def main() -> None:
    print_in_utf8()
    try:
        app()
    except (Problem, OSError) as error:
        sys.exit(f"gpuboard: {error}")
