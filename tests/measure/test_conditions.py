"""Busy cards and unfit machines. NVML's answers are stood in for, since CI has no card."""

import ctypes
import os
import struct
import subprocess
import sys
import uuid
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from gpuagent.devices import LocalDevice, cgroups, telemetry
from gpuagent.errors import Exit
from gpuagent.home.settings import load_settings
from gpuagent.report import Device, Machine
from gpuagent.runner import conditions, device_run, machine_run
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.journal import Destination, Journal
from gpuagent.runner.supervisor import Worker
from gpuagent.runner.workload_info import find_workload
from gpuagent.timing.jobs import with_rate
from tests.agent.support import write_tree

CARD = LocalDevice(Device(id="GPU-1", kind="gpu", name="GeForce GT 720"), {"cuda": "0"}, nvml_uuid="GPU-1")
SUITE = BenchmarkSuite([find_workload("pi", 10)], ["fp32"], size=10)


def process(pid, mebibytes=300):
    return SimpleNamespace(pid=pid, usedGpuMemory=mebibytes * 2**20)


@pytest.fixture
def nvml(monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def answer(**answers):
        for name, value in answers.items():
            monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", lambda *_, value=value: value)

    for name in dir(pynvml):
        if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
            monkeypatch.setattr(pynvml, name, unsupported)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(telemetry, "BUSY_PATIENCE", 0)
    answer(HandleByUUID="handle")
    return answer


def test_a_card_that_answers_nothing_is_free_and_has_no_readings(nvml):
    assert telemetry.busy_reason(CARD) is None
    assert telemetry.Sensors(CARD).read().model_dump(exclude_defaults=True) == {}


def test_a_compute_job_makes_a_card_busy_and_a_desktop_does_not(nvml):
    nvml(ComputeRunningProcesses_v3=[process(7)], UtilizationRates=SimpleNamespace(gpu=4))
    assert "another compute job" in telemetry.busy_reason(CARD)
    nvml(GraphicsRunningProcesses_v3=[process(7)])
    assert telemetry.busy_reason(CARD) is None
    nvml(UtilizationRates=SimpleNamespace(gpu=97))
    assert "97% in use" in telemetry.busy_reason(CARD)


PROGRAMS = {
    1: "/usr/libexec/gnome-remote-desktop-daemon",
    2: r"C:\Program Files\Sunshine\sunshine.exe",
    3: "nvidia-cuda-mps-server",
    4: "/home/sunshine/venv/bin/python",
    5: "the worker",
}


@pytest.mark.parametrize(
    ("listed", "clients", "is_busy"),
    [
        ([process(1), process(2)], [], False),
        ([process(3, 25)], [], False),
        ([process(1), process(4)], [], True),
        ([process(3, 25)], [process(4)], True),
        ([process(3, 25), process(4)], [process(4)], True),
        ([process(3, 4000)], [], True),
    ],
    ids=["screen sharing", "idle MPS", "paused job", "MPS client", "client listed twice", "MPS before Volta"],
)
def test_a_service_is_no_job_and_a_job_that_pauses_is_one(nvml, monkeypatch, listed, clients, is_busy):
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", PROGRAMS.get)
    nvml(ComputeRunningProcesses_v3=listed, MPSComputeRunningProcesses_v3=clients)
    nvml(UtilizationRates=SimpleNamespace(gpu=0))
    assert bool(telemetry.busy_reason(CARD)) == is_busy
    assert not telemetry.Sensors(CARD).is_shared()
    nvml(ComputeRunningProcesses_v3=[*listed, process(5)])
    assert telemetry.Sensors(CARD).is_shared() == is_busy


@pytest.mark.parametrize("layout", ["IQII", "IQII8x"], ids=["late", "early"])
@pytest.mark.parametrize(
    ("computing", "jobs"), [([30], 0), ([20, 30], 0), ([100, 200], 2), ([30, 100, 10], 1)]
)
def test_r535s_process_records_are_read_in_either_length(nvml, monkeypatch, layout, computing, jobs):
    def query(name, _, count, buffer):
        pids = [10, 20, 30] if "Graphics" in name else computing
        records = b"".join(struct.pack(layout, pid, 2**28, 2**32 - 1, 2**32 - 1) for pid in pids)
        count._obj.value = len(pids)
        ctypes.memmove(buffer, records, len(records))
        return pynvml.NVML_SUCCESS

    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: "535.54.03")
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", lambda name: partial(query, name))
    assert telemetry.Sensors(CARD).compute_jobs() == jobs


