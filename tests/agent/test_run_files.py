import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuagent.delivery import outbox
from gpuagent.delivery.outbox import read_run_file
from gpuagent.errors import AgentError
from tests.agent.support import a_run

RUNS = [a_run(machine="Zoë's\u2028desk"), a_run()]
LINES = [run.to_json() for run in RUNS]
CLEAN = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.strip().encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"".join(line.encode("utf-8-sig") for line in LINES) + b"\x1a",
        "\n".join(json.dumps(json.loads(line), indent=2) for line in LINES).encode(),
        f"[{','.join(LINES)}]".encode(),
    ],
    ids=["clean", "no-newline", "notepad", "powershell", "joined", "jq", "array"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "runs").write_bytes(data)
    assert read_run_file(tmp_path / "runs") == RUNS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no runs"),
        (CLEAN[:-20].encode(), "line 2 is cut short"),
        (f"[\n{LINES[0]},\n".encode(), "cut short after line 2"),
        (f"[\n{LINES[0]},\n{{}}\n]".encode(), "line 3 is not a run"),
        (b'{"schema": "xpupeak/run", "devices": []}', "line 1 is not a run.* as CSV"),
        (
            f"{CLEAN}\n{LINES[0].replace('gemm', 'GEMM!')}".encode(),
            "line 4, is not a run: results.0.workload",
        ),
        (CLEAN.encode("cp1252", "ignore"), "not UTF-8"),
        (b"[" * 50_000, "not JSON"),
        (b" " * 100_001, "larger than"),
    ],
    ids=["empty", "cut", "cut-array", "invalid-in-array", "foreign", "invalid", "cp1252", "nested", "large"],
)
def test_a_bad_file_is_refused_whole_with_the_place(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(outbox, "MAX_FILE_BYTES", 100_000)
    (tmp_path / "runs").write_bytes(data)
    with pytest.raises(AgentError, match=message):
        read_run_file(tmp_path / "runs")


@given(at=st.integers(0, len(CLEAN)), junk=st.binary(max_size=4), lost=st.integers(0, 3))
@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_damage_never_drops_a_run_silently(tmp_path, at, junk, lost):
    (tmp_path / "runs").write_bytes(CLEAN.encode()[:at] + junk + CLEAN.encode()[at + lost :])
    with contextlib.suppress(AgentError):
        assert len(read_run_file(tmp_path / "runs")) == 2
