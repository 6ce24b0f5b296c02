"""The versions of a user's workload, `name@digest`: grouped by name, with their figures kept apart."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from gpuagent.definitions import PRECISIONS
from gpuboard.lab import Lab
from gpuboard.tasks import Task, in_order, place_in
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import at_largest_shared_size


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


def side_by_side(lab: Lab, tasks: Iterable[Task]) -> list[Task]:
    """In the usual order, but with the versions of a workload together in each precision, oldest first."""
    ordered = []
    for name, group in groupby(in_order(tasks), lambda task: family(task.workload)):
        alike = list(group)
        versions = versions_of(lab, name, (task.workload for task in alike))
        alike.sort(key=lambda task: (place_in(PRECISIONS, task.precision), versions.index(task.workload)))
        ordered += alike
    return ordered


def change(profile: Profile, task: Task, tasks: Sequence[Task]) -> float | None:
    """The card's rate over that of the last version before it that the card ran. `tasks` are in order."""
    if "@" not in task.workload:
        return None
    for before in reversed(tasks[: tasks.index(task)]):
        is_version = (family(before.workload), before.precision) == (family(task.workload), task.precision)
        if is_version and (pair := at_largest_shared_size(profile.by_size(task), profile.by_size(before))):
            return pair.ratio
    return None


def chosen_version(workload: str, versions: list[str]) -> str:
    """A bare name means its newest version."""
    return versions[-1] if versions and workload == family(workload) not in versions else workload
