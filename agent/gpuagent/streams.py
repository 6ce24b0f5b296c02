"""The encoding of what `gpuagent` and `gpuboard` print."""

import io
import sys


def print_in_utf8() -> None:
    """Redirected output on Windows has a code page that lacks π, and most people's names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file's name can hold bytes that are no text at all.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
