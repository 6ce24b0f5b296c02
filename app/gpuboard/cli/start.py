"""`gpuboard start`. The server and the agent run as the programs that a user would start by hand."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import webbrowser
from collections.abc import Iterator
from importlib import invalidate_caches
from importlib.util import find_spec
from typing import Annotated

import typer
from platformdirs import user_data_path

from gpuboard.cli.common import open_store
from gpuboard.errors import Problem

HOST = "127.0.0.1"
PORTS_TRIED = 100
START_DEADLINE = 60
WRONG_USAGE = 2
# With -P, a file in the current folder cannot stand in for a module.
MODULE = [sys.executable, "-P", "-m"]
PASSES_OPTIONS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def start(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The first port to try.")] = 8000,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Open no browser.")] = False,
) -> None:
    """Measure this machine and show it in a browser.

    Only this machine can reach the dashboard. Other options, such as --quick, go to `gpuagent run`.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not has_server():
        _install_server()
    _forget_lab_settings()
    port = _free_port(port)
    url = f"http://{HOST}:{port}"
    serve = [*MODULE, "gpuboard", "serve", "--host", HOST, "--port", str(port), "--public", "--quiet"]
    with contextlib.suppress(KeyboardInterrupt), _running(serve) as server:
        _wait_until_listening(server, port)
        typer.echo(f"Measuring this machine for the dashboard at {url}")
        token = _create_token()
        subprocess.run([*MODULE, "gpuagent.first_run", "prepare", url], input=token.encode())
        _measure(url, token, context.args)
        if not shutil.which("gpuagent"):
            typer.echo(
                f"\nFor the commands gpuagent and gpuboard, add {sysconfig.get_path('scripts')} to PATH."
            )
        typer.echo(f"\nTo add your friends' results: {url}/sign-in?next=/add&token={token}")
        typer.echo(f"The dashboard is at {url}. Ctrl-C stops it.")
        if not no_browser and _has_a_screen():
            webbrowser.open(url)
        raise typer.Exit(_wait(server))


def has_server() -> bool:
    return all(map(find_spec, ("sqlalchemy", "fastapi_offline")))


def _install_server() -> None:
    if failed := subprocess.run([*MODULE, "gpuagent.first_run", "install-server"]).returncode:
        raise typer.Exit(failed)
    invalidate_caches()


def _forget_lab_settings() -> None:
    """--public must not open a lab's Postgres to all, and its address and certificate do not apply."""
    for name, value in list(os.environ.items()):
        is_own_database = name == "GPUBOARD_DATABASE_URL" and value.startswith("sqlite")
        if name.startswith("GPUBOARD_") and not is_own_database:
            del os.environ[name]


def _free_port(first: int) -> int:
    for port in range(first, first + PORTS_TRIED):
        with contextlib.suppress(OSError, OverflowError), socket.create_server((HOST, port)):
            return port
    raise Problem(500, f"None of the {PORTS_TRIED} ports from {first} is free. Choose another with --port.")


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command)
    try:
        yield process
    finally:
        # Ctrl-C has reached it too, and a second signal would cut its tidying short.
        for patience, insist in ((2, process.terminate), (10, process.kill)):
            try:
                process.wait(patience)
            except subprocess.TimeoutExpired:
                insist()


def _wait(process: subprocess.Popen[bytes]) -> int:
    # On Windows, Ctrl-C does not interrupt a wait without a limit.
    while process.poll() is None:
        time.sleep(0.1)
    return process.returncode


def _wait_until_listening(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + START_DEADLINE
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.1)
    raise Problem(500, "The server did not start; its message is above.")


def _create_token() -> str:
    from gpuboard.store.tokens import create_token

    with open_store() as store:
        return create_token(store, "first-run", "submit", replace=True)


def _measure(url: str, token: str, run_options: list[str]) -> None:
    """Measure with the user's exclusions and quarantine, but send from a home apart from the lab's outbox."""
    home = user_data_path("gpuboard", appauthor=False) / "first-run"
    home.mkdir(parents=True, exist_ok=True)
    # What an interrupted start had measured is still in this file, and is sent with the rest.
    runs = home / f"{socket.gethostname()}.jsonl"
    with _running([*MODULE, "gpuagent", "run", "--output", str(runs), *run_options]) as agent:
        if _wait(agent) == WRONG_USAGE:
            raise typer.Exit(WRONG_USAGE)
    apart = {
        "GPUAGENT_HOME": str(home),
        "GPUAGENT_SERVER": url,
        "GPUAGENT_TOKEN": token,
        "GPUAGENT_CA_FILE": "",
    }
    if runs.exists() and runs.stat().st_size:
        sent = subprocess.run([*MODULE, "gpuagent", "submit", str(runs)], env=os.environ | apart)
        if sent.returncode == 0:
            runs.unlink()


def _has_a_screen() -> bool:
    # Without one, `webbrowser` starts a text browser in this terminal.
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
