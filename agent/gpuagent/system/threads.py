"""NumPy's work on large arrays, in blocks on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Threads take turns at the GIL between NumPy calls, at some 15 µs a turn. Each further thread therefore needs
# longer calls, though they overflow a core's own cache.
BLOCK_BYTES_A_THREAD = 2**18
LARGEST_BLOCK = 2**22


class Cores:
    """How many threads this process computes with."""

    count = 1

    @classmethod
    def use(cls, count: int) -> None:
        cls.count = count
        blas().limit(limits=count)


@cache
def blas() -> Any:
    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def map_blocks[T](function: Callable[[slice], T], count: int, step: int) -> list[T]:
    """Apply `function` to consecutive slices of `count` items.

    A thread takes the next slice when it is free, so that a slow core holds up no other.
    """
    waiting = iter(range(0, count, step))
    values: dict[int, T] = {}

    def work() -> None:
        for start in waiting:
            values[start] = function(slice(start, min(start + step, count)))

    helpers = [_pool(Cores.count).submit(work) for _ in range(step, min(count, Cores.count * step), step)]
    work()
    for helper in helpers:
        helper.result()
    return [values[start] for start in sorted(values)]


def map_items[T](function: Callable[[slice], T], count: int, item_bytes: int) -> list[T]:
    """`map_blocks`, with the size of block that suits the number of threads."""
    block = min(BLOCK_BYTES_A_THREAD * Cores.count, LARGEST_BLOCK)
    return map_blocks(function, count, max(1, block // max(1, item_bytes)))
