"""The cpu backend's times over those of NumPy and SciPy called directly, in turns."""

import statistics
import time
import timeit
from functools import partial
from itertools import product

import numpy as np
import scipy.fft

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.devices.discovery import discover
from gpuagent.home.settings import load_settings
from gpuagent.report import format_si
from gpuagent.runner.supervisor import Supervisor
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.jobs import BurstJob
from gpuagent.workloads import Case

SIZES = (256, 1000, 2048)
# Small FFTs have two speeds on either side, by whether the second thread helps, so a few turns are a lottery.
TURNS = 21


def direct_call(name: str, case: Case, cores: int) -> partial[object]:
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, case.size, case.size)).astype(case.real)
    return partial(np.matmul, a, b) if name == "gemm" else partial(scipy.fft.fft2, a + 1j * b, workers=cores)


def main() -> None:
    settings = load_settings()
    cpu = discover(settings.machine_id, settings.state_dir)[-1]
    worker = Supervisor(cpu, "cpu", settings.state_dir)
    print(f"{cpu.facts.name}, {cpu.facts.sm_count} cores\n")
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


if __name__ == "__main__":
    main()
