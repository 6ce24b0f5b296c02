"""The cpu backend's rates on all cores over those on one, and its times over those of direct calls."""

import argparse
import statistics
import time
import timeit
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import scipy.fft

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.devices import LocalDevice
from gpuagent.devices.discovery import discover
from gpuagent.home.settings import load_settings
from gpuagent.report import Result
from gpuagent.runner.supervisor import Supervisor
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.jobs import BurstJob
from gpuagent.units import format_rate, format_si
from gpuagent.workloads import Case

SCALED_SIZES = {"pi": 2**26, "heat": 8192}
SIZES = (256, 1000, 2048)
# Small FFTs have two speeds on either side, by whether the second thread helps, so a few turns are a lottery.
TURNS = 21


def direct_call(name: str, case: Case, cores: int) -> partial[object]:
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, case.size, case.size)).astype(case.real)
    return partial(np.matmul, a, b) if name == "gemm" else partial(scipy.fft.fft2, a + 1j * b, workers=cores)


def measure_on(cores: list[int], cpu: LocalDevice, jobs: list[BurstJob], state_dir: Path) -> list[Result]:
    narrowed = replace(cpu, facts=cpu.facts.model_copy(update={"sm_count": len(cores)}))
    worker, process = Supervisor(narrowed, "cpu", state_dir), psutil.Process()
    before = process.cpu_affinity()
    # The worker inherits it.
    process.cpu_affinity(cores)
    worker.start()
    process.cpu_affinity(before)
    try:
        return [worker.execute(job) for job in jobs]
    finally:
        worker.stop()


def print_scaling(cpu: LocalDevice, state_dir: Path) -> None:
    jobs = [
        BurstJob(describe_workload(name).key(precision, size, "cpu"), name)
        for (name, size), precision in product(SCALED_SIZES.items(), HEADLINE_PRECISIONS)
    ]
    cores = psutil.Process().cpu_affinity()[: cpu.facts.sm_count]
    on_one, on_all = (measure_on(some, cpu, jobs, state_dir) for some in (cores[:1], cores))
    print("| Workload | Precision | N | One core | All cores | Ratio |\n|---|---|---|---|---|---|")
    for one, every in zip(on_one, on_all, strict=True):
        if not (one.rate and every.rate and one.unit):
            raise SystemExit(one.reason or every.reason)
        rates = f"{format_rate(one.rate, one.unit)} | {format_rate(every.rate, one.unit)}"
        print(f"| {one.workload} | {one.precision} | {one.size} | {rates} | {every.rate / one.rate:.1f}× |")


def print_overhead(cpu: LocalDevice, state_dir: Path) -> None:
    worker = Supervisor(cpu, "cpu", state_dir)
    print("| Workload | Precision | N | gpuagent | Direct | Ratio of times |\n|---|---|---|---|---|---|")
    for name, precision, size in product(("gemm", "fft"), HEADLINE_PRECISIONS, SIZES):
        job = BurstJob(describe_workload(name).key(precision, size, "cpu"), name)
        ours, direct = [], []
        for _ in range(TURNS):
            # OpenBLAS's threads spin for a while after a call, and would slow the other side.
            time.sleep(0.2)
            ours.append(worker.execute(job).median_seconds or 0)
            # Each turn gets new memory on both sides, since its placement moves a time by several percent.
            worker.stop()
            call = direct_call(name, Case(precision, size, "cpu"), cpu.facts.sm_count or 1)
            direct.append(
                statistics.median(timeit.repeat(call, number=1, repeat=max(3, min(100, int(0.2 / ours[-1])))))
            )
        own, other = statistics.median(ours), statistics.median(direct)
        times = f"{format_si(own, 's')} | {format_si(other, 's')}"
        print(f"| {name} | {precision} | {size} | {times} | {own / other:.2f} |")


def main() -> None:
    tables = {"scaling": print_scaling, "overhead": print_overhead}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    wanted = parser.parse_args().tables
    settings = load_settings()
    cpu = discover(settings.machine_id, settings.state_dir)[-1]
    print(f"{cpu.facts.name}, {cpu.facts.sm_count} cores")
    for name in wanted:
        print()
        tables[name](cpu, settings.state_dir)


if __name__ == "__main__":
    main()
