import json
import subprocess
import sys
from collections import defaultdict

import pytest

from gpuagent.definitions import ResultKey
from gpuagent.errors import AgentError
from gpuagent.report import read_run
from gpuagent.runner.workload_info import find_workload
from gpuagent.system.privacy import without_paths
from gpuagent.timing.jobs import without_rate
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.conftest import devices
from tests.measure.user_workloads import MISDEED_LINE, write_workload


def runs_of(done):
    return [read_run(line) for line in done.stdout.splitlines()]


def test_run_checks_every_workload_on_every_backend_and_sends_nothing(agent, tmp_path):
    file = tmp_path / "runs.jsonl"
    file.write_text("an earlier run\n")
    done = agent("run", "--size", 64, "--output", file)
    assert done.returncode == 0, done.stdout + done.stderr
    earlier, *lines = file.read_text().splitlines()
    assert earlier == "an earlier run"
    for device, run in zip(devices(), map(read_run, lines), strict=True):
        assert {result.status for result in run.results} == {"ok"}
        assert {(result.workload, result.precision, result.backend) for result in run.results} == {
            (name, precision, backend)
            for name, workload in BUILT_IN.items()
            if device.facts.kind == "gpu" or not workload.gpu_only
            for precision in workload.precisions
            for backend in device.routes.keys() & workload.implementations.keys()
        }
    assert all(word in done.stdout for word in ("GFLOP/s", "samples/s", "1:"))
    assert ("×" in done.stdout) == (len(devices()) > 1)
    assert ("No GPU was found" in done.stderr) == (len(devices()) == 1)
    assert list(agent.home.glob("**/outbox/*.json*")) == []


def test_sustain_adds_a_curve_to_the_largest_size(agent, tmp_path):
    done = agent("run", "--workload", write_workload(tmp_path), "--sustain", 0.5, "--json")
    *smaller, largest = runs_of(done)[0].results
    assert [result.sustained for result in smaller] == [None, None]
    assert largest.sustained.duration >= 0.5
    assert largest.sustained.joules is None
    assert len(largest.seconds) >= 3
    assert "sustained, negate@" in done.stderr


def test_the_example_workload_runs_with_its_exact_check(agent, request):
    done = agent("run", "--workload", request.config.rootpath / "examples/mod2.py", "--size", 2048, "--json")
    results = [result for run in runs_of(done) for result in run.results]
    assert {(result.status, result.unit, result.check.error) for result in results} == {("ok", "bit", 0)}


def test_the_floating_point_example_passes_its_check_and_fails_without_a_term(agent, request, tmp_path):
    example = request.config.rootpath / "examples/matvec.py"
    broken = tmp_path / "matvec.py"
    broken.write_text(example.read_text("utf-8").replace("i < n;", "i < n - 1;"), "utf-8")
    workloads = ("--workload", example, "--workload", broken)
    done = agent("run", *workloads, "--precision", "fp32", "--size", 300, "--json")
    statuses = defaultdict(set)
    for result in (result for run in runs_of(done) for result in run.results):
        statuses[result.workload].add(result.status)
    assert list(statuses.values()) == [{"ok"}, {"wrong"}]


def test_a_wrong_answer_exits_3(agent, tmp_path):
    done = agent("run", "--workload", write_workload(tmp_path, "x[3] = 5"))
    assert done.returncode == 3
    assert "WRONG, negate@" in done.stdout


def test_an_error_in_a_users_case_names_its_line_and_no_folder(agent, tmp_path):
    done = agent(
        "run", "--workload", write_workload(tmp_path, "print('[/x]'); open(__file__ + '.missing')"), "--json"
    )
    reason = runs_of(done)[0].results[1].reason
    assert done.returncode == 5
    assert reason.startswith(f"line {MISDEED_LINE}: FileNotFoundError")
    assert tmp_path.name not in reason


