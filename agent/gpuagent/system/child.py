"""Runs code that touches a driver in a child process, so that a crash or a hang costs only that process."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, ClassVar, Protocol

import psutil

KILL_PATIENCE = 2.0
POLL = 0.25
# Children are started from several threads, which share one environment.
_STARTING = threading.Lock()
# Otherwise a signal.py in the current folder would stand in for Python's own.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}


class Channel(Protocol):
    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...


class ChildLostError(Exception):
    """The child gave no answer. The message completes a sentence that starts with "it"."""


class ChildCrashedError(ChildLostError):
    pass


class ChildHungError(ChildLostError):
    pass


class Child(contextlib.AbstractContextManager["Child"]):
    """A fresh interpreter running `target(channel, *arguments)`. It dies with its parent."""

    start_method: ClassVar[str] = "spawn"

    def __init__(
        self, target: Callable[..., None], *arguments: object, orphan_mark: Path | None = None
    ) -> None:
        context: Any = multiprocessing.get_context(self.start_method)
        self._pipe, far_end = context.Pipe()
        self._process: BaseProcess = context.Process(
            target=_bootstrap,
            args=(target, far_end, arguments, orphan_mark),
            daemon=True,
        )
        with _STARTING, environment(**_SAFE_PATH):
            self._process.start()
        far_end.close()

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def send(self, message: object) -> None:
        # A dead child shows at the next `receive`, with its cause.
        with contextlib.suppress(OSError):
            self._pipe.send(message)

    def receive(self, timeout: float) -> Any:
        """An answer that is already there is taken even when no time is left."""
        try:
            # Counted in short waits, so that time spent suspended is not held against the child.
            for _ in range(max(1, math.ceil(timeout / POLL))):
                if self._pipe.poll(POLL):
                    return self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(KILL_PATIENCE)
            raise ChildCrashedError(f"crashed ({_describe_exit(self._process.exitcode)})") from None
        raise ChildHungError(f"gave no answer for {timeout:.0f} s")

    @staticmethod
    def wait_for_any(children: Iterable["Child"]) -> list["Child"]:
        """Those that have an answer, or have died."""
        by_pipe: dict[Any, Child] = {child._pipe: child for child in children}
        return [by_pipe[pipe] for pipe in connection.wait(by_pipe)]

    def kill(self, *, wait: bool = True) -> None:
        if self._process.is_alive():
            # Drivers start compilers and linkers of their own.
            with contextlib.suppress(psutil.Error):
                for descendant in psutil.Process(self.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        descendant.kill()
            self._process.kill()
            self._process.join(KILL_PATIENCE if wait else 0)
        self._pipe.close()

    def __exit__(self, *_: object) -> None:
        self.kill()


def preload_children(*modules: str) -> None:
    """On Linux, later children are forks of one process, which starts now and imports `modules` for them all.

    They get this moment's environment. No module may load a driver, since none survives a fork.
    """
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(list(modules))
        # It inherits this, so that Ctrl-C during its imports prints no traceback.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        with environment(**_SAFE_PATH):
            forkserver.ensure_running()
        signal.signal(signal.SIGINT, on_interrupt)
        Child.start_method = "forkserver"


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """For the children that are started meanwhile."""
    before = {name: os.environ.get(name, "") for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.update(before)


def start_call(function: Callable[..., object], *arguments: object) -> Child:
    """Start `function(*arguments)` in a child; `receive` gives what it returns."""
    return Child(_answer, function, *arguments)


def _answer(channel: Channel, function: Callable[..., object], *arguments: object) -> None:
    channel.send(function(*arguments))


def _bootstrap(
    target: Callable[..., None], channel: Channel, arguments: tuple[object, ...], orphan_mark: Path | None
) -> None:
    # Ctrl-C reaches the whole process group; the parent decides what happens next.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Drivers and users' workloads print, and the parent's stdout carries JSON.
    os.dup2(2, 1)
    # A daemon may start no process, lest it be orphaned. Ours end with their parent.
    multiprocessing.current_process().daemon = False
    threading.Thread(target=_exit_with_parent, args=(orphan_mark,), daemon=True).start()
    target(channel, *arguments)


def _exit_with_parent(orphan_mark: Path | None) -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        if orphan_mark:
            with contextlib.suppress(OSError):
                orphan_mark.touch()
        os._exit(1)


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return signal.strsignal(-code) or f"signal {-code}"
    return f"exit code {code}"
