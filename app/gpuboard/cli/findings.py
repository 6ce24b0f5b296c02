"""`gpuboard finding`"""

from typing import Annotated

import typer

from gpuboard.cli.common import open_store, say, show_table

app = typer.Typer(help="List and acknowledge findings.", no_args_is_help=True)


@app.command("list")
def list_findings(
    acknowledged: Annotated[
        bool, typer.Option("--acknowledged", help="List those instead of the open ones.")
    ] = False,
) -> None:
    """Show what needs a person, gravest first."""
    from gpuboard.findings.watcher import Watcher

    with open_store() as store:
        current = Watcher(store).current()
    if findings := list(current.acknowledged) if acknowledged else current.open:
        show_table(("Id", "Kind", "Summary"), [(one.id, one.kind.name, one.summary) for one in findings])
    else:
        say(f"There are no {'acknowledged' if acknowledged else 'open'} findings.")


@app.command()
def acknowledge(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="From `gpuboard finding list`.")],
    note: Annotated[str | None, typer.Option(help="What was done about it.")] = None,
) -> None:
    """Take findings off the open list, until their fault happens again."""
    from gpuboard.findings.watcher import Watcher

    with open_store() as store:
        watcher = Watcher(store)
        # A mistyped id stops the command before anything has changed.
        for finding in [watcher.current().find(finding_id) for finding_id in ids]:
            watcher.acknowledge(finding.id, "the command line", note)
            say(f"Acknowledged: {finding.summary}")
