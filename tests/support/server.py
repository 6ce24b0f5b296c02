"""The service as tests meet it: in this process, or as a real `gpuboard serve`."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

import httpx2
from fastapi.testclient import TestClient

from gpuboard.application import create_app
from gpuboard.settings import Settings
from gpuboard.store import Store
from gpuboard.store.tokens import create_token
from tests.support.forked import ForkedCommand

GPUBOARD = [sys.executable, "-m", "gpuboard"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def environment(database_url, **settings):
    """None of the user's own GPUBOARD_ settings reaches a test."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GPUBOARD_")}
    settings["database_url"] = database_url
    return inherited | {f"GPUBOARD_{name.upper()}": str(value) for name, value in settings.items()}


class _Service:
    """`client` carries an admin token, and `store` is the same database."""

    def token(self, scope="submit", name=None):
        return create_token(self.store, name or f"{scope}-{uuid4().hex[:8]}", scope)

    def post(self, *runs):
        for run in runs:
            response = self.client.post("/api/v1/runs", json=run)
            assert response.status_code == 201, response.text
        return response.json()

    def get(self, path, **params):
        response = self.client.get(f"/api/v1{path}", params=params or None)
        assert response.status_code == 200, response.text
        return response.json()

    def __exit__(self, *_):
        self._stack.close()


class Service(_Service):
    """The application in this process. `anonymous` is a client without a token."""

    def __init__(self, database_url, **settings):
        self.database_url = database_url
        defaults = {name: field.default for name, field in Settings.model_fields.items()}
        self.app = create_app(Settings(**defaults | settings | {"database_url": database_url}))

    def __enter__(self):
        self._stack = ExitStack()
        self.client = self._stack.enter_context(TestClient(self.app, "http://127.0.0.1"))
        self.anonymous = TestClient(self.app, "http://127.0.0.1", follow_redirects=False)
        self.store = self.app.state.store
        self.client.headers.update(bearer(self.token("admin")))
        return self


class Server(_Service):
    """A server process on a port of its own, which it keeps across `stop` and `start`.

    Without a `command` it is forked, which is quicker. Give one if the interpreter's own start matters.
    """

    def __init__(
        self, folder, public=True, database_url=None, command=None, verify=True, prelude="", **settings
    ):
        self.log = Path(folder) / f"server-{uuid4().hex[:8]}.log"
        self.database_url = database_url or f"sqlite:///{folder}/gpuboard.db"
        self.port = free_port()
        self.url = f"{'https' if 'tls_certificate' in settings else 'http'}://127.0.0.1:{self.port}"
        self.environment = environment(self.database_url, public=public, port=self.port, **settings)
        self.command, self._prelude = command, prelude
        self.client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False, verify=verify)
        self.process = None

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self.client.close)
            stack.callback(self.stop)
            if self.process is None:
                self.launch()
            self.wait()
            self.store = stack.enter_context(Store(self.database_url))
            self.client.headers.update(bearer(self.token("admin")))
            self._stack = stack.pop_all()
        return self

    def launch(self):
        self.log.touch()
        if not self.command:
            self.process = ForkedCommand(["serve"], self.environment, self.log, self._prelude)
            return
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve"],
                env=self.environment,
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if self.client.get("/healthz").status_code == 200:
                    return
            time.sleep(0.05)
        raise AssertionError(f"The server did not start:\n{self.log.read_text()}")

    def start(self):
        self.launch()
        self.wait()

    def stop(self, sent=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, sent)
            self.process.wait(30)
