"""Under WSL, version 0.1.0 made a new machine folder at each start. This brings their contents together."""

import contextlib
import socket
from pathlib import Path

from gpuagent.home.identity import fleeting_ids
from gpuagent.report import read_run
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.wsl import is_wsl, names_wsl

_BOXES = ("outbox", "set-aside")


def lasting_folder(folder: Path, root: Path = Path("/")) -> Path:
    """The folder in use at the upgrade stays in use, with its id and settings. `folder` points to it."""
    pointer = folder / "known-as"
    earlier = [each for each in fleeting_ids(root) if folder.with_name(each).is_dir()]
    if earlier and not any(folder.iterdir()):
        write_durably(pointer, earlier[0])
    return folder.with_name(read_fact(pointer) or folder.name)


def gather_stranded_runs(state_dir: Path, name: str, root: Path = Path("/")) -> None:
    """Move the unsent runs of this machine's earlier starts into its folder, unchanged."""
    if not is_wsl(root):
        return
    for folder in state_dir.parent.iterdir():
        files = [file for box in _BOXES for file in folder.glob(f"{box}/[!.]*")]
        if folder != state_dir and any(_shows_own_folder(file, name) for file in files):
            for file in files:
                # What cannot be moved now is tried again by the next command.
                with contextlib.suppress(OSError):
                    (state_dir / file.parent.name).mkdir(exist_ok=True)
                    file.replace(state_dir / file.parent.name / file.name)


def _shows_own_folder(file: Path, name: str) -> bool:
    """A home may be shared, and an outbox may hold runs carried from another machine."""
    try:
        machine = read_run(file.read_bytes()).machine
    except (OSError, ValueError):
        return False
    was_made_there = machine.id == file.parent.parent.name
    return was_made_there and names_wsl(machine.os or "") and machine.name in (name, socket.gethostname())
