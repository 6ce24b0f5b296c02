"""The code that the service benchmark runs: this tree's, or an earlier commit's on the same libraries."""

import http.client
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson
import psutil

from gpuboard.store import derivation
from tests.support.server import GPUBOARD, Server, bearer, environment

ROOT = Path(__file__).parents[1]
_LOADER = """
import sys
from itertools import islice
from gpuagent.report import read_run
from gpuboard.store import Store
from gpuboard.store.ingest import compress, ingest

with Store(sys.argv[1]) as store:
    while batch := list(islice(sys.stdin.buffer, 100)):
        with store.change() as change:
            for line in batch:
                ingest(change, read_run(line), compress(line))
"""


@dataclass(frozen=True)
class Build:
    title: str
    name: str  # Of its generated databases.
    tree: Path

    @classmethod
    def present(cls):
        return cls("present", derivation.current()[:10].replace("-", "_"), ROOT)

    @classmethod
    def of_commit(cls, commit, folder):
        tree = Path(tempfile.mkdtemp(dir=folder))
        archive = subprocess.check_output(["git", "archive", commit, "app", "agent", "migrations"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=tree, check=True)
        return cls(commit, "".join(filter(str.isalnum, commit.lower())), tree)

    @property
    def _path(self):
        return {"PYTHONPATH": f"{self.tree / 'app'}{os.pathsep}{self.tree / 'agent'}"}

    def load(self, url, documents):
        command = [sys.executable, "-c", _LOADER, url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | self._path) as loader:
            loader.stdin.writelines(document + b"\n" for document in documents)
        assert loader.returncode == 0

    @contextmanager
    def serve(self, url):
        command = [*GPUBOARD, "token", "create", "benchmark", "--scope", "admin"]
        made = subprocess.run(command, env=environment(url) | self._path, capture_output=True, text=True)
        assert made.returncode == 0, made.stderr
        with tempfile.TemporaryDirectory() as logs:
            server = Server(logs, public=False, database_url=url, command=GPUBOARD, requests_per_minute=10**9)
            server.environment |= self._path
            try:
                start = time.perf_counter()
                server.start()
                process = psutil.Process(server.process.pid)
                yield Worker(process, server.port, made.stdout.strip(), time.perf_counter() - start)
            finally:
                server.stop()
                server.client.close()


@dataclass(frozen=True)
class Worker:
    process: psutil.Process
    port: int
    token: str
    start_seconds: float

    def client(self):
        """A new connection, since the server closes one that has waited through other turns."""
        return Client(self.port, self.token)

    def cpu_seconds(self):
        times = self.process.cpu_times()
        return times.user + times.system

    def peak_mebibytes(self):
        status = Path(f"/proc/{self.process.pid}/status")
        if status.exists():
            return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
        return self.process.memory_info().rss / 2**20


class Client:
    """The standard library's client, which adds the least time of its own."""

    def __init__(self, port, token):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = bearer(token)

    def send(self, path, body=None, accepted=(200, 201)):
        self._connection.request("POST" if body else "GET", path, body, self._headers)
        response = self._connection.getresponse()
        assert response.status in accepted, (path, response.status, response.read()[:500])
        return response

    def time(self, path, body=None, accepted=(200, 201)):
        start = time.perf_counter()
        self.send(path, body, accepted).read()
        return time.perf_counter() - start

    def json(self, path, body=None):
        return orjson.loads(self.send(path, body).read())
