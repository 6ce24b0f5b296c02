"""Saved exclusions: "DEVICE" or "DEVICE:BACKEND"."""

from collections.abc import Sequence

from gpuagent.definitions import BackendName
from gpuagent.devices import Found
from gpuagent.devices.discovery import discover, matching
from gpuagent.errors import AgentError, Exit
from gpuagent.settings import Settings

_BACKENDS: tuple[BackendName, ...] = ("cuda", "opencl", "cpu")


def excluded_backends(device: Found, devices: Sequence[Found], exclusions: Sequence[str]) -> set[BackendName]:
    backends: set[BackendName] = set()
    for selector, backend in map(_split, exclusions):
        if device in matching(devices, selector):
            backends.update([backend] if backend else _BACKENDS)
    return backends


def revise(settings: Settings, exclude: Sequence[str], include: Sequence[str]) -> list[str]:
    """The new list. It holds ids, because an index or a name may come to mean another card."""
    devices = discover(settings.machine_id, settings.state_dir)
    saved = [*settings.exclude, *(pinned for text in exclude for pinned in _pin(text, devices))]
    for text in include:
        lifted = [text] if text in saved else _pin(text, devices)
        kept = [each for each in saved if each not in lifted and _split(each)[0] not in lifted]
        if kept == saved:
            raise AgentError(
                f"{text!r} is not among the exclusions: {', '.join(saved) or 'none'}", Exit.USAGE
            )
        saved = kept
    return list(dict.fromkeys(saved))


def _pin(text: str, devices: Sequence[Found]) -> list[str]:
    selector, backend = _split(text)
    if chosen := matching(devices, selector):
        return [f"{device.facts.id}:{backend}" if backend else device.facts.id for device in chosen]
    raise AgentError(f"No device matches {selector!r}. `gpuagent devices` lists them.", Exit.USAGE)


def _split(exclusion: str) -> tuple[str, BackendName | None]:
    for backend in _BACKENDS:
        if exclusion.lower().endswith(f":{backend}"):
            return exclusion.rpartition(":")[0], backend
    return exclusion, None
