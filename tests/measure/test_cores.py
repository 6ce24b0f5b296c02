"""A CPU case that did not get its cores gives no rate."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from gpuagent.devices.cgroups import CpuQuota
from gpuagent.report import Machine, read_run
from gpuagent.runner import device_run
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.journal import Destination, Journal
from gpuagent.runner.supervisor import Worker
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.cores import NO_CORES, Usage, lacked_cores
from gpuagent.timing.jobs import BurstJob, ProbeJob, with_rate


def verdict(cores, own, others, *, threaded=True, quota=None, held_back=0, device_cores=None, counted=True):
    """After one second in which the case and other programs used so many cores."""

    def quotas(seconds):
        return (CpuQuota(quota, seconds),) if quota else ()

    busy, idle = (own + others, cores - own - others) if counted else (0, 0)
    before = Usage(at=0, cores=cores, busy=0, idle=0, process=0, thread=0, quotas=quotas(0))
    thread = own / 2 if threaded else own
    after = Usage(
        at=1, cores=cores, busy=busy, idle=idle, process=own, thread=thread, quotas=quotas(held_back)
    )
    return lacked_cores(before, after, device_cores or cores)


FAIR = {
    "idle": {"cores": 2, "own": 2, "others": 0},
    "scales badly": {"cores": 16, "own": 3, "others": 0.05},
    "a desktop's background": {"cores": 16, "own": 15, "others": 0.6},
    "one thread beside one program": {"cores": 2, "own": 1, "others": 1, "threaded": False},
    "a sandbox that counts nothing": {"cores": 16, "own": 3, "others": 0, "counted": False},
    "a quota on a busy host": {"cores": 64, "own": 2, "others": 40, "quota": 2, "device_cores": 2},
    "a quota of 1.5": {
        "cores": 8,
        "own": 1.5,
        "others": 0,
        "quota": 1.5,
        "held_back": 0.5,
        "device_cores": 2,
    },
}
STARVED = {
    "two programs on two cores": {"cores": 2, "own": 0.1, "others": 1.9},
    "one program on two cores": {"cores": 2, "own": 1.3, "others": 0.7},
    "one program on sixteen": {"cores": 16, "own": 12, "others": 1},
    "one thread on a full machine": {"cores": 2, "own": 0.66, "others": 1.34, "threaded": False},
    "a shared quota": {"cores": 64, "own": 1, "others": 1, "quota": 2, "held_back": 2, "device_cores": 2},
    "a fifth of a core": {
        "cores": 8,
        "own": 0.2,
        "others": 0,
        "quota": 0.2,
        "held_back": 0.8,
        "device_cores": 1,
    },
}


@pytest.mark.parametrize("name", FAIR | STARVED)
def test_a_case_is_judged_by_what_was_kept_from_it(name):
    assert verdict(**(FAIR | STARVED)[name]) == (name in STARVED)


@pytest.fixture
def crowded_core():
    """This process and its children get one core, which two busy programs use too."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    with ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, allowed)
        for _ in range(2):
            # In a session of its own, as the agent is, since Linux may share a core among sessions.
            busy = subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
            cleanup.enter_context(busy)
            cleanup.callback(busy.kill)
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="pins processes to a core")
def test_beside_busy_programs_there_is_no_rate_and_the_user_is_told(agent, crowded_core):
    options = ("--device", "cpu", "--workload", "copy", "--size", 512, "--json")
    done = agent("run", *options, share=False)
    results = read_run(done.stdout).results
    assert {result.backend: result.reason for result in results} == {"cpu": NO_CORES, "opencl": NO_CORES}
    assert (done.returncode, "run again" in done.stderr) == (5, True)


@pytest.fixture
def measure_device(cpu, tmp_path, monkeypatch):
    """A run whose worker finds its cores taken in the bursts and loads for which `script` says so."""

    def hold(suite, script, share=False):
        jobs, script = [], iter(script)

        def execute(_, job, listen):
            jobs.append(job)
            flags = ["contended"] if not isinstance(job, ProbeJob) and next(script) else []
            work = 2 * job.key.size**3
            return with_rate(job.key, work=work, unit="flop", seconds=[work / 1e10], flags=flags), {}

        monkeypatch.setattr(Worker, "execute", execute)
        monkeypatch.setattr(device_run, "RETRY_PAUSES", (0, 0))
        assignment, journal = device_run.Assignment(cpu, ["cpu"], set()), Journal(tmp_path, Destination())
        measuring = device_run.DeviceRun(
            assignment, Machine(id="m", name="m"), journal, ["cpu_busy"], share=share
        )
        measuring.measure(suite, lambda job: None)
        return measuring.report().results, [job.key.size for job in jobs if isinstance(job, BurstJob)]

    return hold


ONE_CASE = BenchmarkSuite([describe_workload("gemm")], ["fp32"], size=256)


def test_a_short_disturbance_is_waited_out_and_leaves_no_flag(measure_device):
    [result], _ = measure_device(ONE_CASE, [True, True, False])
    assert (result.status, result.flags) == ("ok", [])


def test_a_lasting_load_is_retried_once_and_no_oversized_case_follows(measure_device):
    results, bursts = measure_device(
        BenchmarkSuite([describe_workload("gemm")], ["fp32"]), [True, True, True, True, False]
    )
    assert bursts == [256, 256, 256, 512, 1024]
    assert [result.reason for result in results[:3]] == [NO_CORES, NO_CORES, None]


def test_share_keeps_the_result_with_its_flag(measure_device):
    [result], _ = measure_device(ONE_CASE, [True], share=True)
    assert (result.status, result.flags) == ("ok", ["contended"])


def test_a_disturbed_sustained_load_costs_only_the_sustained_rate(measure_device, capsys):
    [result], _ = measure_device(
        BenchmarkSuite([describe_workload("gemm")], ["fp32"], size=256, sustain=5), [False, True]
    )
    assert (result.status, result.flags, result.sustained) == ("ok", [], None)
    assert "No sustained rate" in capsys.readouterr().err
