"""The terminal's table for each device: best rates, fp64:fp32 and the speed-up over the CPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from rich import box
from rich.console import Console
from rich.table import Table

from gpuagent.cli.listings import main_facts
from gpuagent.definitions import DIAGNOSTICS, DOUBLE, PRECISIONS, SINGLE, WORKLOADS
from gpuagent.report import FLAGS, Result, Run, format_rate, format_si
from gpuagent.runner.benchmark_suite import SIZE_HINT
from gpuagent.timing.cores import NO_CORES

STYLES = {"wrong": "bold red", "failed": "red", "skipped": "dim"}


def show_runs(runs: Sequence[Run], console: Console) -> None:
    baseline = [result for run in runs for result in run.results if result.backend == "cpu" and result.rate]
    for run in runs:
        console.print(f"\n{', '.join([run.device.name, *main_facts(run.device)])}", style="bold")
        if run.device.unreachable:
            console.print(f"UNREACHABLE: {run.device.unreachable}", style="bold red")
        rated = [result for result in run.results if result.rate and result.workload not in DIAGNOSTICS]
        if rated:
            console.print(_table(rated, baseline), soft_wrap=False)
        for line, style in _notes(run):
            console.print(line, style=style)


def _table(results: list[Result], baseline: list[Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in ("workload", "backend", "", "best rate", "at N", "end to end", "fp64:fp32", "over CPU"):
        table.add_column(heading, justify="left" if len(table.columns) < 3 else "right", overflow="fold")
    for workload in dict.fromkeys([*WORKLOADS, *(result.workload for result in results)]):
        own = [result for result in results if result.workload == workload]
        on_cpu = [result for result in baseline if result.workload == workload]
        backends = dict.fromkeys(result.backend for result in own)
        for backend, precision in product(backends, PRECISIONS):
            if series := _series(own, backend, precision):
                table.add_row(*_row(series, _series(own, backend, SINGLE), _series(on_cpu, "cpu", precision)))
    return table


def _series(results: list[Result], backend: str, precision: str) -> list[Result]:
    return [result for result in results if (result.backend, result.precision) == (backend, precision)]


def _row(series: list[Result], in_fp32: list[Result], on_cpu: list[Result]) -> tuple[str, ...]:
    best = max(series, key=_rate)
    name, _, digest = best.workload.partition("@")
    penalty = _ratio(in_fp32, series) if best.precision == DOUBLE else None
    speed_up = _ratio(series, on_cpu) if best.backend != "cpu" else None
    return (
        f"{name}\n({digest[:6]})" if digest else name,  # On one line, the table would not fit 80 columns.
        best.backend,
        best.precision,
        format_rate(_rate(best), best.unit or ""),
        _size(best.size),
        format_si(best.end_to_end_seconds, "s") if best.end_to_end_seconds else "",
        _odds(penalty) if penalty else "",
        _times(speed_up) if speed_up else "",
    )


def _rate(result: Result) -> float:
    return result.rate or 0


def _odds(penalty: float) -> str:
    return f"1:{format_si(penalty, '')}" if penalty >= 1 else f"{format_si(1 / penalty, '')}:1"


def _times(speed_up: float) -> str:
    rounded = float(f"{speed_up:.3g}")
    return f"{rounded:,g}×"


def _size(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size >= 2**20 and size.bit_count() == 1 else str(size)


def _ratio(these: list[Result], those: list[Result]) -> float | None:
    """At the largest size that both have."""
    ours, theirs = ({result.size: _rate(result) for result in series} for series in (these, those))
    size = max(ours.keys() & theirs.keys(), default=None)
    return ours[size] / theirs[size] if size else None


def _notes(run: Run) -> Iterator[tuple[str, str]]:
    by_reason: dict[tuple[str, str], list[Result]] = defaultdict(list)
    by_flag: dict[str, list[Result]] = defaultdict(list)
    for result in run.results:
        if result.reason:
            # The many sizes skipped for their time differ only in the prediction.
            is_slow = result.reason.endswith(SIZE_HINT)
            reason = f"too slow for a default run; {SIZE_HINT}" if is_slow else result.reason
            by_reason[result.status, reason].append(result)
        for flag in result.flags:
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
