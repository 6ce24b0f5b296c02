"""Real worker processes that crash and hang, and a real agent that is killed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from gpuagent.report import Machine, read_run
from gpuagent.runner import device_run, supervisor
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.journal import Boot, Destination, Journal, orphan_mark
from gpuagent.runner.quarantine import Quarantine
from gpuagent.runner.supervisor import Worker
from gpuagent.runner.workload_info import find_workload
from tests.measure.user_workloads import write_workload

MACHINE = Machine(id="m", name="m")


def statuses(run):
    return [result.status for result in run.results]


def measure_device(device, state_dir, suite, announce=lambda job: None):
    measuring = device_run.DeviceRun(
        device_run.Assignment(device, ["cpu"], set()),
        MACHINE,
        Journal(state_dir, Destination()),
        [],
        share=True,
    )
    measuring.measure(suite, announce)
    return measuring.report()


@pytest.mark.parametrize(
    ("misdeed", "reason"),
    [
        ("ctypes.string_at(0)", "crashed (Segmentation fault)"),
        ("os.kill(os.getpid(), 9)", "crashed (Killed)"),
        ("np.empty(2**60, np.uint8)", "MemoryError"),
    ],
)
def test_a_crash_costs_one_case(cpu, tmp_path, misdeed, reason):
    run = measure_device(
        cpu, tmp_path, BenchmarkSuite([find_workload(str(write_workload(tmp_path, misdeed)), None)])
    )
    assert statuses(run) == ["ok", "failed", "ok"]
    assert reason in run.results[1].reason
    assert Quarantine(tmp_path).entries() == {}


def test_a_hang_costs_one_case_and_quarantines_the_backend_until_cleared(cpu, tmp_path, monkeypatch):
    real_execute, frozen = Worker.execute, []

    def execute(worker, job, listen):
        with monkeypatch.context() as for_this_job:
            if job.key.size == 64 and not frozen:
                frozen.append(psutil.Process(worker._child.pid))
                frozen[0].suspend()
                for_this_job.setattr(supervisor, "PATIENCE", 0.5)
            return real_execute(worker, job, listen)

    monkeypatch.setattr(Worker, "execute", execute)
    suite = BenchmarkSuite([find_workload("gemm", 64)], size=64)
    run = measure_device(cpu, tmp_path, suite)
    assert statuses(run) == ["failed", "ok"]
    assert "no answer" in run.results[0].reason
    assert not frozen[0].is_running()

    later = measure_device(cpu, tmp_path, suite)
    assert statuses(later) == ["skipped", "skipped"]
    assert "it hung in gemm fp32 N=64" in later.results[0].reason
    (entry,) = Quarantine(tmp_path).entries()
    entry.write_bytes(b"")
    assert statuses(measure_device(cpu, tmp_path, suite)) == ["skipped", "skipped"]
    entry.unlink()
    assert statuses(measure_device(cpu, tmp_path, suite)) == ["ok", "ok"]


def test_an_endless_loop_in_a_users_workload_quarantines_nothing(cpu, tmp_path, monkeypatch):
    def impatient_in_the_middle(job):
        monkeypatch.setattr(supervisor, "PATIENCE", 1 if job.key.size == 16 else 100)

    suite = BenchmarkSuite([find_workload(str(write_workload(tmp_path, "time.sleep(1000)")), None)])
    assert statuses(measure_device(cpu, tmp_path, suite, impatient_in_the_middle)) == ["ok", "failed", "ok"]
    assert Quarantine(tmp_path).entries() == {}


def start_stuck(agent, tmp_path, *command):
    """An agent in its second case, and its descendants."""
    marker = tmp_path / "stuck"
    workload = write_workload(tmp_path, f"pathlib.Path({str(marker)!r}).touch(); time.sleep(1000)")
    process = agent.start(*command or ["submit", "--share"], "--workload", workload)
    while not marker.exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return process, psutil.Process(process.pid).children(recursive=True)


def assert_gone(processes):
    deadline = time.monotonic() + 10
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process.cmdline()
                time.sleep(0.05)


def queued(agent):
    return [read_run(path.read_bytes()) for path in agent.home.glob("**/outbox/*.json*")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_finished_and_leaves_no_process(agent, tmp_path, stop):
    process, descendants = start_stuck(agent, tmp_path)
    os.killpg(process.pid, stop)
    table, errors = process.communicate(timeout=10)
    assert "element/s" in table
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert_gone(descendants)
    assert [statuses(run) for run in queued(agent)] == [["ok"]]
    assert list(agent.home.glob("**/journal/*")) == []


def test_after_a_kill_the_finished_cases_are_queued_and_the_running_one_has_failed(agent, tmp_path):
    process, descendants = start_stuck(agent, tmp_path)
    process.kill()
    process.communicate()
    assert_gone(descendants)
    assert "Recovered" in agent("run", "--backend", "cuda", "--device", "cpu").stderr
    (run,) = queued(agent)
    assert statuses(run) == ["ok", "failed"]
    assert "killed" in run.results[1].reason
    assert "Nothing is in quarantine" in agent("quarantine").stdout


def reboot_and_recover(agent, monkeypatch):
    (journal,) = agent.home.glob("**/journal")
    monkeypatch.setattr(Boot, "current", classmethod(lambda _: Boot(id="another", time=0)))
    Journal(journal.parent, Destination()).recover()
    return journal


def test_a_kill_and_a_later_reboot_quarantine_nothing_and_the_run_reaches_its_file(
    agent, tmp_path, monkeypatch
):
    process, descendants = start_stuck(agent, tmp_path, "run", "--output", tmp_path / "runs.jsonl")
    process.kill()
    process.communicate()
    assert_gone(descendants)
    journal = reboot_and_recover(agent, monkeypatch)
    assert Quarantine(journal.parent).entries() == {}
    assert not orphan_mark(journal.parent).exists()
    assert statuses(read_run((tmp_path / "runs.jsonl").read_bytes())) == ["ok", "failed"]
    assert queued(agent) == []


def test_time_spent_suspended_is_no_hang():
    script = (
        "import time; from gpuagent.system.child import start_call\n"
        "child = start_call(time.sleep, 2.2); print(flush=True); child.receive(2)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        time.sleep(0.05)
        parent.send_signal(signal.SIGSTOP)
        time.sleep(2.2)
        parent.send_signal(signal.SIGCONT)
    assert parent.returncode == 0


def test_a_backend_that_took_the_machine_down_is_quarantined(agent, tmp_path, monkeypatch):
    process, descendants = start_stuck(agent, tmp_path)
    for each in (process, *descendants):
        each.send_signal(signal.SIGSTOP)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    journal = reboot_and_recover(agent, monkeypatch)
    assert [statuses(run) for run in queued(agent)] == [["ok", "failed"]]

    refused = agent("run", "--backend", "cpu", "--workload", "pi", "--size", 10, "--json")
    assert refused.returncode == 5
    assert "the machine went down" in json.loads(refused.stdout)["results"][0]["reason"]
    assert "Cleared: " in agent("quarantine", "--clear").stdout
    assert Quarantine(journal.parent).entries() == {}


def test_two_agents_do_not_measure_at_once(agent, tmp_path):
    first, _ = start_stuck(agent, tmp_path)
    scheduled = agent("run", "--scheduled")
    assert (scheduled.returncode, "another agent" in scheduled.stderr) == (5, True)
    second = agent.start("run", "--backend", "cpu", "--workload", "pi", "--size", 10)
    assert "Waiting for another agent" in second.stderr.readline()
    first.terminate()
    first.communicate()
    second.communicate()
    assert second.returncode == 0
