"""These tests run on Windows itself, against the installed commands. `make test-windows` lends them Wine."""

import sys
import uuid

import pytest

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A profile of the test's own, with a name that code page 1252 cannot spell."""
    folder = tmp_path / "张 三"
    folder.mkdir()
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(folder))
    monkeypatch.setenv("GPUAGENT_MACHINE_ID", f"test-{uuid.uuid4().hex}")
    monkeypatch.chdir(folder)
    return folder
