"""`gpuboard report`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuboard.cli.common import database_address, read_settings, say
from gpuboard.errors import Problem
from gpuboard.text import counted

if TYPE_CHECKING:
    from gpuboard.reports.evidence import ReportInput

_HTML, _MARKDOWN = (".html", ".htm"), (".md", ".markdown")


def report(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Run files, verify files, sheets or clpeak logs. Default: the lab's database."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="NAME.html or NAME.md. Default: print Markdown.")
    ] = None,
    card: Annotated[
        list[str] | None, typer.Option(help="A card's name or slug; repeat it. The first is the baseline.")
    ] = None,
    machine: Annotated[
        list[str] | None, typer.Option(help="A machine of the lab, for its latest verification; repeat it.")
    ] = None,
    names: Annotated[bool, typer.Option("--names", help="Show host names, labels, serials and ids.")] = False,
) -> None:
    """Write a comparison or an acceptance report to share. It needs no server, and stores nothing."""
    from gpuboard.reports.contents import report_contents
    from gpuboard.reports.markdown import as_markdown

    if files and machine:
        raise typer.BadParameter("it reads the lab's database, so give no files", param_hint="--machine")
    if output:
        _check_output(output)
    evidence = _read(files, names) if files else _lab(machine or [])
    contents = report_contents(evidence, card or [], names=names)
    if output is None:
        print(as_markdown(contents), end="")
        return
    if output.suffix.lower() in _HTML:
        from gpuboard.reports.page import as_html

        output.write_text(as_html(contents), encoding="utf-8")
    else:
        output.write_text(as_markdown(contents), encoding="utf-8")
    say(f"Wrote {output}.")


def _check_output(output: Path) -> None:
    from gpuboard.reports.contents import SIGNATURE

    if output.suffix.lower() not in _HTML + _MARKDOWN:
        raise typer.BadParameter("the name must end in .html or .md", param_hint="--output")
    if not output.parent.is_dir():
        raise Problem(404, f"There is no folder {output.parent}.")
    if output.exists() and (old := output.read_bytes()) and SIGNATURE.encode() not in old:
        raise Problem(409, f"{output} exists, and is not an earlier report. Choose another name.")


def _lab(machines: list[str]) -> ReportInput:
    from gpuboard.reports.evidence import of_lab
    from gpuboard.store.backups import unchanged_store

    with database_address() as address, unchanged_store(address, derive=True) as store:
        return of_lab(store, machines)


def _read(files: list[Path], names: bool) -> ReportInput:
    from gpuboard.importers.any_file import runs_in_file
    from gpuboard.reports.evidence import FileReader

    reader, limit = FileReader(), read_settings().max_body_bytes
    files = list(dict.fromkeys(files))
    stems_differ = len({path.stem for path in files}) == len(files)
    for number, path in enumerate(files, 1):

        def tell(note: str, path: Path = path) -> None:
            say(f"{path}: {note}")

        # A file is often named after its host.
        title = (path.stem if stems_differ else str(path)) if names else f"file {number}"
        try:
            with path.open("rb") as file:
                repeats = reader.read(title, runs_in_file(file, limit, tell))
        except Problem as problem:
            raise Problem(problem.status, f"{path}: {problem}") from None
        if repeats:
            tell(f"Left out {counted(repeats, 'run')} that had been read already.")
    return reader.evidence()
