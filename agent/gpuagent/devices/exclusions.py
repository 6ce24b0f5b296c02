"""Saved exclusions: "DEVICE" or "DEVICE:BACKEND"."""

from collections.abc import Sequence

from gpuagent.definitions import BACKENDS, BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.discovery import discover, matching, require_matching
from gpuagent.errors import AgentError, Exit
from gpuagent.home.settings import AgentSettings


def excluded_backends(
    device: LocalDevice, devices: Sequence[LocalDevice], exclusions: Sequence[str]
) -> set[BackendName]:
    backends: set[BackendName] = set()
    for selector, backend in map(_split, exclusions):
        if device in matching(devices, selector):
            backends.update([backend] if backend else BACKENDS)
    return backends


def revise(settings: AgentSettings, exclude: Sequence[str], include: Sequence[str]) -> list[str]:
    """The new list. It holds ids, because an index or a name may come to mean another card."""
    devices = discover(settings.machine_id, settings.state_dir)
    saved = [*settings.exclude, *(pinned for text in exclude for pinned in _pin(text, devices))]
    for text in include:
        lifted = [text] if text in saved else _pin(text, devices)
        kept = [each for each in saved if each not in lifted and _split(each)[0] not in lifted]
        if kept == saved:
            listed = ", ".join(saved) or "none"
            raise AgentError(f"{text!r} is not among the exclusions: {listed}", Exit.USAGE)
        saved = kept
    return list(dict.fromkeys(saved))


def _pin(text: str, devices: Sequence[LocalDevice]) -> list[str]:
    selector, backend = _split(text)
    suffix = f":{backend}" if backend else ""
    return [device.facts.id + suffix for device in require_matching(devices, selector)]


def _split(exclusion: str) -> tuple[str, BackendName | None]:
    selector, colon, backend = exclusion.rpartition(":")
    if colon and backend.lower() in BACKENDS:
        return selector, backend.lower()
    return exclusion, None
