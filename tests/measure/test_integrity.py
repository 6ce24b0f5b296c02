"""Faults injected into device memory, beneath the real checker."""

import itertools
import random

import numpy as np
import pytest

from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, ResultKey
from gpuagent.timing.integrity import comparer, phases, products, ring
from gpuagent.timing.integrity.diagnosis import MatrixPosition, Mismatch, diagnose

BAD_ROWS = [2, 3, 14, 15, 18, 19, 30, 31]
BUFFER = ring.MIB
COPIES_A_PASS = ring.FEWEST_BUFFERS - 1


@pytest.fixture
def small_context(context, monkeypatch):
    monkeypatch.setattr(context, "device_room", lambda: ring.FEWEST_BUFFERS * BUFFER)
    return context


def comparer_class(context):
    return comparer.Comparer if context.backend.runs_kernels else comparer.HostComparer


def corrupt(backend, array, shape, precision, fault):
    real = np.dtype(PRECISIONS[precision].numpy_type)
    values = backend.download(array, shape, real)
    fault(values.view(f"u{real.itemsize}"))
    backend.write(array, values)
    backend.finish()


def copy_phase(context, monkeypatch, precision, fault=None, in_pass=0, duration=60):
    """`fault` strikes what the third copy of a pass has just written; without one, that copy is lost."""
    backend, copies, real_copy = context.backend, itertools.count(), comparer_class(context).copy_checked

    def faulty_copy(self, source, target, length, *rest):
        strikes = next(copies) == (in_pass - 1) * COPIES_A_PASS + 2
        if fault or not strikes:
            real_copy(self, source, target, length, *rest)
        if fault and strikes:
            corrupt(backend, target, (length,), precision, lambda words: fault(words.reshape(-1, 256)))

    monkeypatch.setattr(comparer_class(context), "copy_checked", faulty_copy)
    key = ResultKey("check-copy", 1, precision, 256, backend.name, "gpuagent")
    return phases.CopyPhase(key, "copy", 0, duration).run(context)


def misplace(words):
    generator, right = random.Random(3), words.copy()
    for row, column in generator.sample(list(itertools.product(BAD_ROWS, range(256))), 50):
        words[row, column] = right[generator.randrange(32, 256), generator.randrange(256)]


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_healthy_copies_pass(small_context, monkeypatch, precision):
    result = copy_phase(small_context, monkeypatch, precision, duration=0.1)
    assert (result.status, result.work, result.check.error) == ("ok", 2 * COPIES_A_PASS * BUFFER, 0)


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
def test_a_product_that_differs_by_one_bit_is_found(context, monkeypatch, precision):
    calls, real_compare = itertools.count(), comparer_class(context).compare

    def flip(words):
        words[9, 4] ^= words.dtype.type(1)

    def faulty_compare(self, actual, *rest):
        if next(calls) == 5:
            corrupt(context.backend, actual, (64, 64), precision, flip)
        real_compare(self, actual, *rest)

    key = ResultKey("check-gemm", 1, precision, 64, context.backend.name, "any")
    assert phases.GemmPhase(key, "gemm", 0, 0.02).run(context).status == "ok"
    monkeypatch.setattr(products, "calls_a_batch", lambda _: 1)
    monkeypatch.setattr(comparer_class(context), "compare", faulty_compare)
    reason = phases.GemmPhase(key, "gemm", 0, 60).run(context).reason
    assert reason.startswith("Pass 5: 1 wrong element. At matrix 0 [9, 4]")
    assert "bit 0 flipped" in reason


def test_a_16_bit_element_is_found_in_its_place_and_then_poisoned(kernel_context):
    backend, right = kernel_context.backend, np.arange(4096, dtype=np.uint16)
    actual = backend.upload(np.where(right == 1001, 77, right).astype(np.uint16))
    halves = comparer.Comparer(backend, right.dtype)
    halves.compare(actual, backend.upload(right), len(right))
    assert halves.mismatches() == (1, [comparer.LoggedMismatch(0, 1001, 77)])
    assert set(backend.download(actual, right.shape, right.dtype).tolist()) == {0xFFFF}


@pytest.mark.parametrize("lost", ["read", "write"])
def test_a_lost_transfer_is_found(kernel_context, monkeypatch, lost):
    backend, transfers = kernel_context.backend, itertools.count()
    real_transfer = getattr(backend, lost)

    def faulty_transfer(target, source):
        is_pattern = BUFFER in (getattr(source, "nbytes", 0), getattr(target, "nbytes", 0))
        if not is_pattern or next(transfers) != COPIES_A_PASS + 3:
            real_transfer(target, source)

    monkeypatch.setattr(ring, "LINK_MEMORY", ring.FEWEST_BUFFERS * BUFFER)
    key = ResultKey("check-copy", 1, "fp32", 256, backend.name, "driver")
    assert phases.LinkPhase(key, "copy", 0, 0.02).run(kernel_context).status == "ok"
    monkeypatch.setattr(backend, lost, faulty_transfer)
    result = phases.LinkPhase(key, "copy", 0, 60).run(kernel_context)
    assert (result.status, result.check.error) == ("wrong", BUFFER // 4)


def test_no_pattern_is_seen_in_random_places():
    generator = random.Random(5)
    for count in [2, 3, 5, 10, 50, 1000] * 50:
        places = [MatrixPosition(0, generator.randrange(256), generator.randrange(256)) for _ in range(count)]
        assert "modulo" not in diagnose(1, count, [Mismatch(place, 0, 3) for place in places], np.dtype("f8"))
