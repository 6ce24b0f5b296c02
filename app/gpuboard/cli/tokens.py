"""`gpuboard token`"""

from typing import Annotated, Literal

import typer

from gpuboard.cli.common import checked_name, open_store, say, show_table
from gpuboard.text import counted

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)
ScopeChoice = Literal["submit", "read", "admin"]


@app.command()
def create(
    name: Annotated[str, typer.Argument(callback=checked_name)],
    scope: Annotated[ScopeChoice, typer.Option(help="submit cannot read; admin can do everything.")],
    replace: Annotated[bool, typer.Option("--replace", help="Revoke a token of the same name.")] = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    from gpuboard.store.tokens import create_token

    with open_store(create=True) as store:
        print(create_token(store, name, scope, replace=replace))


@app.command("list")
def list_() -> None:
    """Show every token's name, scope and state."""
    from gpuboard.store.tokens import list_tokens

    with open_store() as store:
        rows = [(t.name, t.scope, t.created_at, t.revoked_at) for t in list_tokens(store)]
    show_table(("Name", "Scope", "Created", "Revoked"), rows)


@app.command()
def revoke(name: str) -> None:
    """Stop a token from working, at once. Its runs stay."""
    from gpuboard.store.tokens import revoke_token

    with open_store() as store:
        revoke_token(store, name)
    say(f"Revoked {name}.")


@app.command()
def retract(name: str) -> None:
    """Take every run that came with this token out of the figures."""
    say(f"Retracted {_mark_runs(name, retracted=True)}.")


@app.command()
def restore(name: str) -> None:
    """Undo `token retract`. Runs that were retracted singly stay out, and a revoked token stays revoked."""
    say(f"Restored {_mark_runs(name, retracted=False)}.")


def _mark_runs(name: str, *, retracted: bool) -> str:
    from gpuboard.store.admin import retract_token_runs

    with open_store() as store:
        return counted(retract_token_runs(store, name, retracted=retracted), "run")