RADEON = "bus/pci/devices/0000:03:00.0"
STUCK_RADEON = {
    f"{RADEON}/gpu_busy_percent": 99,
    f"{RADEON}/mem_info_vram_used": 400 * 2**20,
    f"{RADEON}/hwmon/hwmon2/power1_average": 24_000_000,
    f"{RADEON}/hwmon/hwmon2/power1_cap": 203_000_000,
    "class/kfd/kfd/topology/nodes/1/gpu_id": 77,
    "class/kfd/kfd/topology/nodes/1/properties": "location_id 768\ndomain 0",
    "class/kfd/kfd/proc/900/vram_77": 0,
    "class/kfd/kfd/proc/900/vram_78": 2**30,
}


@pytest.mark.parametrize(
    ("changes", "is_busy"),
    [
        ({}, False),
        ({f"{RADEON}/hwmon/hwmon2/power1_average": 150_000_000}, True),
        ({f"{RADEON}/hwmon/hwmon2/power1_average": ""}, True),
        ({f"{RADEON}/mem_info_vram_used": 6 * 2**30}, True),
        ({f"{RADEON}/mem_busy_percent": 20}, True),
        ({f"{RADEON}/gpu_busy_percent": 0, "class/kfd/kfd/proc/901/vram_77": 2**28}, True),
    ],
    ids=["stuck", "draws power", "power unknown", "holds memory", "moves memory", "paused ROCm job"],
)
def test_a_radeons_load_counts_unless_all_else_says_idle(tmp_path, monkeypatch, changes, is_busy):
    write_tree(tmp_path, {name: str(value) for name, value in (STUCK_RADEON | changes).items()})
    monkeypatch.setattr(telemetry, "Path", lambda _: tmp_path)
    monkeypatch.setattr(telemetry, "BUSY_PATIENCE", 0)
    radeon = LocalDevice(Device(id="r", kind="gpu", name="Radeon", pci_address="0000:03:00.0"), {})
    assert bool(telemetry.busy_reason(radeon)) == is_busy


@pytest.mark.parametrize("nonsense", [199_409_000, 2**32 - 1, 2**64 - 1, -1])
def test_nonsense_readings_are_dropped(nvml, nonsense):
    queries = ("Temperature", "ClockInfo", "PowerUsage", "CurrPcieLinkGeneration", "CurrPcieLinkWidth")
    nvml(**dict.fromkeys(queries, nonsense), UtilizationRates=SimpleNamespace(gpu=nonsense))
    nvml(CurrentClocksThrottleReasons=2**64 - 1, TotalEnergyConsumption=2**64 - 1)
    nvml(MemoryInfo=SimpleNamespace(free=2**64 - 1, total=2**30))
    sensors = telemetry.Sensors(CARD)
    assert sensors.read().model_dump(exclude_defaults=True) == {}
    assert (sensors.joules(), sensors.free_memory(), sensors.utilisation()) == (None, None, 0)


def test_a_power_far_over_the_limit_costs_only_that_reading(nvml):
    nvml(PowerUsage=590_000, Temperature=61)
    laptop = replace(CARD, facts=CARD.facts.model_copy(update={"power_limit_watts": 80}))
    assert telemetry.Sensors(laptop).read().model_dump(exclude_defaults=True) == {"temperature_c": 61}


