"""What Linux's control groups let this process use, as under Slurm or in a container."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpuagent.system.files import read_fact

_THROTTLED = re.compile(r"^throttled_(?P<unit>usec|time) (?P<ticks>\d+)", re.MULTILINE)
_TICKS_A_SECOND = {"usec": 1e6, "time": 1e9}


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """The process's group and those above it, in version 1 or 2."""
    groups = re.findall(r"^\d+:(.*?):/(.*)", read_fact(root / "proc/self/cgroup"), re.MULTILINE)
    for controllers, group in groups:
        if not controllers or controller in controllers.split(","):
            for level in (Path(group), *Path(group).parents):
                yield root / "sys/fs/cgroup" / controllers / level


class CpuQuota(NamedTuple):
    cores: float
    # How long the quota has held the group back so far, summed over the cores.
    throttled_seconds: float


def cpu_quotas(root: Path = Path("/")) -> Iterator[CpuQuota]:
    for folder in _folders("cpu", root):
        version_1 = f"{read_fact(folder / 'cpu.cfs_quota_us')} {read_fact(folder / 'cpu.cfs_period_us')}"
        if limit := re.fullmatch(r"(\d+) (\d+)", read_fact(folder / "cpu.max") or version_1):
            held = _THROTTLED.search(read_fact(folder / "cpu.stat"))
            seconds = int(held["ticks"]) / _TICKS_A_SECOND[held["unit"]] if held else 0
            yield CpuQuota(int(limit[1]) / int(limit[2]), seconds)


def memory_left(root: Path = Path("/")) -> Iterator[int]:
    """Cached files give way, so only programs' own memory counts as used."""
    for folder in _folders("memory", root):
        limit = read_fact(folder / "memory.max") or read_fact(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            used = re.search(r"^(?:anon|total_rss) (\d+)", read_fact(folder / "memory.stat"), re.MULTILINE)
            yield max(0, int(limit) - int(used[1] if used else 0))
