"""The mark of how a database's derived data was worked out. One that bears another mark is rebuilt."""

from gpuboard import catalog
from gpuboard.errors import Problem

# Raise it with any change to how a result is judged, or to what is packed: the states of
# devices and machines, windows, and a run's features.
VERSION = 4


def current() -> str:
    return f"{VERSION}-{catalog.digest()}"


def require_current(mark: str | None) -> None:
    if mark != current():
        raise Problem(503, "Another release of gpuboard has rebuilt the database. Restart this server.")
