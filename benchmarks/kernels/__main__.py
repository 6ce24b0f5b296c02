"""Prints one Markdown table a peer. Needs an NVIDIA card, CuPy and requirements.txt."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.kernels import peers
from gpuagent.backends.cuda import Cuda
from gpuagent.backends.opencl import OpenCl
from gpuagent.definitions import HEADLINE_PRECISIONS, WORKLOADS, Precision
from gpuagent.devices.discovery import discover
from gpuagent.devices.telemetry import Sensors
from gpuagent.home.settings import load_settings
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.units import format_rate, format_si
from gpuagent.workloads import Case, Workload
from gpuagent.workloads.registry import BUILT_IN, TENSOR_GEMM, load
from gpuagent.workloads.tensor_cores import tensor_precisions

DOUBLING = (256, 512, 1024, 2048, 4096, 8192)
GEMM_SIZES = tuple(sorted((*DOUBLING, 1000, 3000, 4000)))
OTHER_FFT_SIZES = (1000, 3000, 4000, 16384)
RATES = ("gpuagent", "Peer", "Ratio")


def median_seconds(context: WorkerContext, workload: Workload, precision: Precision, size: int) -> float:
    prepared = PreparedCase(context, workload, Case(precision, size, context.backend.name), predicted=0)
    prepared.warm_up()
    samples, check = prepared.burst().samples, prepared.check()
    context.backend.end_case()
    if check.failed:
        raise SystemExit(f"{type(workload).__name__} {precision} {size} is wrong: {check}")
    return statistics.median(samples)


def fma_rate(context: WorkerContext, precision: Precision) -> float:
    fma = BUILT_IN["fma"]
    size = max(fma.sizes)
    return WORKLOADS["fma"].work(size, precision) / median_seconds(context, fma, precision, size)


def print_table(title: str, headings: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Comparison:
    def __init__(self) -> None:
        settings = load_settings()
        card = discover(settings.machine_id, settings.state_dir)[0]
        self.cuda, self.opencl, self.bracketed = (
            WorkerContext(kind(card.routes[kind.name], card.facts), Sensors(card), settings.state_dir)
            for kind in (Cuda, OpenCl, peers.BracketedOpenCl)
        )
        self.fma = {precision: fma_rate(self.cuda, precision) for precision in HEADLINE_PRECISIONS}
        self.bandwidth = 2 * 4 * 8192**2 / median_seconds(self.cuda, peers.DriverCopy(), "fp32", 8192)
        ceilings = ", ".join(f"{format_rate(rate, 'flop')} in {name}" for name, rate in self.fma.items())
        print(f"{card.facts.name}, driver {card.facts.driver}")
        print(f"Ceilings: {ceilings} from `fma`; {format_rate(self.bandwidth, 'byte')} for a device copy")

    def share_of_ceiling(self, name: str, precision: Precision, size: int, seconds: float) -> str:
        """An FFT's ceiling is two passes over memory at the copy rate."""
        work = WORKLOADS[name].work(size, precision)
        if name == "fft":
            work = 4 * WORKLOADS["copy"].work(size, precision)
        return (
            ""
            if name == "pi"
            else f"{work / seconds / (self.fma[precision] if name == 'gemm' else self.bandwidth):.0%}"
        )

    def versus(
        self, ours: WorkerContext, theirs: WorkerContext, peer: Workload, sizes: Sequence[int]
    ) -> Iterator[Sequence[object]]:
        for precision in peer.precisions:
            ratios = []
            for size in sizes:
                own = median_seconds(ours, BUILT_IN[peer.name], precision, size)
                other = median_seconds(theirs, peer, precision, size)
                work = WORKLOADS[peer.name].work(size, precision)
                ratios.append(other / own)
                yield (
                    *(precision, size, format_si(own, "s"), format_rate(work / own, peer.unit)),
                    *(format_rate(work / other, peer.unit), f"{other / own:.2f}×"),
                    self.share_of_ceiling(peer.name, precision, size, own),
                )
            if len(sizes) > 1:
                yield precision, "geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}×", ""

    def versus_pytorch(self) -> Iterator[Sequence[object]]:
        """In turns, and each after a rest, because a card's clock follows the load just before."""
        from benchmarks.kernels.pytorch_peer import PyTorchGemm

        def after_rest(gemm: Workload, precision: Precision, size: int) -> float:
            time.sleep(0.2)
            return median_seconds(self.cuda, gemm, precision, size)

        gemms = load(TENSOR_GEMM), PyTorchGemm()
        for precision, size in product(tensor_precisions(self.cuda.backend.device), gemms[0].sizes):
            turns = [[after_rest(gemm, precision, size) for gemm in gemms] for _ in range(3)]
            own, other = WORKLOADS["gemm"].work(size, precision) / np.median(turns, axis=0)
            yield precision, size, format_rate(own, "flop"), format_rate(other, "flop"), f"{own / other:.2f}×"

    def versus_clpeak(self) -> Iterator[Sequence[object]]:
        for precision in HEADLINE_PRECISIONS:
            other = peers.clpeak_rate(precision)
            for context in (self.cuda, self.opencl):
                own = fma_rate(context, precision)
                rates = format_rate(own, "flop"), format_rate(other, "flop")
                yield precision, context.backend.name, *rates, f"{own / other:.3f}×"

    def versus_nvbench(self, timeout: float) -> Iterator[Sequence[object]]:
        cases = [
            *product(["fft"], HEADLINE_PRECISIONS, DOUBLING),
            *product(["gemm"], HEADLINE_PRECISIONS, GEMM_SIZES),
        ]
        ours = []
        for name, precision, size in cases:
            ours.append(median_seconds(self.cuda, BUILT_IN[name], precision, size))
        for (name, precision, size), own, (other, clock) in zip(
            cases, ours, run_nvbench(cases, timeout), strict=True
        ):
            rate = format_rate(WORKLOADS[name].work(size, precision) / own, "flop")
            yield (
                name,
                precision,
                size,
                rate,
                format_si(own, "s"),
                format_si(other, "s"),
                f"{own / other - 1:+.1%}",
                clock,
            )


