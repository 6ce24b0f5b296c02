"""The terminal's table for each device: best rates, fp64:fp32 and the speed-up over the CPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from gpuagent.cli.listings import main_facts
from gpuagent.definitions import BACKENDS, DIAGNOSTICS, DOUBLE, PRECISIONS, SINGLE, WORKLOADS
from gpuagent.report import FLAGS, Result, Run
from gpuagent.runner.benchmark_suite import SIZE_HINT
from gpuagent.timing.cores import NO_CORES
from gpuagent.units import format_rate, format_si

STYLES = {"wrong": "bold red", "failed": "red", "skipped": "dim"}


class Row(NamedTuple):
    best: Result
    fp64_penalty: float | None
    speed_up: float | None
    # The CPU's result that `speed_up` is measured against.
    rival: Result | None


def show_runs(runs: Sequence[Run], console: Console) -> None:
    on_cpu = [result for run in runs if run.device.kind == "cpu" for result in run.results if result.rate]
    for run in runs:
        console.print(f"\n{', '.join([run.device.title, *main_facts(run.device)])}", style="bold")
        if run.device.unreachable:
            console.print(f"UNREACHABLE: {run.device.unreachable}", style="bold red")
        rated = [result for result in run.results if result.rate and result.workload not in DIAGNOSTICS]
        if rows := list(_rows(rated, on_cpu if run.device.kind == "gpu" else [])):
            console.print(_table(rows), soft_wrap=False)
        if rivals := [row.rival for row in rows if row.rival]:
            console.print(f"over CPU: against its fastest code, which is {_name_rivals(rivals)}", style="dim")
        for line, style in _notes(run):
            console.print(line, style=style)


def _rows(results: list[Result], on_cpu: list[Result]) -> Iterator[Row]:
    for workload in dict.fromkeys([*WORKLOADS, *(result.workload for result in results)]):
        backends = dict.fromkeys(result.backend for result in results if result.workload == workload)
        for backend, precision in product(backends, PRECISIONS):
            own = [result for result in results if result.backend == backend]
            if series := _series(own, workload, precision):
                in_fp32 = _series(own, workload, SINGLE) if precision == DOUBLE else []
                penalty, _ = _compare(in_fp32, series)
                yield Row(
                    max(series, key=_rate), penalty, *_compare(series, _series(on_cpu, workload, precision))
                )


def _series(results: list[Result], workload: str, precision: str) -> list[Result]:
    return [result for result in results if (result.workload, result.precision) == (workload, precision)]


def _compare(these: list[Result], those: list[Result]) -> tuple[float, Result] | tuple[None, None]:
    """The ratio of rates to the fastest of `those`, at the largest size that both have; and that fastest."""
    rates = {result.size: _rate(result) for result in these}
    shared = [result for result in those if result.size in rates]
    other = max(shared, key=lambda result: (result.size, _rate(result)), default=None)
    return (rates[other.size] / _rate(other), other) if other else (None, None)


def _name_rivals(rivals: list[Result]) -> str:
    """Such as "NumPy for gemm, pi fp64; OpenCL for pi fp32"."""
    uses: dict[str, dict[str, None]] = defaultdict(dict)
    for rival in rivals:
        is_split = any(each.workload == rival.workload and each.backend != rival.backend for each in rivals)
        backend = BACKENDS[rival.backend]
        title = backend.title if backend.runs_kernels else rival.implementation
        workload = rival.workload.partition("@")[0]
        uses[title][f"{workload} {rival.precision}" if is_split else workload] = None
    return "; ".join(f"{title} for {', '.join(cases)}" for title, cases in uses.items())


def _table(rows: list[Row]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    headings = ["workload", "backend", "", "best rate", "at N", "end to end", "fp64:fp32", "over CPU"]
    if not any(row.speed_up for row in rows):
        headings.pop()
    for heading in headings:
        table.add_column(heading, justify="left" if len(table.columns) < 3 else "right", overflow="fold")
    for row in rows:
        best = row.best
        name, _, digest = best.workload.partition("@")
        cells = (
            f"{name}\n({digest[:6]})" if digest else name,  # On one line, the table would not fit 80 columns.
            best.backend,
            best.precision,
            format_rate(_rate(best), best.unit or ""),
            _size(best.size),
            format_si(best.end_to_end_seconds, "s") if best.end_to_end_seconds else "",
            _odds(row.fp64_penalty) if row.fp64_penalty else "",
            _times(row.speed_up) if row.speed_up else "",
        )
        table.add_row(*cells[: len(headings)])
    return table


def _rate(result: Result) -> float:
    return result.rate or 0


def _odds(penalty: float) -> str:
    return f"1:{format_si(penalty, '')}" if penalty >= 1 else f"{format_si(1 / penalty, '')}:1"


def _times(speed_up: float) -> str:
    rounded = float(f"{speed_up:.3g}")
    return f"{rounded:,g}×"


def _size(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size > 2**14 and size.bit_count() == 1 else str(size)


def _notes(run: Run) -> Iterator[tuple[str, str]]:
    by_reason: dict[tuple[str, str], list[Result]] = defaultdict(list)
    by_flag: dict[str, list[Result]] = defaultdict(list)
    for result in run.results:
        if result.reason:
            # The many sizes skipped for their time differ only in the prediction.
            is_slow = result.reason.endswith(SIZE_HINT)
            reason = f"too slow for a default run; {SIZE_HINT}" if is_slow else result.reason
            by_reason[result.status, reason].append(result)
        for flag in result.flags if result.rate else ():  # A flag qualifies a rate.
            by_flag[flag].append(result)
        yield from ((line, "") for line in _details(result))
    for (status, reason), results in by_reason.items():
        label = status if status == "skipped" else status.upper()
        yield f"{label}, {_name(results)}: {reason}", "yellow" if reason == NO_CORES else STYLES[status]
    for flag, results in by_flag.items():
        yield f"{flag}, {_name(results)}: {FLAGS[flag]}", "dim" if flag == "power_capped" else "yellow"


def _details(result: Result) -> Iterator[str]:
    if result.workload in DIAGNOSTICS and result.check and result.rate:
        yield f"ok, {_name([result])}: {result.check.method}"
    if result.sustained and result.work:
        held, unit = result.sustained, result.unit or ""
        power = f", at {held.joules / held.seconds:.0f} W" if held.joules else ""
        yield (
            f"sustained, {_name([result])}: {format_rate(result.work / held.seconds, unit)} after "
            f"{held.duration:.0f} s{power}; the burst gave {format_rate(_rate(result), unit)}"
        )


def _name(results: list[Result]) -> str:
    backends = " and ".join(dict.fromkeys(result.backend for result in results))
    if len(results) > 2:
        return f"{len(results)} cases on {backends}"
    return " and ".join(
        f"{each.workload} {each.precision} N={_size(each.size)} on {each.backend}" for each in results
    )
