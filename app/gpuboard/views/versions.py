"""The versions of a user's workload, `name@digest`: grouped by name, with their figures kept apart."""

from collections.abc import Iterable
from datetime import datetime

from gpuboard.lab import Lab
from gpuboard.tasks import Task


def family(workload: str) -> str:
    return workload.partition("@")[0]


def versions_of(lab: Lab, workload: str, known: Iterable[str]) -> list[str]:
    """Those of `known` that share this workload's name, oldest first."""
    versions = {name for name in known if family(name) == family(workload)}
    if len(versions) < 2:
        return list(versions)
    first_seen: dict[str, datetime] = {}
    for record in lab.cards.values():
        for series in record.figures:
            if (name := Task.of(series).workload) in versions:
                dates = (d.figures[series].first_at for d in record.devices if series in d.figures)
                if earliest := min(filter(None, (*dates, first_seen.get(name))), default=None):
                    first_seen[name] = earliest
    return sorted(versions, key=lambda name: (name in first_seen, first_seen.get(name), name))


def chosen_version(workload: str, versions: list[str]) -> str:
    """A bare name means its newest version."""
    return versions[-1] if versions and workload == family(workload) not in versions else workload