def test_readings_come_in_watts_and_named_reasons(nvml):
    nvml(PowerUsage=18500, CurrentClocksThrottleReasons=0x1 | 0x4 | 0x20)
    reading = telemetry.Sensors(CARD).read()
    assert (reading.power_watts, reading.throttle) == (18.5, ["power_cap", "thermal"])


def always_busy(_):
    return "the card is busy: another compute job holds it"


@pytest.mark.parametrize("share", [False, True])
def test_a_busy_card_is_left_alone_unless_shared(cpu, tmp_path, monkeypatch, share):
    monkeypatch.setattr(device_run, "busy_reason", always_busy)
    posing_as_a_card = replace(cpu, facts=CARD.facts)
    assignment = device_run.Assignment(posing_as_a_card, ["cpu"], set())
    measuring = device_run.DeviceRun(
        assignment, Machine(id="m", name="m"), Journal(tmp_path, Destination()), [], share=share
    )
    measuring.measure(SUITE, lambda job: None)
    (result,) = measuring.report().results
    if share:
        assert (result.status, "contended" in result.flags) == ("ok", True)
    else:
        assert (result.status, "another compute job" in result.reason) == ("skipped", True)
        assert machine_run.outcome([measuring.report()], machine_run.Selection()) == Exit.INCOMPLETE


@pytest.fixture
def settings(agent, monkeypatch, cpu):
    for name in ("GPUAGENT_HOME", "GPUAGENT_MACHINE_ID"):
        monkeypatch.setenv(name, agent.environment[name])
    monkeypatch.setattr(machine_run, "discover", lambda *_: [cpu])
    return load_settings()


@pytest.mark.parametrize(("load", "plugged", "flag"), [(90, True, "cpu_busy"), (0, False, "on_battery")])
def test_a_scheduled_run_defers_and_a_manual_one_is_flagged(
    settings, monkeypatch, tmp_path, cpu, load, plugged, flag
):
    monkeypatch.setattr(machine_run, "discover", lambda *_: [replace(cpu, facts=CARD.facts)])
    monkeypatch.setattr(psutil, "cpu_percent", lambda *_, **__: [load] * psutil.cpu_count())
    monkeypatch.setattr(conditions, "POWER_SUPPLIES", tmp_path / "supplies")
    for name, scope, status in (
        ("BAT0", "", "Full" if plugged else "Discharging"),
        ("mouse", "Device", "Discharging"),
    ):
        (tmp_path / "supplies" / name).mkdir(parents=True)
        for fact, value in {"type": "Battery", "scope": scope, "status": status}.items():
            (tmp_path / "supplies" / name / fact).write_text(value)
    runs = []
    with pytest.raises(conditions.DeferredError):
        machine_run.run_machine(
            settings,
            machine_run.Selection(scheduled=True),
            SUITE,
            Journal(settings.state_dir, Destination()),
            runs.append,
        )
    machine_run.run_machine(
        settings,
        machine_run.Selection(backends=["cpu"]),
        SUITE,
        Journal(settings.state_dir, Destination()),
        runs.append,
    )
    assert [set(run.results[0].flags) - {"noisy"} for run in runs] == [{flag}]


def test_an_unreachable_card_is_reported_and_the_cpu_does_not_make_up_for_it(settings, monkeypatch, cpu):
    lost = LocalDevice(
        CARD.facts.model_copy(update={"unreachable": "no driver"}), {}, {"cuda": "no", "opencl": "no"}
    )
    monkeypatch.setattr(
        machine_run,
        "discover",
        lambda *_: [lost, replace(cpu, routes={"cpu": ""}, missing={"opencl": "no ICD"})],
    )
    runs = []
    machine_run.run_machine(
        settings,
        machine_run.Selection(share=True),
        SUITE,
        Journal(settings.state_dir, Destination()),
        runs.append,
    )
    assert [run.device.unreachable for run in runs] == ["no driver", None]
    assert [(result.status, result.reason) for result in runs[1].results] == [
        ("ok", None),
        ("skipped", "no ICD"),
    ]
    assert machine_run.outcome(runs, machine_run.Selection()) == Exit.INCOMPLETE


