"""`gpuboard export`, `backup` and `restore`"""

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

from gpuboard.cli.common import database_address, say
from gpuboard.errors import Problem


def export(
    file: Annotated[str, typer.Argument(help="A new file. Default: standard output.")] = "-",
) -> None:
    """Write everything as JSON Lines, for `gpuboard import`."""
    from gpuboard.store.archive import export_lines
    from gpuboard.store.backups import unchanged_store

    if _names_folder(file):
        raise Problem(400, f"{file} names a folder. Give the name of a new file.")
    with database_address() as address, unchanged_store(address) as store:
        if file == "-":
            sys.stdout.buffer.writelines(export_lines(store))
            return
        with _new_file(Path(file)) as draft, draft.open("wb") as stream:
            stream.writelines(export_lines(store))
    say(f"Exported to {file}.")


def backup(
    file: Annotated[str, typer.Argument(help="A new file, or a folder. Default: this folder.")] = ".",
) -> None:
    """Copy the SQLite database, also while the server runs."""
    from gpuboard.store.backups import back_up

    path = Path(file)
    if _names_folder(file):
        # Only the last level: a missing parent may be a disk that is not mounted.
        if path.parent.is_dir() and not path.is_dir():
            if path.exists():
                raise Problem(409, f"{path} is a file, not a folder. Move it, or choose another name.")
            path.mkdir(0o700)
        path /= f"gpuboard-{datetime.now(UTC):%Y%m%d-%H%M%S}.db"
    with database_address() as address, _new_file(path) as draft:
        back_up(address, draft)
    print(path)


def restore(file: Annotated[Path, typer.Argument(help="A file from `gpuboard backup`.")]) -> None:
    """Replace the SQLite database with a backup, and keep the old one. Stop the server first."""
    from gpuboard.store import backups

    with database_address() as address:
        kept = backups.restore(address, file)
    say(f"Restored {file}." + (f" What it replaced is in {kept}." if kept else ""))


def _names_folder(typed: str) -> bool:
    """Path() would drop the last slash."""
    return typed.endswith(("/", os.sep)) or Path(typed).is_dir()


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """Yields a draft that takes the name only when it is whole and on disk."""
    from gpuboard.store.backups import publish

    if path.exists():
        raise Problem(409, f"{path} exists. Choose another name.")
    if not path.parent.is_dir():
        raise Problem(404, f"There is no folder {path.parent}.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gpuboard-") as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft
        publish(draft, path)
