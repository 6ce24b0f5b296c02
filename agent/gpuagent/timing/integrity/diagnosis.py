"""Turns a list of wrong elements into a description of the fault."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuagent.system.terminal import counted

SHOWN = 4
PERIODS = (256, 128, 64, 32, 16, 8, 4, 2)
MOST_RESIDUES = 16
# A pattern is named when random indices would show one as narrow less often than this.
CHANCE = 1e-4


class MatrixPosition(NamedTuple):
    matrix: int
    row: int
    column: int


@dataclass(frozen=True)
class Mismatch:
    place: MatrixPosition
    expected: int
    actual: int
    # Where the actual value is the right one, if anywhere.
    home: MatrixPosition | None = None

    @property
    def flipped_bit(self) -> int | None:
        difference = self.expected ^ self.actual
        return difference.bit_length() - 1 if difference.bit_count() == 1 else None


def diagnose(pass_number: int, count: int, mismatches: Sequence[Mismatch], real: np.dtype[Any]) -> str:
    """`mismatches` may be a sample of the `count` wrong elements."""
    ordered = sorted(mismatches, key=lambda mismatch: mismatch.place)
    sample = f" (of which {len(ordered)} were kept)" if len(ordered) < count else ""
    sentences = [f"Pass {pass_number}: {counted(count, 'wrong element')}{sample}", *_patterns(ordered)]
    sentences += [_describe(mismatch, real) for mismatch in ordered[:SHOWN]]
    return ". ".join(sentences) + "."


def _patterns(mismatches: Sequence[Mismatch]) -> Iterator[str]:
    if len(mismatches) < 2:
        return
    for axis in ("row", "column"):
        if regularity := _regularity([getattr(mismatch.place, axis) for mismatch in mismatches]):
            yield f"Their {axis}s are {regularity}"
    bits = Counter(mismatch.flipped_bit for mismatch in mismatches)
    if None not in bits:
        yield f"Each has bit {next(iter(bits))} flipped" if len(bits) == 1 else "Each has one bit flipped"
        return
    moves = [np.subtract(each.home, each.place).tolist() for each in mismatches if each.home]
    if moves:
        share = "Each holds" if len(moves) == len(mismatches) else f"{len(moves)} of them hold"
        matrices, rows, columns = moves[0]
        same_way = not matrices and len(moves) > 1 and all(move == moves[0] for move in moves)
        where = f"{rows:+} rows and {columns:+} columns away" if same_way else "elsewhere"
        yield f"{share} a value that belongs {where}"


def _regularity(indices: Sequence[int]) -> str | None:
    """The period under which the indices are least likely to be as few as they are by chance."""
    odds = []
    for period in PERIODS:
        residues = sorted({index % period for index in indices})
        if len(residues) <= MOST_RESIDUES:
            # Every index past the first of each residue had to land on one of those few.
            odds.append(((len(indices) - len(residues)) * math.log(len(residues) / period), period, residues))
    log_chance, period, residues = min(odds)
    if log_chance > math.log(CHANCE) - len(residues):
        return None
    *others, last = map(str, residues)
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"{listed} modulo {period}"


def _describe(mismatch: Mismatch, real: np.dtype[Any]) -> str:
    def value(bits: int) -> str:
        return f"{np.array(bits, f'u{real.itemsize}').view(real)[()]:.6g} (0x{bits:0{2 * real.itemsize}x})"

    def name(place: MatrixPosition) -> str:
        return f"matrix {place.matrix} [{place.row}, {place.column}]"

    cause = ""
    if mismatch.flipped_bit is not None:
        cause = f": bit {mismatch.flipped_bit} flipped"
    elif mismatch.home:
        cause = f", which belongs at {name(mismatch.home)}"
    elif mismatch.actual == 256**real.itemsize - 1:
        cause = ": never written"
    return (
        f"At {name(mismatch.place)}, expected {value(mismatch.expected)}, got {value(mismatch.actual)}{cause}"
    )