def test_the_lock_holds_against_another_user():
    machine = str(uuid.uuid4())
    # Only root can become someone else; for others this is a second process of their own.
    other = (
        "import os, sys; from gpuagent.runner.conditions import machine_lock\n"
        "if os.getuid() == 0: os.setuid(54321)\n"
        "with machine_lock(sys.argv[1], wait=False): pass"
    )
    command = [sys.executable, "-c", other, machine]
    umask = os.umask(0o077)
    with conditions.machine_lock(machine, wait=False):
        os.umask(umask)
        assert b"another agent" in subprocess.run(command, capture_output=True).stderr
    assert subprocess.run(command).returncode == 0


def test_a_card_that_is_not_nvidias_is_not_asked_for_cuda(settings, monkeypatch, cpu):
    radeon = LocalDevice(Device(id="r", kind="gpu", name="Radeon RX 580"), {"opencl": cpu.routes["opencl"]})
    monkeypatch.setattr(machine_run, "discover", lambda *_: [radeon])
    runs = []
    machine_run.run_machine(
        settings, machine_run.Selection(), SUITE, Journal(settings.state_dir, Destination()), runs.append
    )
    assert [(result.backend, result.status) for result in runs[0].results] == [("opencl", "ok")]
    assert machine_run.outcome(runs, machine_run.Selection()) == Exit.DONE


@pytest.mark.parametrize(("version", "jobs"), [("_v3", 1), ("_v2", 1), ("", 0)], ids=["510", "470", "390"])
def test_the_real_binding_gives_what_a_driver_of_any_age_has(monkeypatch, version, jobs):
    def handle_of(_, handle):
        ctypes.c_void_p.from_buffer(handle._obj).value = 1
        return pynvml.NVML_SUCCESS

    def one_job(_, count, processes):
        count._obj.value = 1
        return pynvml.NVML_SUCCESS if processes else pynvml.NVML_ERROR_INSUFFICIENT_SIZE

    symbols = {
        "nvmlInitWithFlags": lambda _: pynvml.NVML_SUCCESS,
        "nvmlDeviceGetHandleByUUID": handle_of,
        f"nvmlDeviceGetComputeRunningProcesses{version}": one_job,
    }
    monkeypatch.setattr(pynvml, "nvmlLib", SimpleNamespace(**symbols))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    sensors = telemetry.Sensors(CARD)
    assert sensors.compute_jobs() == jobs
    assert sensors.read().model_dump(exclude_defaults=True) == {}
    assert (sensors.joules(), sensors.free_memory(), sensors.utilisation()) == (None, None, 0)


def test_a_job_that_arrives_stops_every_backend(cpu, tmp_path, monkeypatch):
    def contended(_, job, listen):
        return with_rate(job.key, work=10, unit="sample", seconds=[1], flags=["contended"]), {}

    monkeypatch.setattr(Worker, "execute", contended)
    assignment = device_run.Assignment(replace(cpu, facts=CARD.facts), ["cpu", "opencl"], set())
    measuring = device_run.DeviceRun(
        assignment, Machine(id="m", name="m"), Journal(tmp_path, Destination()), [], share=False
    )
    measuring.measure(SUITE, lambda job: None)
    assert [result.status for result in measuring.report().results] == ["ok", "skipped"]


def test_a_jobs_memory_limit_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slurm/job",
        "sys/fs/cgroup/slurm/memory.max": "4000",
        "sys/fs/cgroup/slurm/memory.stat": "anon 1000\nfile 2900",
        "sys/fs/cgroup/slurm/job/memory.max": "max",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroups.memory_left(tmp_path)) == [3000]
