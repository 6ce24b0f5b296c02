"""`gpuboard export` and `backup`"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from gpuboard.cli.common import open_store, say
from gpuboard.errors import Problem


def export(
    file: Annotated[Path | None, typer.Argument(help="A new file. Default: standard output.")] = None,
) -> None:
    """Write everything as JSON Lines, for `gpuboard import`."""
    from gpuboard.store.archive import export_lines

    with open_store() as store:
        if file is None or file == Path("-"):
            sys.stdout.buffer.writelines(export_lines(store))
            return
        with _new_file(file) as draft, draft.open("wb") as stream:
            stream.writelines(export_lines(store))
    say(f"Exported to {file}.")


def backup(
    file: Annotated[
        Path | None, typer.Argument(help="A new file, or a folder. Default: this folder.")
    ] = None,
) -> None:
    """Copy the SQLite database, also while the server runs."""
    file = file or Path()
    if file.is_dir():
        file /= f"gpuboard-{datetime.now(UTC):%Y%m%d-%H%M%S}.db"
    with open_store() as store, _new_file(file) as draft:
        store.database.back_up(draft)
    print(file)


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """Yields a draft that takes the name only when it is whole and on disk."""
    if path.exists():
        raise Problem(409, f"{path} exists. Choose another name.")
    if not path.parent.is_dir():
        raise Problem(404, f"There is no folder {path.parent}.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gpuboard-") as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.rename(path)
    if sys.platform != "win32":  # The new name is in the folder, which only Windows cannot open.
        parent = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(parent)
        finally:
            os.close(parent)
