"""Drivers whose timestamps, or whose word that work has ended, are false."""

import threading
import time
from types import SimpleNamespace

import pyopencl as cl
import pytest

from gpuagent.backends import QueuedWork
from gpuagent.backends.opencl import OpenCl
from gpuagent.devices.telemetry import Sensors
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.jobs import BurstJob, ProbeJob, SustainJob
from gpuagent.timing.stopwatch import Stopwatch
from gpuagent.timing.worker import attempt
from tests.measure.simulated import GTX_580, Clock, SimulatedCard


def measure(context, name, size, kind=BurstJob):
    return attempt(
        kind(describe_workload(name).key("fp32", size, context.backend.name), name), lambda: context
    )


def test_finish_waits_although_the_queues_does_not(cpu):
    backend = OpenCl(cpu.routes["opencl"], cpu.facts)
    gate = cl.UserEvent(backend._context)
    backend._events.append(cl.enqueue_marker(backend._queue, wait_for=[gate]))
    queue, backend._queue = backend._queue, SimpleNamespace(finish=lambda: None)
    queue.flush()
    threading.Timer(0.1, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    backend.finish()
    assert gate.command_execution_status == cl.command_execution_status.COMPLETE


@pytest.mark.parametrize("error", [lambda _: 1e-9, lambda seconds: seconds / 42], ids=["1 ns", "wrong unit"])
def test_false_timestamps_give_way_to_the_hosts_clock_even_in_a_short_case(cpu, tmp_path, error):
    class FalseStamps(OpenCl):
        def timed(self, launch):
            timing = super().timed(launch)
            return QueuedWork(timing.has_started, lambda: error(timing.wait_for_seconds()))

    result = measure(
        WorkerContext(FalseStamps(cpu.routes["opencl"], cpu.facts), Sensors(cpu), tmp_path), "copy", 64
    )
    assert (result.status, "host_clock" in result.flags) == ("ok", True)
    assert min(result.seconds) > 1e-6


@pytest.mark.parametrize("kind", [ProbeJob, BurstJob, SustainJob])
def test_a_driver_that_never_waits_gives_no_rate(cpu, tmp_path, monkeypatch, kind):
    class NeverWaits(SimulatedCard):
        """Only a read waits for the queue, and the timestamps are as short as the host's wait."""

        def read(self, target, source):
            super().finish()

        def finish(self):
            pass

        def timed(self, launch):
            launch()
            return QueuedWork(lambda: False, lambda: 1e-6)

    clock = Clock()
    monkeypatch.setattr(time, "perf_counter", clock)
    monkeypatch.setattr("gpuagent.timing.prepared_case.WAKE_TIME", 1e-4)
    card = NeverWaits(GTX_580, "opencl", clock)
    monkeypatch.setattr(time, "sleep", lambda _: SimulatedCard.finish(card))
    result = measure(WorkerContext(card, Sensors(cpu), tmp_path), "pi", 2**28, kind)
    assert (result.status, result.rate) == ("failed", None)
    assert "still runs" in result.reason


def test_a_driver_whose_reads_are_slow_is_believed(cpu, tmp_path):
    class SlowReads(OpenCl):
        def read(self, target, source):
            time.sleep(0.02)
            super().read(target, source)

    context = WorkerContext(SlowReads(cpu.routes["opencl"], cpu.facts), Sensors(cpu), tmp_path)
    assert measure(context, "copy", 64).status == "ok"


def test_a_time_that_no_device_can_reach_gives_no_rate(context, monkeypatch):
    real_time = Stopwatch.time
    monkeypatch.setattr(Stopwatch, "time", lambda *arguments, cold: real_time(*arguments) and 1e-9)
    result = measure(context, "gemm", 256)
    assert (result.status, result.rate) == ("failed", None)
    assert "1.00 ns" in result.reason


@pytest.mark.parametrize(("on_device", "looks"), [(0.1, 1), (1e-6, 2)], ids=["long call", "stalled host"])
def test_only_a_long_call_spares_later_cases_the_look_at_the_drivers_wait(cpu, monkeypatch, on_device, looks):
    backend = OpenCl(cpu.routes["opencl"], cpu.facts)
    stopwatch, output, launches = Stopwatch(backend), backend.empty((1,), "uint8"), []
    monkeypatch.setattr(stopwatch, "time_both", lambda launch: launches.append(launch) or (on_device, 10))
    for case in ("first", "second"):
        stopwatch.require_real_wait(case, output)
    assert len(launches) == looks
