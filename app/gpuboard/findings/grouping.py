"""Sorts things into groups, as detectors do with the devices that share a fault."""

from collections import defaultdict
from collections.abc import Callable, Iterable


def grouped[T, K](items: Iterable[T], by: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups and their members keep the order of `items`. A missing key gives an empty group."""
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return groups
