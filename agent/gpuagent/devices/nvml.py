"""NVML's queries. Any may be refused: on an old card, an old driver, a MIG slice or under WSL."""

from typing import Any

import pynvml


def ask(query: str, *arguments: object) -> Any:
    """The answer of the binding's function nvml`query`, or None."""
    try:
        return getattr(pynvml, f"nvml{query}")(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def open_card(uuid: str | None) -> object:
    """A handle, or None."""
    if uuid:
        ask("Init")
    return get("HandleByUUID", uuid)


def get(field: str, card: object, *arguments: object) -> Any:
    """One fact of a card. Without a card there is none."""
    return None if card is None else ask(f"DeviceGet{field}", card, *arguments)
