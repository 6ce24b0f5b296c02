"""The runs that ship with the product, put through the same code as the lab's."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from uuid import UUID

from gpuagent import report
from gpuboard import catalog
from gpuboard.lab import DeviceRecord, RunSummary
from gpuboard.store import windows
from gpuboard.store.device_cache import DeviceState
from gpuboard.store.result_rows import StoredResult, judged_results


@dataclass(frozen=True)
class ReferenceRun:
    summary: RunSummary
    run: report.Run
    results: list[StoredResult]


@cache
def reference_runs() -> dict[UUID, ReferenceRun]:
    keys: dict[tuple[str, str], int] = {}
    found = {}
    for run in catalog.reference_runs():
        card = catalog.identify(run.device)
        summary = RunSummary(
            id=run.id,
            origin="reference",
            started_at=run.started_at,
            received_at=None,
            machine_id=run.machine.id,
            machine=run.machine.name,
            device=keys.setdefault((run.device.id, card.slug), -1 - len(keys)),
            card=card.slug,
            driver=run.device.driver,
            statuses=Counter(result.status for result in run.results),
            token=None,
            retracted=False,
            device_id=run.device.id,
            pci_address=run.device.pci_address,
            labels=run.machine.labels,
            software=run.software,
        )
        found[run.id] = ReferenceRun(summary, run, judged_results(run, card))
    return found


@cache
def reference_devices() -> dict[int, DeviceRecord]:
    states: dict[int, DeviceState] = {}
    parts = defaultdict(list)
    for shipped in reference_runs().values():
        key = shipped.summary.device
        states[key] = DeviceState.of(shipped.run).merged(states.get(key))
        parts[key].append(windows.windows_of(shipped.run.started_at, shipped.results, "reference"))
    return {
        key: state.record(key, catalog.identify(state.facts), windows.merged(parts[key]), origin="reference")
        for key, state in states.items()
    }
