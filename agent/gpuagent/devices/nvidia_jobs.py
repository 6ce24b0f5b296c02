"""Which of the processes on an NVIDIA card are someone's job."""

import ctypes
import re
import struct
from contextlib import suppress
from pathlib import PureWindowsPath

import pynvml

from gpuagent.devices import nvml

# These keep a CUDA context for the video encoder all day. Only the name tells one from a small job that is
# between two steps. When they do real work, the card's load shows it.
SCREEN_SHARERS = re.compile(
    r"gnome-remote-desktop.*|sunshine|nx(node|codec)|rustdesk|anydesk|teamviewer.*|parsecd|dcvagent"
    r"|pcoip-server|krdpserver",
    re.IGNORECASE,
)
MPS_SERVER = "nvidia-cuda-mps-server"
# Before Volta the server's clients are not listed, and their memory counts as the server's.
IDLE_MPS_BYTES = 256 * 2**20
# Some drivers of this branch, 536 and 537 on Windows, write longer process records than the binding reads.
_R535 = re.compile(r"53[5-7]\.")
_USUAL_RECORD, _LONG_RECORD = struct.Struct("IQII"), struct.Struct("IQIIQ")
_MOST_PROCESSES = 1024


def count_jobs(handle: object) -> int:
    """Desktop programs are listed as computing too, on Windows all of them, and do not count."""
    drawing = _processes(handle, "Graphics")
    jobs: set[int] = set()
    for pid, memory in _processes(handle, "Compute").items():
        program = _program(pid)
        if program == MPS_SERVER:
            clients = _processes(handle, "MPSCompute")
            jobs.update(clients or ([pid] if memory > IDLE_MPS_BYTES else []))
        elif not SCREEN_SHARERS.fullmatch(program):
            jobs.add(pid)
    return len(jobs - drawing.keys())


def _program(pid: int) -> str:
    """Empty for a process outside this container."""
    # This kind of path takes both kinds of slash.
    return PureWindowsPath(nvml.ask("SystemGetProcessName", pid) or "").stem


def _processes(handle: object, kind: str) -> dict[int, int]:
    """The bytes that each process holds, by its id; 0 where that is not told."""
    # Drivers before 510 lack the third version, and the unversioned call then raises no NVMLError.
    for version in ("_v3", "_v2"):
        query = f"nvmlDeviceGet{kind}RunningProcesses{version}"
        with suppress(pynvml.NVMLError):
            if _R535.match(nvml.ask("SystemGetDriverVersion") or ""):
                return _read_records(handle, query)
            return {each.pid: each.usedGpuMemory or 0 for each in getattr(pynvml, query)(handle)}
    return {}


def _read_records(handle: object, query: str) -> dict[int, int]:
    count = ctypes.c_uint(_MOST_PROCESSES)
    buffer = ctypes.create_string_buffer(_MOST_PROCESSES * _LONG_RECORD.size)
    if status := pynvml._nvmlGetFunctionPointer(query)(handle, ctypes.byref(count), buffer):
        raise pynvml.NVMLError(status)
    are_long = any(buffer.raw[count.value * _USUAL_RECORD.size : count.value * _LONG_RECORD.size])
    record = _LONG_RECORD if are_long else _USUAL_RECORD
    records = record.iter_unpack(buffer.raw[: count.value * record.size])
    return {pid: memory for pid, memory, *_ in records}
