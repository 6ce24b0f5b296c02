"""Which passes of fft.cl make up a 2-D transform, and the shape of each on a given device."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from gpuagent.backends import Limits
from gpuagent.workloads import ceil_div

WORDS = {4: "uint", 8: "uint2", 16: "uint4"}


class Kind(IntEnum):
    ROWS = 0
    SPLIT = 1
    COLUMNS = 2


@dataclass(frozen=True)
class Pass:
    kind: Kind
    length: int
    points: int
    lanes: int
    fold: int = 1

    @property
    def threads(self) -> int:
        return self.length // self.points * self.lanes

    def groups(self, n: int) -> int:
        return n * n // (self.length * self.lanes)

    def defines(self, n: int, number_bytes: int, limits: Limits) -> dict[str, object] | None:
        """None if the pass does not fit the device."""
        layouts = [(word, 1) for word in (16, 8, 4) if word <= number_bytes] + [(4, 0)]
        for word, pad in layouts:
            slots = (self.length + pad * self.length // self.points) * self.lanes
            if slots * word <= limits.local_memory and self.threads <= limits.group_size:
                log_points = self.points.bit_length() - 1
                return {
                    "N": n,
                    "PASS": int(self.kind),
                    "LENGTH": self.length,
                    "POINTS": self.points,
                    "LOG_POINTS": log_points,
                    "STAGES": ceil_div(self.length.bit_length() - 1, log_points),
                    "LANES": self.lanes,
                    "FOLD": self.fold,
                    "WORD": WORDS[word],
                    "PARTS": number_bytes // word,
                    "PAD": pad,
                    "EARLY_TWIDDLES": int(limits.registers is None),
                }
        return None


class Plan(NamedTuple):
    row_points: int
    column_points: int
    # Adjacent columns that one group transforms.
    lanes: int
    # The length of the columns' first step; 1 for none.
    first: int = 1

    def passes(self, n: int) -> list[Pass]:
        def columns(kind: Kind, length: int) -> Pass:
            return Pass(kind, length, min(self.column_points, length), min(self.lanes, n))

        points = min(self.row_points, n)
        lanes = min(n, max(1, 64 * points // n))
        second = columns(Kind.COLUMNS, n // self.first)
        if self.first <= 4:
            return [Pass(Kind.ROWS, n, points, lanes, fold=self.first), second]
        return [columns(Kind.SPLIT, self.first), second, Pass(Kind.ROWS, n, points, lanes)]

    def fits(self, n: int, number_bytes: int, limits: Limits) -> bool:
        return self.first < n and all(step.defines(n, number_bytes, limits) for step in self.passes(n))


def plans(n: int, number_bytes: int, limits: Limits) -> list[Plan]:
    """The candidates that fit the device. The first is the most modest, for cards too slow to race on."""

    def lanes(row_bytes: int) -> int:
        return row_bytes // number_bytes

    # Three passes of short transforms, wide enough for any memory system.
    root = 1 << (n.bit_length() - 1) // 2
    row_points = max(8 if limits.registers else 16, min(32, n // min(256, limits.group_size)))
    modest = Plan(row_points, 8, lanes(256 if n >= 4096 else 128), root)
    # Two passes, with columns as long as a group holds, and what is left of them folded into the rows.
    wide = [Plan(16, points, lanes(64), max(1, n // 1024)) for points in (32 if n >= 1024 else 8, 16)]
    if n < 4096:
        others = [*wide, Plan(16, 16, lanes(32))]
    elif n == 4096:
        others = [Plan(32, 16, lanes(32), 2), *wide]
    else:
        others = [Plan(32, 16, lanes(32), 2), Plan(32, 16, lanes(256), root), Plan(16, 8, lanes(256), root)]
    fitting = [plan for plan in dict.fromkeys([modest, *others]) if plan.fits(n, number_bytes, limits)]
    return fitting if limits.is_gpu else fitting[:1]
