"""One HTTP request, bounded in time and memory whatever the other end does."""

import threading
import time
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass

import httpx2

DEADLINE = 60.0
SLOWEST_UPLOAD = 20_000  # Bytes a second.
MAX_ANSWER_BYTES = 2**20


@dataclass(frozen=True)
class Answer:
    head: httpx2.Response
    body: bytes
    """Cut short soon after MAX_ANSWER_BYTES."""


def exchange(session: httpx2.Client, request: httpx2.Request) -> Answer:
    """Raises what the library raises. Its own timeouts start again with every byte, so this adds one."""
    allowed = DEADLINE + len(request.content) / SLOWEST_UPLOAD
    deadline = time.monotonic() + allowed
    answer: Future[Answer] = Future()

    def ask() -> None:
        try:
            answer.set_result(_receive(session, request))
        except Exception as error:
            answer.set_exception(error)

    # A daemon, since an executor's threads are waited for at exit.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    while not answer.done():
        if time.monotonic() > deadline:
            raise httpx2.TimeoutException(f"it had not finished after {allowed:.0f} s")
        thread.join(0.1)  # On Windows, Ctrl-C does not interrupt a wait.
    return answer.result()


def _receive(session: httpx2.Client, request: httpx2.Request) -> Answer:
    body = bytearray()
    with closing(session.send(request, stream=True)) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_ANSWER_BYTES:
                break
    return Answer(response, bytes(body))
