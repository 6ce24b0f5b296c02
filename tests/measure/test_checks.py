"""Faults planted beneath the real checks."""

from dataclasses import replace

import numpy as np
import pytest

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.timing import jobs
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.workloads import Case
from gpuagent.workloads.host import fill_random
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.cases import burst

SIZE = 64


def one_wrong_element(answer):
    middle = answer.reshape(-1)[answer.size // 2 + answer.shape[-1] // 2 :][:1]
    middle += 1 if answer.dtype.kind == "u" else 0.01 * np.abs(answer).mean()


def unwritten_tile(answer):
    np.atleast_2d(answer)[-8:, -8:].view(np.uint8)[...] = 0xFF


def to_tf32(array):
    """Keep ten bits of the mantissa, rounding to nearest."""
    bits = array.view(np.uint32)
    bits += 0x1000
    bits &= 0xFFFFE000


def sabotage(monkeypatch, name, *, before=None, after=None, never_runs=False):
    class Faulty(type(BUILT_IN[name])):
        def bind(self, backend, case, tuning, *arrays):
            def alter(index, fault):
                host = backend.download(arrays[index], *self.arrays(case)[index])
                fault(host)
                backend.write(arrays[index], host)
                backend.finish()

            def collect():
                if not never_runs:
                    call.collect()
                if after:
                    alter(-1, after)

            for index in range(len(arrays) - 1) if before else ():
                alter(index, before)
            call, idle = super().bind(backend, case, tuning, *arrays), backend.empty((4,), np.uint8)
            launch = (lambda _: backend.write(idle, np.zeros(4, np.uint8))) if never_runs else call.launch
            return replace(call, launch=launch, collect=collect)

    faulty = Faulty()
    monkeypatch.setattr(jobs, "load", lambda _: faulty)


def assert_wrong(result):
    assert (result.status, result.rate, result.seconds) == ("wrong", None, None)
    assert result.check.method in result.reason


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
@pytest.mark.parametrize("name", ["gemm", "fft", "pi", "heat", "copy"])
@pytest.mark.parametrize(
    "fault",
    [{"after": one_wrong_element}, {"after": unwritten_tile}, {"never_runs": True}],
    ids=["one element", "unwritten tile", "never ran"],
)
def test_a_planted_fault_gives_wrong(context, monkeypatch, name, precision, fault):
    sabotage(monkeypatch, name, **fault)
    assert_wrong(burst(context, name, precision, SIZE))


@pytest.mark.parametrize("name", ["gemm", "fft"])
def test_tf32_inputs_give_wrong(context, monkeypatch, name):
    sabotage(monkeypatch, name, before=to_tf32)
    assert_wrong(burst(context, name, "fp32", SIZE))


def test_a_download_that_stops_after_the_warm_up_gives_wrong(kernel_context):
    prepared = PreparedCase(
        kernel_context, BUILT_IN["download"], Case("fp32", SIZE, kernel_context.backend.name), 0
    )
    prepared.warm_up()
    assert prepared.check().error == SIZE * SIZE


def test_single_precision_does_not_pass_for_double(context, monkeypatch):
    sabotage(monkeypatch, "gemm", before=lambda array: np.copyto(array, array.astype(np.float32)))
    assert_wrong(burst(context, "gemm", "fp64", SIZE))


def test_a_large_product_still_shows_tf32_and_one_element():
    a, b = np.empty((2, 2048, 2048), np.float32)
    fill_random(a, 1), fill_random(b, 2)
    check, product = BUILT_IN["gemm"].checker(Case("fp32", 2048, "cpu"), a, b), a @ b
    assert check(product).error < check(product).tolerance / 4
    one_wrong_element(product)
    assert check(product).error > check(product).tolerance
    to_tf32(a), to_tf32(b)
    assert check(a @ b).error > 10 * check(product).tolerance


def test_a_stencil_with_one_wrong_neighbour_gives_wrong():
    heat, case, grid = BUILT_IN["heat"], Case("fp32", 50, "cpu"), np.empty((50, 50), np.float32)
    fill_random(grid, 1)
    heat.prepare(case, grid)
    errors = []
    for east in (grid[1:-1, 2:], grid[2:, 2:]):
        new = grid.copy()
        new[1:-1, 1:-1] += 0.001 * (
            grid[1:-1, :-2] + east + grid[:-2, 1:-1] + grid[2:, 1:-1] - 4 * grid[1:-1, 1:-1]
        )
        errors.append(heat.checker(case, grid)(new))
    assert errors[0].error <= errors[0].tolerance < errors[1].error
