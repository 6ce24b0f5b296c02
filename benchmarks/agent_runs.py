"""Times whole `gpuagent run` commands, and the spread of their figures from one run to the next.

With --beside, another version takes turns with this one:

    git archive fafc871 agent | tar -x -C /tmp && python -m benchmarks.agent_runs --beside /tmp/agent
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.report import Run, read_run

FIRST_WORKLOADS = ("gemm", "fft", "pi", "heat", "copy", "upload", "download")
FIRST_CASES = [
    *(f"--workload={name}" for name in FIRST_WORKLOADS),
    *(f"--precision={name}" for name in HEADLINE_PRECISIONS),
]
STEPS = {
    "first": "First run, every device, nothing compiled",
    "common": "Warm, the cases of 0.1.0",
    "default": "Warm, default",
    "quick": "Warm, `--quick`",
}
# Smaller cases differ by several percent from one process to the next.
STEADY_FROM_SIZE = 2048


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The highest sum of resident memory over the agent's processes.
    memory: int
    runs: list[Run]


@dataclass(frozen=True)
class Agent:
    name: str
    # Holds its state and every compiler's cache.
    home: Path
    code: Path | None = None

    def environment(self) -> dict[str, str]:
        caches = ("GPUAGENT_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
        path = os.pathsep.join(map(str, filter(None, (self.code, os.environ.get("PYTHONPATH")))))
        return os.environ | {name: str(self.home / name.lower()) for name in caches} | {"PYTHONPATH": path}

    def run(self, *options: str) -> Timing:
        command = [sys.executable, "-m", "gpuagent", "run", "--json", *options]
        start, peak = time.perf_counter(), 0
        with tempfile.TemporaryFile() as output:
            agent = psutil.Popen(command, env=self.environment(), stdout=output, stderr=subprocess.DEVNULL)
            while agent.poll() is None:
                with suppress(psutil.Error):
                    family = agent, *agent.children(recursive=True)
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                    # Looking more often would disturb the CPU's cases.
                    agent.wait(0.5)
            seconds = time.perf_counter() - start
            if agent.returncode:
                print(f"{self.name}: gpuagent run {' '.join(options)} exited with {agent.returncode}")
            output.seek(0)
            return Timing(seconds, peak, [read_run(line) for line in output])


def print_rows(step: str, timings: dict[Agent, list[Timing]]) -> None:
    medians = {agent: statistics.median(each.seconds for each in own) for agent, own in timings.items()}
    *_, last = medians.values()
    for agent, own in timings.items():
        results = [(run.device.kind, result) for run in own[-1].runs for result in run.results if result.rate]
        on_cpu = [result for kind, result in results if kind == "cpu"]
        noisy = f"{sum('noisy' in result.flags for result in on_cpu)} of {len(on_cpu)}" if on_cpu else ""
        print(
            f"| {STEPS[step]} | {agent.name} | {len(results)} "
            f"| {', '.join(f'{each.seconds:.1f}' for each in own)} s | {medians[agent] / last:.2f}× "
            f"| {max(each.memory for each in own) / 1e9:.2f} GB | {noisy} |"
        )


def case_seconds(runs: list[Run]) -> dict[str, list[float]]:
    """Each case's median in each run. A case that ever met the power cap is left out."""
    medians, capped = defaultdict(list), set()
    for run in runs:
        for result in run.results:
            if result.median_seconds and result.size >= STEADY_FROM_SIZE:
                case = f"{result.workload} {result.precision} {result.size} {result.backend}"
                medians[case].append(result.median_seconds)
                if "power_capped" in result.flags:
                    capped.add(case)
    return {case: seconds for case, seconds in medians.items() if case not in capped}


def print_worst(title: str, shares: dict[str, float]) -> None:
    worst = sorted(shares, key=lambda case: abs(shares[case]), reverse=True)[:5]
    print(
        f"\n{title}, in {len(shares)} cases: median {statistics.median(shares.values()):.2%}; "
        f"worst {', '.join(f'{case} {shares[case]:.2%}' for case in worst)}"
    )


def print_figures(runs: dict[Agent, list[Run]]) -> None:
    seconds = {agent.name: case_seconds(own) for agent, own in runs.items()}
    for name, cases in seconds.items():
        spreads = {case: (max(each) - min(each)) / statistics.median(each) for case, each in cases.items()}
        print_worst(f"Spread of {name} (highest less lowest median, over the middle one)", spreads)
    ours, *others = seconds.values()
    for theirs in others:
        shared = ours.keys() & theirs.keys()
        gains = {case: statistics.median(theirs[case]) / statistics.median(ours[case]) - 1 for case in shared}
        print_worst("This version's rates over the other's", gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="gpu", help="for the warm runs")
    parser.add_argument("--runs", type=int, default=5, help="of each warm step")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--beside", type=Path, help="the folder that holds another version's gpuagent/")
    parser.add_argument("--homes", type=Path, help="keep the caches here, for later steps without `first`")
    parser.add_argument("--output", type=Path, help="add this version's runs of every step to this file")
    arguments = parser.parse_args()
    device = f"--device={arguments.device}"
    options = {
        "first": [],
        "common": [device, *FIRST_CASES],
        "default": [device],
        "quick": [device, "--quick"],
    }
    with tempfile.TemporaryDirectory() as spare_folder:
        homes = arguments.homes or Path(spare_folder)
        if "first" in arguments.steps and any(homes.glob("*")):
            parser.error(f"a first run needs {homes} to be empty")
        ours = Agent("this version", homes / "this")
        agents = [ours, Agent("the other", homes / "other", arguments.beside)] if arguments.beside else [ours]
        warm_runs: dict[Agent, list[Run]] = defaultdict(list)
        print(
            "| Run | Agent | Cases | Wall time | Ratio | Host memory | Noisy CPU cases |\n" + "|---" * 7 + "|"
        )
        for step in arguments.steps:
            timings: dict[Agent, list[Timing]] = defaultdict(list)
            for _ in range(1 if step == "first" else arguments.runs):
                for agent in agents:
                    timings[agent].append(timing := agent.run(*options[step]))
                    if step in ("common", "default"):
                        warm_runs[agent] += timing.runs
            print_rows(step, timings)
            if arguments.output:
                with arguments.output.open("a", encoding="utf-8") as file:
                    file.writelines(f"{run.to_json()}\n" for each in timings[ours] for run in each.runs)
    if warm_runs:
        print_figures(warm_runs)


if __name__ == "__main__":
    main()