def run_nvbench(cases: Sequence[tuple[str, Precision, int]], timeout: float) -> Iterator[tuple[float, str]]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "nvbench.json")
        command = [
            sys.executable,
            str(Path(__file__).with_name("nvbench_cases.py")),
            *(":".join(map(str, c)) for c in cases),
        ]
        options = ["--devices", "0", "--timeout", str(timeout), "--json", str(output), "--quiet"]
        subprocess.run([*command, "--", *options], check=True, stdout=subprocess.DEVNULL)
        states = json.loads(output.read_bytes())["benchmarks"][0]["states"]
    for state in states:
        values = {each["tag"]: each["data"][0]["value"] for each in state["summaries"] if each.get("data")}
        seconds = values.get("nv/cold/time/gpu/median", values["nv/cold/time/gpu/mean"])
        yield float(seconds), f"{float(values.get('nv/cold/sm_clock_rate/mean', np.nan)) / 1e6:.0f} MHz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the tables with one of these in their title")
    parser.add_argument(
        "--nvbench-timeout", type=float, default=0.25, help="seconds a case; a burst's by default"
    )
    arguments, comparison = parser.parse_args(), Comparison()
    cuda, opencl, bracketed = comparison.cuda, comparison.opencl, comparison.bracketed
    headings = ("Precision", "N", "Time", *RATES, "Of ceiling")
    tables = {
        "OpenCL GEMM against CLBlast": comparison.versus(bracketed, bracketed, peers.ClBlast(), GEMM_SIZES),
        "OpenCL FFT against VkFFT": comparison.versus(bracketed, bracketed, peers.VkFft(), DOUBLING),
        "OpenCL FFT at other sizes against VkFFT": comparison.versus(
            bracketed, bracketed, peers.VkFft(), OTHER_FFT_SIZES
        ),
        "OpenCL FFT at other sizes against cuFFT": comparison.versus(
            opencl, cuda, BUILT_IN["fft"], OTHER_FFT_SIZES
        ),
        "CUDA π against fused cuRAND": comparison.versus(cuda, cuda, peers.FusedCurand(), [2**32]),
        "OpenCL π against fused cuRAND": comparison.versus(opencl, cuda, peers.FusedCurand(), [2**32]),
        "CUDA π against array-style CuPy": comparison.versus(cuda, cuda, peers.ArrayStylePi(), [2**28]),
        "CUDA heat against array-style CuPy": comparison.versus(cuda, cuda, peers.ArrayStyleHeat(), [8192]),
        "OpenCL heat against array-style CuPy": comparison.versus(
            opencl, cuda, peers.ArrayStyleHeat(), [8192]
        ),
        "CUDA copy against the driver's": comparison.versus(cuda, cuda, peers.DriverCopy(), [8192]),
        "OpenCL copy against the driver's": comparison.versus(opencl, cuda, peers.DriverCopy(), [8192]),
    }
    every_table = [
        *((title, headings, rows) for title, rows in tables.items()),
        ("Tensor-core GEMM against PyTorch", ("Precision", "N", *RATES), comparison.versus_pytorch()),
        ("fma against clpeak", ("Precision", "Backend", *RATES), comparison.versus_clpeak()),
        (
            "cuBLAS and cuFFT against nvbench",
            ("Workload", "Precision", "N", "Rate", "gpuagent", "nvbench", "Difference", "nvbench's clock"),
            comparison.versus_nvbench(arguments.nvbench_timeout),
        ),
    ]
    for title, columns, rows in every_table:
        if any(word in title for word in arguments.only):
            print_table(title, columns, rows)


if __name__ == "__main__":
    main()
