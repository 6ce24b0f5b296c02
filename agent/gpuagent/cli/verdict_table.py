"""The terminal's account of a verification: a row a slot, each fault with its advice, and the verdict."""

from collections import defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuagent.baselines import ARITHMETIC, MEMORY, TRANSFERS
from gpuagent.report import Device, Fault, Load, Run, Verification
from gpuagent.system.terminal import counted
from gpuagent.units import format_rate

STYLES = {"pass": "bold green", "fail": "bold red", "untested": "bold yellow"}
COLUMNS = (ARITHMETIC, MEMORY, TRANSFERS)


def show_verdicts(runs: Sequence[Run], console: Console) -> None:
    slots = [(run.device, run.verification) for run in runs if run.verification]
    if not slots:
        return
    groups: dict[str, list[tuple[Device, Verification]]] = defaultdict(list)
    for device, verification in slots:
        groups[device.name].append((device, verification))
    for name, group in groups.items():
        console.print(f"\n{name}", style="bold")
        console.print(_table(group), soft_wrap=False)
        for line in _notes(group):
            console.print(line)
    _, node = slots[0]
    for device, verification in slots:
        _show_faults(device.title, verification.faults, console)
    _show_faults("This node", node.node_faults, console)
    if node.partial:
        console.print("\nOther cards were left idle, so this does not verify the whole node.", style="yellow")
    passed = sum(verification.verdict == "pass" for _, verification in slots)
    summary = f"{passed} of {counted(len(slots), 'device')} passed"
    missing = ", and fewer GPUs work than expected" if node.node_faults else ""
    console.print(f"\n{node.node_verdict.upper()}: {summary}{missing}.", style=STYLES[node.node_verdict])


def _slot(device: Device) -> str:
    return device.pci_address or device.id[:12]


def _table(slots: Sequence[tuple[Device, Verification]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in ("slot", "verdict", *COLUMNS, "°C", "W"):
        table.add_column(heading, justify="left" if len(table.columns) < 2 else "right", overflow="fold")
    for device, verification in slots:
        loads = {load.name: load for load in verification.loads}
        table.add_row(
            _slot(device),
            Text(verification.verdict, STYLES[verification.verdict]),
            *(_rate(loads.get(name)) for name in COLUMNS),
            *(
                f"{reading:.0f}" if reading else ""
                for reading in (verification.hottest_c, verification.load_watts)
            ),
        )
    return table


def _rate(load: Load | None) -> str:
    if not load or not load.rate:
        return ""
    gap = f" {round(100 * (load.rate / load.baseline_rate - 1)):+}%" if load.baseline_rate else ""
    return format_rate(load.rate, load.unit) + gap


def _notes(slots: Sequence[tuple[Device, Verification]]) -> list[str]:
    """What holds for the whole table is said once, and the rest names its slots."""
    places: dict[str, list[str]] = defaultdict(list)
    for device, verification in slots:
        notes = [f"Arithmetic: {load.setup}" for load in verification.loads if load.name == ARITHMETIC]
        for note in (*notes, _baseline_note(verification)):
            places[note].append(_slot(device))
    return [
        f"{note}." if len(own) == len(slots) else f"{note} ({', '.join(own)})."
        for note, own in sorted(places.items())
    ]


def _baseline_note(verification: Verification) -> str:
    if verification.baseline:
        return f"Baseline: {verification.baseline}"
    if verification.verdict == "pass" and not all(load.rate for load in verification.loads):
        return "Speed was not judged: other work, or running on battery, disturbed the rates"
    return "Speed was not judged: there is no baseline"


def _show_faults(subject: str, faults: Sequence[Fault], console: Console) -> None:
    if faults:
        console.print(f"\n{subject}:", style="bold")
    for fault in faults:
        console.print(f"  {fault.reason}", style="red")
        console.print(f"    {fault.advice}")
