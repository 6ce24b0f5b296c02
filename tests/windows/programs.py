"""The installed commands, as a person at a Windows console drives them."""

import contextlib
import re
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx2
import psutil

PATIENCE = 120
# The event goes to every process on a console, so the sender joins that console and ignores it.
PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    return httpx2.get(url, trust_env=False, timeout=PATIENCE).raise_for_status()


def execute(*command, stdin="", code=0):
    done = subprocess.run([*map(str, command)], input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


class Program:
    """A command on a console of its own, with its output redirected to a file."""

    def __init__(self, *command):
        self._log = Path(f"{uuid.uuid4().hex}.log").resolve()
        with self._log.open("wb") as log:
            self._process = psutil.Popen(
                [*map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        self._family = []

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            assert self._process.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.2)
        return outcome

    def wait_for(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.output))

    def press_ctrl_c(self):
        """Gives the exit code."""
        self._note_family()
        execute(sys.executable, "-c", PRESS_CTRL_C, self._process.pid)
        return self._ending()

    def kill(self):
        """Ends the command alone, as Task Manager does."""
        self._note_family()
        self._process.kill()
        self._ending()

    def _note_family(self):
        self._family = [self._process, *self._process.children(recursive=True)]

    def _ending(self):
        _, survivors = psutil.wait_procs(self._family, timeout=30)
        assert not survivors, ([process.cmdline() for process in survivors], self.output)
        assert "Traceback" not in self.output, self.output
        return self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(psutil.Error):
            self._note_family()
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                process.kill()
