"""`gpuboard` in a process of its own, forked from one that has already spent a second on the imports."""

import multiprocessing
import os
import sys

_PRELOADED = [
    __name__,
    "gpuboard.application",
    "gpuboard.cli",
    "alembic.command",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "uvicorn.protocols.http.auto",
]


class ForkedCommand:
    """Stands for a `Popen` that leads its own session. `prelude` is Python to run before the command."""

    def __init__(self, arguments, environment, log, prelude=""):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._process = context.Process(target=_run, args=(arguments, environment, log, prelude))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, f"It was still running after {timeout} s."


def _run(arguments, environment, log, prelude):
    from gpuboard.cli import main

    os.setsid()
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["gpuboard", *arguments]
    exec(prelude)
    main()
