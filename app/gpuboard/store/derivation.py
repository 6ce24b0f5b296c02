"""The mark of how a database's derived data was worked out. One that bears another mark is rebuilt."""

import hashlib
from functools import cache
from importlib.resources import files

from gpuagent.definitions import DIAGNOSTICS, PRECISIONS, WORKLOADS
from gpuboard.errors import Problem

# Raise it with any change to how a run is identified or judged, or to what is packed: the states of
# devices and machines, windows, and a run's features.
VERSION = 1


@cache
def current() -> str:
    digest = hashlib.sha256(repr([*PRECISIONS, *WORKLOADS, *DIAGNOSTICS]).encode())
    for file in sorted(files("gpuboard.catalog").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".csv"):
            digest.update(file.read_text(encoding="utf-8").encode())
    return f"{VERSION}-{digest.hexdigest()[:16]}"


def require_current(mark: str | None) -> None:
    if mark != current():
        raise Problem(503, "Another release of gpuboard has rebuilt the database. Restart this server.")
