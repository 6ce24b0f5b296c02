"""What shortens a run, and what it shows meanwhile."""

import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.backends.opencl import OpenCl
from gpuagent.devices.telemetry import Sensors
from gpuagent.report import Machine, Telemetry
from gpuagent.runner import compiling
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.device_run import Assignment, DeviceRun
from gpuagent.runner.journal import Destination, Journal
from gpuagent.runner.progress import Progress, ProgressLine
from gpuagent.runner.supervisor import Supervisor
from gpuagent.runner.workload_info import describe_workload
from gpuagent.system.pool import Pool
from gpuagent.system.terminal import err
from gpuagent.system.threads import Cores, map_blocks
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.cores import Usage
from gpuagent.timing.jobs import BurstJob, SustainJob
from gpuagent.timing.worker import attempt
from tests.measure.simulated import GT_720, GTX_580, GTX_960M


def job(name, size, backend="opencl"):
    return BurstJob(describe_workload(name).key("fp32", size, backend), name)


@pytest.fixture
def plan(cpu, tmp_path):
    def make(suite):
        assignment = Assignment(cpu, ["cpu", "opencl"], excluded={"opencl"})
        journal = Journal(tmp_path, Destination())
        return DeviceRun(assignment, Machine(id="m", name="m"), journal, [], share=False).plan(suite)

    return make


def test_the_plan_has_the_reported_jobs_of_the_usable_backends(plan):
    heat = [describe_workload("heat")]
    jobs = plan(BenchmarkSuite(heat, ["fp32"], sustain=30))
    assert [(type(each), each.key.size, each.key.backend, each.duration) for each in jobs] == [
        (BurstJob, 2048, "cpu", 0),
        (BurstJob, 8192, "cpu", 0),
        (SustainJob, 8192, "cpu", 30),
    ]
    assert len(plan(BenchmarkSuite([describe_workload("gemm")], ["fp32"], quick=True))) == 1


def test_progress_counts_over_all_devices_and_past_skipped_cases(monkeypatch):
    lines = []
    real_status = err.status
    monkeypatch.setattr(err, "status", lambda line, **_: lines.append(line) or real_status(""))
    jobs = [job("gemm", size) for size in (256, 512, 1024)]
    progress = Progress(jobs * 2)
    with progress.device("A card", jobs) as announce:
        announce(jobs[2])
        assert lines[-1].__rich__().plain.startswith("2 of 6 cases done")
    with progress.device("[/A CPU]", jobs) as announce:
        announce(job("gemm", 300))
        assert lines[-1].__rich__().plain.startswith("4 of 6 cases done")
        assert "[/A CPU]" in lines[-1].__rich__().plain


def test_the_time_left_follows_the_pace_and_the_durations(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    line = ProgressLine("A card", [0] * 210 + [40], first=0)
    for place in range(200):
        line.begin(job("gemm", 256), place)
        clock.now += 2
    # Eleven more cases of 2 s, and one of them is held for 40 s.
    assert "about 61 s left" in line.__rich__().plain


def test_after_compiling_ahead_a_worker_compiles_none_of_the_cases_kernels(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "pocl"))
    monkeypatch.setattr(compiling, "FEWEST_PROCESSES", 1)
    # PoCL has different code for the narrow launch and the wide one.
    jobs = [job("copy", 64), job("copy", 1024)]
    compiling.compile_ahead([(cpu, jobs)], tmp_path)
    compiled = set(tmp_path.rglob("copy.so"))
    supervisor = Supervisor(cpu, "opencl", tmp_path)
    assert [supervisor.execute(each).status for each in jobs] == ["ok", "ok"]
    supervisor.stop()
    assert compiled
    assert set(tmp_path.rglob("copy.so")) == compiled

    monkeypatch.setattr(compiling, "start_call", None)
    compiling.compile_ahead([(cpu, jobs)], tmp_path)


@pytest.mark.parametrize(
    ("cores", "memory"), [(2, 80 * 2**30), *((64, card.memory) for card in (GT_720, GTX_580, GTX_960M))]
)
def test_a_small_host_or_card_gets_no_extra_processes(cpu, tmp_path, monkeypatch, cores, memory):
    monkeypatch.setattr(compiling, "usable_cores", lambda: cores)
    monkeypatch.setattr(compiling, "start_call", None)
    card = replace(cpu, facts=GT_720.facts.model_copy(update={"memory_bytes": memory}))
    compiling.compile_ahead([(card, [job("fft", 2**power) for power in range(1, 14)])], tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_workers_are_forked_from_has_loaded_no_driver():
    script = "import sys, gpuagent.cli, gpuagent.timing.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded
    assert not {"pyopencl", "cupy"} & set(loaded)


def test_a_card_that_a_race_drove_to_its_power_cap_is_timed_once_it_has_left_it(cpu, tmp_path, monkeypatch):
    context = WorkerContext(OpenCl(cpu.routes["opencl"], cpu.facts), Sensors(cpu), tmp_path)
    readings = [Telemetry(throttle=["power_cap"])] * 3
    monkeypatch.setattr(context.sensors, "read", lambda: readings.pop() if readings else Telemetry())
    result = attempt(job("fma", 2**11), lambda: context)
    assert (result.status, "power_capped" in result.flags) == ("ok", False)

    # The winner is known now, so nothing is waited for.
    readings += [Telemetry(throttle=["power_cap"])] * 3
    assert "power_capped" in attempt(job("fma", 2**11), lambda: context).flags


def spin(seconds):
    start = time.process_time()
    while time.process_time() - start < seconds:
        pass
    return os.getpid()


def test_the_pools_work_counts_as_the_cases_own_and_no_process_starts_without_a_task():
    before, earlier = Usage.now(), set(multiprocessing.active_children())
    workers = set(Pool.map(spin, [0.2, 0], processes=5))
    assert len(workers - {os.getpid()}) == 2
    assert {child.pid for child in set(multiprocessing.active_children()) - earlier} <= workers
    assert Usage.now().process - before.process >= 0.2


def test_pi_starts_no_more_processes_than_the_memory_holds(open_context, monkeypatch):
    context = open_context(-1, "cpu")
    monkeypatch.setattr(Cores, "count", 256)
    monkeypatch.setattr("gpuagent.timing.context.memory_left", lambda: [2 * 2**30])
    monkeypatch.setattr(Pool, "map", None)
    result = attempt(job("pi", 2**28, "cpu"), lambda: context)
    assert result.status == "skipped"
    assert "memory" in result.reason


@given(count=st.integers(0, 300), step=st.integers(1, 40), threads=st.integers(1, 5))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_threads_take_every_block_once_and_answer_in_order(count, step, threads):
    with mock.patch.object(Cores, "count", threads):
        blocks = map_blocks(lambda block: list(range(count))[block], count, step)
    assert [item for block in blocks for item in block] == list(range(count))
