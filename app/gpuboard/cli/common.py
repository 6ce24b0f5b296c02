"""What the commands share: settings, the store, and printing."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from gpuboard.errors import Problem

if TYPE_CHECKING:
    from gpuboard.settings import Settings
    from gpuboard.store import Store


def read_settings() -> Settings:
    from pydantic import ValidationError

    from gpuboard.settings import Settings

    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        name, message = str(first["loc"][0]).upper(), first["msg"].removeprefix("Value error, ")
        raise Problem(400, f"GPUBOARD_{name}: {message}") from None


@contextmanager
def database_address() -> Iterator[str]:
    """Within the block, a fault of the database becomes a message."""
    import sqlite3

    from sqlalchemy.exc import DBAPIError

    from gpuboard.store.database import OUTAGES, Database, cause
    from gpuboard.store.sqlite_log import is_damage

    address = read_settings().database_url
    try:
        yield address
    except (DBAPIError, sqlite3.Error, *OUTAGES) as error:
        if is_damage(getattr(error, "orig", error)):
            raise Database(address).damaged(cause(error)) from None
        raise Problem(503, f"Cannot use the database {Database(address)}: {cause(error)}") from None


@contextmanager
def open_store(*, create: bool = False) -> Iterator[Store]:
    """A database that `create` makes is kept only if something is stored: an empty backup would mislead."""
    from gpuboard.store import Store

    with database_address() as address, ExitStack() as stack:
        if create:
            stack.enter_context(_on_trial(address))
        stack.enter_context(_showing_progress())
        yield stack.enter_context(Store(address, create=create))


@contextmanager
def _showing_progress() -> Iterator[None]:
    """A rebuild may take minutes."""
    logger, handler = logging.getLogger("gpuboard.store"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _on_trial(address: str) -> Iterator[None]:
    from gpuboard.store import schema
    from gpuboard.store.database import Database

    with closing(Database(address)) as database:
        file = database.file
        is_new = not (file.exists() if file else schema.exists(database))
    new_folders = [folder for folder in file.parents if not folder.exists()] if file else []
    try:
        yield
    finally:
        if is_new:
            with suppress(Exception):  # The command's own error says more.
                schema.discard_if_unwritten(database)
                for folder in new_folders:
                    folder.rmdir()
            if file and file.exists():
                say(f"Started a new database at {database}.")


def checked_name(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from gpuagent.report import MAX_NAME_LENGTH, Name

    try:
        return TypeAdapter[str](Name).validate_python(name)
    except ValidationError:
        raise typer.BadParameter(f"a name is one line of 1 to {MAX_NAME_LENGTH} characters") from None


def say(message: str) -> None:
    """For people. Standard output is kept for what a script would capture."""
    typer.echo(message, err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # In a pipe, a row stays on one line.
    console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    return "" if value is None else str(value)