def test_a_files_identity_is_its_source_whatever_its_line_ends(tmp_path):
    path = write_workload(tmp_path, name="gemm")
    first = find_workload(str(path), None).name
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert find_workload(str(path), None).name == first
    assert first.startswith("gemm@")
    assert find_workload(str(write_workload(tmp_path, "x = x", name="gemm")), None).name != first


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("def work(self, case):", "def work(self, case)", "line 12: expected ':'"),
        ("return case.size", "return size", "line 13: NameError"),
        ("import numpy as np", "ctypes.string_at(0)", "it crashed"),
        ('unit = "element"', "", "does not set unit"),
        ('"negate"', '"Bad Name"', "workload 'Bad Name@"),
        ("def checker", "def checks", "abstract method"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, old, new, complaint):
    path = write_workload(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(AgentError, match=complaint):
        find_workload(str(path), None)


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["run", "--workload", "gem"], 2, "gemm, fft"),
        (["run", "--size", "0"], 2, "--size"),
        (["run", "--sustain", "nan"], 2, "--sustain"),
        (["run", "--device", "voodoo"], 2, "No device matches"),
        (["run", "--device", "cpu", "--require-gpu"], 5, "no GPU"),
        (["run", "--device", "cpu", "--workload", "upload"], 5, "No device here offers"),
        (["run", "--output", "no/such/folder/runs.jsonl"], 1, "No such file"),
        (["submit", "runs.jsonl", "--quick"], 2, "do not apply"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(agent, arguments, code, complaint):
    done = agent(*arguments)
    assert (done.returncode, complaint in done.stderr, "Traceback" in done.stderr) == (code, True, False), (
        done.stderr
    )


def test_a_size_past_the_memory_is_skipped_before_it_is_allocated(agent):
    done = agent("run", "--backend", "cpu", "--workload", "copy", "--size", 10**7, "--json")
    assert done.returncode == 5
    assert "needs 800 TB" in json.loads(done.stdout)["results"][0]["reason"]


def test_check_finds_nothing_on_a_healthy_device(agent):
    done = agent("check", "--minutes", 0.005, "--precision", "fp64", "--json")
    assert done.returncode == 0, done.stderr
    assert {(result.workload, result.status) for result in runs_of(done)[0].results} == {
        ("check-copy", "ok"),
        ("check-gemm", "ok"),
    }


@pytest.mark.parametrize(
    "path",
    ["/home/ada/.cache/k.cl", "C:\\Users\\ada\\k.cl", "C:\\\\Users\\\\ada\\\\k.cl", "/scratch/ada/x/k.cl"],
)
def test_a_reason_names_no_folder(path):
    result = without_rate(
        ResultKey("gemm", 1, "fp32", 1, "cpu", "x"), "failed", f"1 GB/s and/or error in '{path}':3"
    )
    assert result.reason == "1 GB/s and/or error in 'k.cl':3"


@pytest.mark.parametrize(
    "path", ["C:\\Users\\John Smith\\a", "c:/users/john smith/AppData/a", "/scratch/John Smith"]
)
def test_a_reason_does_not_name_the_user(monkeypatch, path):
    monkeypatch.setenv("HOME", "/home/John Smith")
    assert "smith" not in without_paths(f"Permission denied: {path!r}").lower()


def test_the_shells_settings_and_folder_do_not_reach_a_worker(agent, tmp_path, monkeypatch):
    (tmp_path / "signal.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    agent.environment |= {"PYTHONSAFEPATH": "", "CUPY_TF32": "1", "PYOPENCL_BUILD_OPTIONS": "-cl-opt-disable"}
    agent.environment["CUBLAS_WORKSPACE_CONFIG"] = ":16:8"
    names = ["CUPY_TF32", "PYOPENCL_BUILD_OPTIONS", "CUBLAS_WORKSPACE_CONFIG"]
    misdeed = f"assert list(map(os.getenv, {names})) == ['0', '', None]"
    command = [sys.executable, "-P", "-m", "gpuagent", "run", "--share"]
    command += ["--workload", write_workload(tmp_path, misdeed)]
    assert subprocess.run(command, env=agent.environment, capture_output=True).returncode == 0


@pytest.mark.parametrize("command", ["doctor", "run --device cpu --backend opencl --workload copy --size 64"])
def test_kernels_run_whatever_is_in_pyopencls_cache(agent, tmp_path, command):
    (tmp_path / "pytools").touch()
    agent.environment["XDG_CACHE_HOME"] = str(tmp_path)
    finished = agent(*command.split())
    assert finished.returncode == 0, finished.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, gpuagent.cli; print(*{'numpy', 'pydantic', 'rich', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize("attribute", ['precisions = ("fp16",)', 'implementations = {"metal": "mine"}'])
def test_a_users_workload_may_name_only_the_precisions_and_backends_that_it_can_get(tmp_path, attribute):
    file = write_workload(tmp_path)
    file.write_text(f"{file.read_text()}\n    {attribute}\n")
    with pytest.raises(AgentError, match="is not allowed"):
        find_workload(str(file), None)
