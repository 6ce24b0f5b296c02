import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.backends import DeviceLimits, UnsupportedError
from gpuagent.workloads import Case
from gpuagent.workloads.fft_plan import FftPlan, nearest_sizes, plans
from gpuagent.workloads.host import fill_random
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.cases import burst

FFT = BUILT_IN["fft"]
# One matrix of the largest takes 137 GB.
LARGEST = 2**17
PRODUCTS = (2**a * 3**b * 5**c * 7**d for a, b, c, d in np.ndindex(18, 11, 8, 7))
SMOOTH = sorted(n for n in PRODUCTS if 2 <= n <= LARGEST)


def gpu(group_size, local_memory, registers):
    return DeviceLimits(
        is_gpu=True,
        fp64=True,
        memory=2**30,
        allocation=2**28,
        shares_host_memory=False,
        group_size=group_size,
        local_memory=local_memory,
        registers=registers,
    )


@pytest.fixture
def opencl(kernel_context):
    if kernel_context.backend.name != "opencl":
        pytest.skip("CUDA uses cuFFT")
    return kernel_context


def error_against_numpy(backend, precision, n, plan, cuts=()):
    """The worst element's error, as a share of what the agent's check allows. `cuts` split the call."""
    case = Case(precision, n, "opencl")
    matrix = np.empty(*FFT.arrays(case)[0])
    fill_random(matrix, n)
    source, target = backend.upload(matrix), backend.upload(np.full_like(matrix, np.nan))
    call = FFT.bind(backend, case, plan._asdict(), source, target)
    for start, stop in pairwise((0, *cuts, call.parts)):
        call.launch(range(start, stop))
    answer = backend.download(target, matrix.shape, matrix.dtype)
    assert np.array_equal(backend.download(source, matrix.shape, matrix.dtype), matrix)
    backend.end_case()
    worst = np.abs(answer - np.fft.fft2(matrix.astype(np.complex128))).max()
    return worst / n / FFT.checker(case, matrix)(answer).tolerance


def test_the_sizes_taken_are_the_products_of_primes_up_to_7():
    for below, above in pairwise(SMOOTH):
        assert nearest_sizes(below) == (below, below)
        if above > below + 1:
            assert nearest_sizes(below + 1) == nearest_sizes(above - 1) == (below, above)


@pytest.mark.parametrize("number_bytes", [8, 16])
def test_the_smallest_device_has_a_plan_for_every_size(number_bytes):
    assert [n for n in SMOOTH if not plans(n, number_bytes, gpu(256, 16384, 63))] == []


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    n=st.sampled_from(SMOOTH),
    number_bytes=st.sampled_from([8, 16]),
    limits=st.builds(
        gpu,
        st.sampled_from([256, 512, 1024]),
        st.sampled_from([16384, 32768, 49152]),
        st.sampled_from([63, None]),
    ),
)
def test_plans_cover_the_matrix_within_the_devices_limits(n, number_bytes, limits):
    candidates = plans(n, number_bytes, limits)
    assert 1 <= len(candidates) <= 6
    for plan in candidates:
        passes = plan.passes(n)
        folded = plan.first if len(passes) == 2 else 1
        assert folded * math.prod(step.stages.length for step in passes) == n * n
        for step in passes:
            assert step.group_size <= limits.group_size
            assert step.local_bytes(step.layout(number_bytes, limits)) <= limits.local_memory
            assert step.groups * step.lanes * step.stages.length >= n * n
            assert all(2 <= radix < 64 for radix in step.stages.radices)


@pytest.mark.parametrize(
    ("precision", "n", "plan"),
    [
        pytest.param("fp32", 7, FftPlan(8, 8, 8), id="one stage"),
        pytest.param("fp64", 189, FftPlan(27, 9, 4, first=3), id="folded, with lanes past the edge"),
        pytest.param("fp32", 300, FftPlan(20, 16, 8, first=2, pieces=2), id="folded rows in pieces"),
        pytest.param("fp64", 210, FftPlan(16, 8, 8, first=7, pieces=3), id="three passes, with idle threads"),
        pytest.param("fp64", 70, FftPlan(8, 8, 2, first=5, pieces=35), id="many pieces"),
    ],
)
def test_each_kind_of_plan_agrees_with_numpy_however_the_call_is_cut(opencl, precision, n, plan):
    assert error_against_numpy(opencl.backend, precision, n, plan, cuts=(1, 7, 16, 21)) < 0.25


def test_a_size_that_people_use_gives_a_checked_rate(opencl):
    result = burst(opencl, "fft", "fp32", 1000)
    assert result.status == "ok"
    assert result.check.error <= result.check.tolerance / 4


@pytest.mark.parametrize(
    ("n", "nearest"), [(11, "10 and 12"), (1001, "1000 and 1008"), (4097, "4096 and 4116")]
)
def test_another_size_is_skipped_with_the_nearest_that_work(opencl, n, nearest):
    with pytest.raises(UnsupportedError, match=nearest):
        burst(opencl, "fft", "fp32", n)


@pytest.mark.parametrize("precision", ["fp32", "fp64"])
@pytest.mark.parametrize("n", [3, 45, 1000, 2401, 3000])
def test_every_candidate_agrees_with_numpy_on_a_gpu(opencl, precision, n):
    backend = opencl.backend
    if not backend.limits.is_gpu:
        pytest.skip("needs a GPU")
    for tuning in FFT.candidates(backend, Case(precision, n, "opencl")):
        assert error_against_numpy(backend, precision, n, FftPlan(**tuning)) < 0.25, tuning
