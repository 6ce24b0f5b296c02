"""Windows' Subsystem for Linux, whose network adapter gets a new address at each start."""

from pathlib import Path

from gpuagent.system.files import read_fact

# Hyper-V's. An ordinary virtual machine keeps such an address.
FLEETING_ADDRESSES = "00:15:5d:"


def is_wsl(root: Path = Path("/")) -> bool:
    # A kernel that the user built may have any name.
    has_wsl_files = any((root / name).exists() for name in ("dev/dxg", "run/WSL"))
    return has_wsl_files or names_wsl(read_fact(root / "proc/sys/kernel/osrelease"))


def names_wsl(kernel: str) -> bool:
    return "-microsoft" in kernel.lower()
