"""`gpuboard finding`"""

from contextlib import closing
from typing import Annotated, Literal

import typer

from gpuagent.report import MAX_REASON_LENGTH
from gpuboard.cli.common import open_store, read_settings, say, show_table
from gpuboard.errors import Problem

app = typer.Typer(help="List, acknowledge and reopen findings.", no_args_is_help=True)

FINDINGS_LISTED = 3  # An exit status. 1 and 2 mean that the command itself failed.
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="From `gpuboard finding list`.")]
NoteOption = Annotated[str | None, typer.Option(help="What was done about it.")]


@app.command("list")
def list_findings(
    acknowledged: Annotated[
        bool, typer.Option("--acknowledged", help="List those instead of the open ones.")
    ] = False,
    machine: Annotated[list[str] | None, typer.Option(help="Only this machine's, by name or id.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of the API's objects.")] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help=f"Exit with {FINDINGS_LISTED} if any is listed.")
    ] = False,
) -> None:
    """Show what needs a person, gravest first."""
    from gpuboard.api.findings import view_finding
    from gpuboard.findings.watcher import Watcher
    from gpuboard.http.finding_filter import FindingFilter
    from gpuboard.http.responses import json_response

    with open_store() as store, closing(Watcher(store)) as watcher:
        current = watcher.current()
    findings = FindingFilter.model_construct(machine=machine or [], acknowledged=acknowledged).select(current)
    if as_json:
        typer.echo(json_response([view_finding(current, finding) for finding in findings]).body)
    elif findings:
        show_table(("Id", "Kind", "Summary"), [(one.id, one.kind.name, one.summary) for one in findings])
    else:
        say(f"There are no {'acknowledged' if acknowledged else 'open'} findings.")
    if exit_code and findings:
        raise typer.Exit(FINDINGS_LISTED)


@app.command()
def acknowledge(ids: Ids, note: NoteOption = None) -> None:
    """Take findings off the open list, until their fault worsens or happens again."""
    _remark(ids, "acknowledged", note)


@app.command()
def reopen(ids: Ids, note: NoteOption = None) -> None:
    """Put acknowledged findings back on the open list."""
    _remark(ids, "reopened", note)


@app.command("note")
def add_note(ids: Ids, note: Annotated[str, typer.Option(help="What to record.")]) -> None:
    """Add a note to findings, and leave them as they are."""
    _remark(ids, "noted", note)


@app.command()
def test_message() -> None:
    """Send a test message to each address of GPUBOARD_NOTIFY."""
    from gpuboard.findings.notifying import receivers_of

    settings, failed = read_settings(), []
    if not (receivers := receivers_of(settings)):
        raise Problem(400, "GPUBOARD_NOTIFY is not set. Set it to Apprise URLs, separated by spaces.")
    for receiver in receivers:
        if receiver.send("gpuboard: a test", f"Findings at {settings.address} will be sent here."):
            say(f"Sent to {receiver.name}.")
        else:
            failed.append(receiver.name)
    if failed:
        raise Problem(502, f"Could not send to {', '.join(failed)}. `apprise -vv -b test URL` shows why.")


def _remark(ids: list[str], action: Literal["acknowledged", "reopened", "noted"], note: str | None) -> None:
    from gpuboard.findings.watcher import Watcher

    if note and len(note) > MAX_REASON_LENGTH:
        raise typer.BadParameter(f"a note has at most {MAX_REASON_LENGTH:,} characters")
    with open_store() as store, closing(Watcher(store)) as watcher:
        for episode in watcher.remark(ids, action, "the command line", note):
            say(f"{'Acknowledged' if episode.acknowledged else 'Open'}: {episode.summary}")
