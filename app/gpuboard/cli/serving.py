"""`gpuboard serve`"""

from __future__ import annotations

import multiprocessing
import os
import signal
import socket
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from gpuboard.cli.common import open_store, read_settings
from gpuboard.errors import Problem

if TYPE_CHECKING:
    from fastapi import FastAPI

    from gpuboard.settings import Settings
    from gpuboard.store import Store

_SET_TLS = "set GPUBOARD_TLS_CERTIFICATE and GPUBOARD_TLS_KEY to PEM files"
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
_WITH_EACH_RUN = _LOGGING | {"loggers": {"gpuboard": {"level": "INFO"}}}


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read without a token.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, max=64, help="Processes. Default: 1.")] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print no greeting, and no line for each run.")
    ] = False,
) -> None:
    """Serve the dashboard and the API."""
    import uvicorn

    from gpuboard.findings.notifying import receivers_of
    from gpuboard.store.tokens import create_first_reader

    # Workers are other processes, and read their settings from the environment.
    given = {"HOST": host, "PORT": port, "PUBLIC": public, "WORKERS": workers}
    os.environ.update({f"GPUBOARD_{name}": str(value) for name, value in given.items() if value})
    settings = read_settings()
    _check_tls(settings)
    _check_port(settings)
    receivers_of(settings)  # A bad address stops the start, with one message.
    with open_store(create=True) as store:
        _check_database(store)
        with store.change():  # Shows that it can be written, and keeps it if it is new.
            pass
        if not quiet:
            secret = None if settings.public else create_first_reader(store)
            print(_greeting(settings, str(store.database), secret), flush=True)
    uvicorn.run(
        f"{__name__}:{start_worker.__name__}",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key and str(settings.tls_key),
        forwarded_allow_ips=settings.trusted_proxies,
        log_config=_LOGGING if quiet else _WITH_EACH_RUN,
        access_log=False,  # A sign-in link has its token in the address.
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=10,
    )


def start_worker() -> FastAPI:
    """A worker stops with its parent, which cannot tell it to if it is killed."""
    from gpuboard.application import create_worker

    if parent := multiprocessing.parent_process():

        def follow_parent() -> None:
            parent.join()
            signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=follow_parent, name="parent", daemon=True).start()
    return create_worker()


def _check_database(store: Store) -> None:
    """Here a fault is one message. In a worker it would be a traceback."""
    from gpuboard.store.database import OUTAGES

    if not (damage := store.database.damage()):
        try:
            store.lab()
            return
        except (Problem, *OUTAGES):
            raise
        except Exception as error:  # Damaged bytes can fail in any way as they are unpacked.
            damage = f"its figures cannot be read: {type(error).__name__}"
    raise store.database.damaged(damage)


def _check_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        message = f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        raise Problem(500, f"{message} Choose another --host or --port.") from None


def _check_tls(settings: Settings) -> None:
    import ssl

    if settings.tls_certificate or settings.tls_key:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_certificate or "", settings.tls_key)
        except OSError as error:
            message = "GPUBOARD_TLS_CERTIFICATE and GPUBOARD_TLS_KEY must be a PEM certificate and its key"
            raise Problem(400, f"{message}: {error.strerror}") from None


def _greeting(settings: Settings, database: str, secret: str | None) -> str:
    address = settings.address
    lines = [f"Dashboard:  {address}", f"Database:   {database}"]
    if secret:
        lines.append(f"Sign in:    {address}/sign-in?token={secret}")
    elif not settings.public:
        lines.append("Sign in with a token from: gpuboard token create NAME --scope read")
    lines += [
        "",
        "To connect an agent:",
        "  here:            gpuboard token create NAME --scope submit",
        f"  on its machine:  gpuagent login {address}",
        "                   gpuagent submit",
    ]
    if settings.on_loopback and not settings.url:
        lines.append("Only this machine can reach that address. To open it to a lab, add --host 0.0.0.0")
        lines.append(f"and, for HTTPS, {_SET_TLS}.")
    elif not settings.on_loopback and not address.startswith("https:"):
        lines.append("Without HTTPS, tokens cross the network unencrypted.")
        lines.append(f"To turn it on, {_SET_TLS}.")
    return "\n".join(lines)
