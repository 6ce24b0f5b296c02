"""Keeps users' names and the machine's addresses out of what goes into a run."""

import getpass
import hashlib
import os
import re
from contextlib import suppress

_WORD = r"[^\s\\/:'\"]+"
# These are nobody's, and advice names them in commands to copy.
_SYSTEM = r"/etc/|/dev/(?:dri|nvidia)"
_FOLDERS = re.compile(rf"(?<![\w:/])(?!{_SYSTEM})(?:~|[A-Za-z]:)?(?:[\\/]+{_WORD}(?: {_WORD}){{0,3}})+[\\/]+")


def without_paths(text: str) -> str:
    """Compilers and tracebacks name files by their whole path, and a path names its owner."""
    # Path.home raises for a user who has none.
    names = {re.split(r"[\\/]", os.path.expanduser("~").rstrip("\\/"))[-1]}  # noqa: PTH111
    with suppress(KeyError, OSError):
        names.add(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<=[\\/]){re.escape(name)}(?!\w)", "USER", text, flags=re.IGNORECASE)
    return _FOLDERS.sub("", text)


def digest(*parts: object) -> str:
    """A short id that does not give its parts away."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:20]
