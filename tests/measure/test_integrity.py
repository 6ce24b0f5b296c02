"""Faults injected into device memory, beneath the real checker."""

import itertools
import random

import numpy as np
import pytest

from gpuagent.definitions import HEADLINE_PRECISIONS, ResultKey
from gpuagent.timing.integrity import phases
from gpuagent.timing.integrity.diagnosis import MatrixPosition, Mismatch, diagnose
from gpuagent.timing.prepared_case import PreparedCase

BAD_ROWS = [2, 3, 14, 15, 18, 19, 30, 31]
BUFFER = phases.MIB
COPIES_A_PASS = phases.FEWEST_BUFFERS - 1


@pytest.fixture
def small_context(kernel_context, monkeypatch):
    monkeypatch.setattr(kernel_context, "device_room", lambda: phases.FEWEST_BUFFERS * BUFFER)
    return kernel_context


def corrupt(backend, array, shape, precision, fault):
    words = backend.download(array, shape, np.uint64 if precision == "fp64" else np.uint32)
    fault(words)
    backend.write(array, words)
    backend.finish()


def copy_phase(context, monkeypatch, precision, fault=None, in_pass=0, duration=60):
    """`fault` strikes what the third copy of a pass has just written; without one, that copy is lost."""
    backend, copies, real_kernel = context.backend, itertools.count(), phases.Comparer.kernel

    def faulty_kernel(self, name):
        kernel = real_kernel(self, name)

        def copy(groups, source, target, *rest):
            strikes = next(copies) == (in_pass - 1) * COPIES_A_PASS + 2
            if fault or not strikes:
                kernel(groups, source, target, *rest)
            if fault and strikes:
                corrupt(
                    backend,
                    target,
                    (BUFFER // 256 // (8 if precision == "fp64" else 4), 256),
                    precision,
                    fault,
                )

        return copy if name == "copy_checked" else kernel

    monkeypatch.setattr(phases.Comparer, "kernel", faulty_kernel)
    key = ResultKey("check-copy", 1, precision, 256, backend.name, "gpuagent")
    return phases.CopyPhase(key, "copy", 0, duration).run(context)


def misplace(words):
    generator, right = random.Random(3), words.copy()
    for row, column in generator.sample(list(itertools.product(BAD_ROWS, range(256))), 50):
        words[row, column] = right[generator.randrange(32, 256), generator.randrange(256)]


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_healthy_copies_pass(small_context, monkeypatch, precision):
    result = copy_phase(small_context, monkeypatch, precision, duration=0.1)
    assert (result.status, result.work, result.check.error) == ("ok", COPIES_A_PASS * BUFFER, 0)


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_misplaced_values_in_certain_rows_are_diagnosed(small_context, monkeypatch, precision):
    result = copy_phase(small_context, monkeypatch, precision, misplace, in_pass=60)
    assert result.status == "wrong"
    assert result.reason.startswith("Pass 61: 50 wrong elements.")
    assert "rows are 2, 3, 14, 15, 18, 19, 30 and 31 modulo 256" in result.reason
    assert "Each holds a value that belongs elsewhere" in result.reason
    assert "columns are" not in result.reason


def test_a_misplaced_values_home_is_exact(small_context, monkeypatch):
    def move(words):
        words[2, 5:7] = words[18, 5:7]

    reason = copy_phase(small_context, monkeypatch, "fp64", move, in_pass=1).reason
    assert "belongs +16 rows and +0 columns away" in reason
    assert "At matrix 4 [2, 5], expected " in reason
    assert "which belongs at matrix 4 [18, 5]" in reason


@pytest.mark.parametrize(
    ("precision", "bit"), [("fp32", 0), ("fp32", 31), ("fp64", 0), ("fp64", 37), ("fp64", 63)]
)
def test_one_flipped_bit_is_found(small_context, monkeypatch, precision, bit):
    def flip(words):
        words[77, 200] ^= words.dtype.type(1 << bit)

    reason = copy_phase(small_context, monkeypatch, precision, flip, in_pass=2).reason
    assert "1 wrong element." in reason
    assert "[77, 200]" in reason
    assert f"bit {bit} flipped" in reason


def test_a_lost_copy_is_found(small_context, monkeypatch):
    result = copy_phase(small_context, monkeypatch, "fp64", in_pass=3)
    assert (result.status, result.check.error) == ("wrong", BUFFER // 8)


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_a_product_that_differs_by_one_bit_is_found(kernel_context, monkeypatch, precision):
    calls, real_call = itertools.count(), PreparedCase.call_once

    def flip(words):
        words[9, 4] ^= words.dtype.type(1)

    def faulty_call(prepared):
        real_call(prepared)
        if next(calls) == 5:
            corrupt(kernel_context.backend, prepared.arrays[-1], (64, 64), precision, flip)

    key = ResultKey("check-gemm", 1, precision, 64, kernel_context.backend.name, "any")
    assert phases.GemmPhase(key, "gemm", 0, 0.02).run(kernel_context).status == "ok"
    monkeypatch.setattr(PreparedCase, "call_once", faulty_call)
    reason = phases.GemmPhase(key, "gemm", 0, 60).run(kernel_context).reason
    assert reason.startswith("Pass 5: 1 wrong element. At matrix 0 [9, 4]")
    assert "bit 0 flipped" in reason


def test_no_pattern_is_seen_in_random_places():
    generator = random.Random(5)
    for count in [2, 3, 5, 10, 50, 1000] * 50:
        places = [MatrixPosition(0, generator.randrange(256), generator.randrange(256)) for _ in range(count)]
        assert "modulo" not in diagnose(1, count, [Mismatch(place, 0, 3) for place in places], np.dtype("f8"))
