"""Ways to run the real agent, and a server whose answers a test dictates."""

import json
import os
import subprocess
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gpuagent.report import read_run
from tests.support.runs import make_run

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))
GPUAGENT = SCRIPTS / "gpuagent"
ONE_CASE = (
    "--share",
    "--device",
    "cpu",
    "--backend",
    "cpu",
    "--workload",
    "gemm",
    "--precision",
    "fp32",
    "--size",
    "64",
)


def execute(*command, stdin="", cwd=None, **environment):
    return subprocess.run(
        [*map(str, command)],
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )


def gpuagent(*arguments, **options):
    return execute(GPUAGENT, *arguments, **options)


def a_run(**fields):
    return read_run(json.dumps(make_run(**fields)))


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def reply(status, body="", **headers):
    def answer(handler, _):
        handler.send_response(status)
        for name, value in {"Content-Length": len(body.encode()), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body.encode())

    return answer


def receipt(handler, body):
    run_id = json.loads(body)["id"]
    reply(201, json.dumps({"id": run_id, "url": f"/runs/{run_id}", "standing": "Level [/x] with twins"}))(
        handler, body
    )


class ScriptedServer(ThreadingHTTPServer):
    """Gives the answers in `script` in turn, and receipts after that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(body)
        (self.server.script.pop(0) if self.server.script else receipt)(self, body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


def stored(server):
    """The ids of the runs that a real server holds."""
    return [run["id"] for run in server.get("/runs")["items"]]
