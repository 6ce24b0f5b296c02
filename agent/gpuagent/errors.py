"""How the agent ends: its exit codes, and the error that a user can act on."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    WRONG = 3
    QUEUED = 4
    INCOMPLETE = 5
    UNFIT = 6


class AgentError(Exception):
    """Shown as one line, without a traceback."""

    def __init__(self, message: str, code: Exit = Exit.ERROR) -> None:
        super().__init__(message)
        self.code = code
