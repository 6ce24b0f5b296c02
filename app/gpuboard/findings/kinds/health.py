"""A card's own health readings call for a reset or a replacement, however fast and right it still is."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpuagent.health import Symptom
from gpuboard import text
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import Evidence, trace
from gpuboard.findings.finding import Finding, FindingKind, device_fault
from gpuboard.store.verifications import HealthCheck

# A card tells its state in every run, but an event only in the run that met it. One good run proves little.
EVENT_RUNS = 7


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    for one in (*context.present, *context.vanished):
        checks = one.health
        if not (symptoms := _standing(checks)):
            continue
        start = len(checks) - 1
        while _standing(checks[:start]):
            start -= 1
        shown = next(check.run for check in reversed(checks) if check.symptoms)
        advice = symptoms[0].advice.removesuffix(".")
        yield Finding(
            kind=kind,
            key=one.key,
            statement=f"{context.subject([one])} reported {text.listing(each.reading for each in symptoms)}, "
            f"most recently on {text.day(shown.at)}. {advice}",
            since=checks[start].run.at,
            machines=context.machines([one]),
            devices=[one.device],
            faults=(
                device_fault(
                    one,
                    began=checks[start - 1].run.at if start else None,
                    parts=(each.name for each in symptoms),
                ),
            ),
            evidence=partial(_evidence, context, one),
            run=shown.id,
        )


def _standing(checks: Sequence[HealthCheck]) -> list[Symptom]:
    """What the latest run shows, and then the events of those just before it."""
    by_name: dict[str, Symptom] = {}
    for age, check in enumerate(reversed(checks[-EVENT_RUNS:])):
        for symptom in check.symptoms:
            if symptom.is_event or age == 0:
                by_name.setdefault(symptom.name, symptom)
    return list(by_name.values())


def _evidence(context: Context, one: Assessment) -> Evidence:
    counts = {check.run.at: len(check.symptoms) for check in one.health}
    return Evidence("Readings that call for action, in each run", "readings", [trace(context, one, counts)])
