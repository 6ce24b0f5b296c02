"""Times whole `gpuagent run` commands, and the spread of their figures from one run to the next."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from gpuagent.definitions import HEADLINE_WORKLOADS
from gpuagent.report import Run, read_run

HEADLINE = [option for name in HEADLINE_WORKLOADS for option in ("--workload", name)]
SPREAD_FROM_SIZE = 2048


def time_agent(*arguments: str) -> tuple[float, int, bytes]:
    """Wall time, the highest sum of resident memory over the agent's processes, and its output."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        agent = psutil.Popen(
            [sys.executable, "-m", "gpuagent", *arguments], stdout=output, stderr=subprocess.DEVNULL
        )
        while agent.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_info().rss for each in (agent, *agent.children(recursive=True)))
                )
                agent.wait(0.1)
        if agent.returncode:
            print(f"gpuagent {' '.join(arguments)} exited with {agent.returncode}")
        output.seek(0)
        return time.perf_counter() - start, peak, output.read()


def measure(label: str, repeats: int, *options: str) -> tuple[float, list[Run]]:
    """The median wall time, and the runs."""
    timings = [time_agent("run", "--json", *options) for _ in range(repeats)]
    runs = [read_run(line) for _, _, output in timings for line in output.splitlines()]
    cases = sum(result.status == "ok" for run in runs for result in run.results) / repeats
    walls = [wall for wall, _, _ in timings]
    print(
        f"| {label} | {cases:.0f} | {', '.join(f'{wall:.1f}' for wall in walls)} s "
        f"| {statistics.median(walls) / cases:.2f} s | {max(peak for _, peak, _ in timings) / 1e9:.2f} GB |"
    )
    return statistics.median(walls), runs


def print_spread(runs: list[Run]) -> None:
    medians, capped = defaultdict(list), set()
    for run in runs:
        for result in run.results:
            if result.median_seconds and result.size >= SPREAD_FROM_SIZE:
                case = f"{result.workload} {result.precision} {result.size} {result.backend}"
                medians[case].append(result.median_seconds)
                if "power_capped" in result.flags:
                    capped.add(case)
    spreads = {case: (max(each) - min(each)) / statistics.median(each) for case, each in medians.items()}
    for label, cases in (("not power-capped", spreads.keys() - capped), ("power-capped", capped)):
        if worst := sorted(cases, key=spreads.__getitem__, reverse=True):
            print(
                f"\nSpread (highest less lowest median, over the middle one) of {len(cases)} cases {label}: "
                f"median {statistics.median(spreads[case] for case in cases):.2%}; "
                f"worst {', '.join(f'{case} {spreads[case]:.2%}' for case in worst[:5])}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--output", type=Path, help="keep the default runs in this file")
    arguments = parser.parse_args()
    device = ("--device", arguments.device)
    print(f"`gpuagent --help`: {statistics.median(time_agent('--help')[0] for _ in range(5)):.2f} s\n")
    print("| Run | Cases | Wall time | A case | Host memory |\n|---|---|---|---|---|")
    measure("default, first", 1, *device)
    wall, runs = measure("default", arguments.runs, *device)
    headline_wall, _ = measure("GEMM, FFT and π", min(3, arguments.runs), *device, *HEADLINE)
    measure("`--quick`", 1, *device, "--quick")
    measure("`--quick`, GEMM, FFT and π", 1, *device, "--quick", *HEADLINE)
    print(f"\nThe other workloads add {wall / headline_wall - 1:.0%} to the time of GEMM, FFT and π.")
    print_spread(runs)
    if arguments.output:
        arguments.output.write_text("".join(f"{run.to_json()}\n" for run in runs), "utf-8")


if __name__ == "__main__":
    main()
