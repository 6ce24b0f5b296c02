"""The processor's model, and how many of its cores this process may use."""

import math
import os
import platform
import re
import sys
from pathlib import Path

import psutil

from gpuagent.devices.api_device import tidy
from gpuagent.devices.cgroups import cpu_quotas
from gpuagent.system.files import read_fact


def cpu_model() -> str:
    if match := re.search(r"^model name\s*:(.+)", read_fact(Path("/proc/cpuinfo")), re.MULTILINE):
        return tidy(match[1])
    # This takes a second, which the common case above saves.
    import cpuinfo

    return tidy(cpuinfo.get_cpu_info().get("brand_raw", "")) or f"Unknown {platform.machine()} CPU"


def usable_cores(root: Path = Path("/")) -> int:
    """Logical cores, within this process's affinity and its control groups' quotas."""
    if sys.platform == "darwin":
        return os.cpu_count() or 1
    quotas = [math.ceil(quota.cores) for quota in cpu_quotas(root)]
    return min([len(psutil.Process().cpu_affinity()), *quotas])
