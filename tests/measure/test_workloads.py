import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuagent.backends import DeviceLimits, KernelError, UnsupportedError
from gpuagent.definitions import HEADLINE_PRECISIONS, HEADLINE_WORKLOADS, WORKLOADS
from gpuagent.workloads import Case
from gpuagent.workloads.fft_plan import plans
from gpuagent.workloads.gemm import GPU_TILES
from gpuagent.workloads.heat import CX, CY, thread_cells
from gpuagent.workloads.host import fill_random
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.cases import burst, check_once, pinned_to

quick = settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
CASES = [(name, precision) for name, workload in BUILT_IN.items() for precision in workload.precisions]


@pytest.mark.parametrize(("name", "precision"), CASES)
def test_a_healthy_device_gives_a_checked_rate(context, name, precision):
    if context.backend.name not in BUILT_IN[name].implementations:
        pytest.skip("the workload does not run on this backend")
    result = burst(context, name, precision, 64)
    assert result.status == "ok", result.reason
    assert result.check.error <= result.check.tolerance
    assert result.rate == WORKLOADS[name].work(64, precision) / np.median(result.seconds)
    assert bool(result.end_to_end_seconds) == (name in HEADLINE_WORKLOADS and result.backend != "cpu")


@pytest.mark.parametrize("name", ["gemm", "heat", "copy"])
@quick
@given(size=st.integers(1, 300), seed=st.integers(0, 2**32), precision=st.sampled_from(HEADLINE_PRECISIONS))
def test_any_size_and_seed_is_right_with_room_to_spare(context, name, size, seed, precision):
    check = check_once(context, BUILT_IN[name], precision, size, seed)
    assert check.error <= check.tolerance / 2


@quick
@given(size=st.integers(1, 300), precision=st.sampled_from(HEADLINE_PRECISIONS))
def test_the_gpus_stencil_is_right_at_any_size_on_any_device(kernel_context, size, precision):
    heat = pinned_to(BUILT_IN["heat"], thread_cells(Case(precision, size, kernel_context.backend.name)))
    check = check_once(kernel_context, heat, precision, size)
    assert check.error <= check.tolerance / 2


@pytest.mark.parametrize(("precision", "size"), [("fp32", 2), ("fp64", 8), ("fp32", 512)])
def test_fft_is_right_with_room_to_spare(context, precision, size):
    for seed in range(5):
        check = check_once(context, BUILT_IN["fft"], precision, size, seed)
        assert check.error <= check.tolerance / 4


def test_an_fft_size_is_done_right_or_refused_with_a_reason(context):
    if context.backend.name == "opencl":
        with pytest.raises(UnsupportedError, match="126 and 128"):
            burst(context, "fft", "fp32", 127)
    else:
        assert [burst(context, "fft", "fp32", size).status for size in (100, 127)] == ["ok", "ok"]


def test_every_candidate_is_right_on_a_gpu(kernel_context):
    """Without a GPU, Oclgrind runs the candidates instead."""
    limits = kernel_context.backend.limits
    if not limits.is_gpu or kernel_context.backend.name != "opencl":
        pytest.skip("needs a GPU's OpenCL")
    for precision, real_bytes in (("fp32", 4), ("fp64", 8)):
        attempts = [
            ("gemm", tile, n)
            for tile in GPU_TILES[precision]
            if tile.fits(limits, real_bytes)
            for n in (999, 1000)
        ]
        attempts += [
            ("fft", plan, 2**k) for k in range(1, 14) for plan in plans(2**k, 2 * real_bytes, limits)
        ]
        for name, tuning, size in attempts:
            check = check_once(kernel_context, pinned_to(BUILT_IN[name], tuning), precision, size)
            assert check.error <= check.tolerance / 2, (tuning, size)


@pytest.mark.parametrize("local_memory", [16384, 32768, 49152])
@pytest.mark.parametrize("registers", [63, None])
def test_small_devices_have_candidates(local_memory, registers):
    limits = DeviceLimits(True, True, 2**30, 2**28, False, 256, local_memory, registers)
    for precision, real_bytes in (("fp32", 4), ("fp64", 8)):
        assert any(tile.fits(limits, real_bytes) for tile in GPU_TILES[precision])


def test_a_kernel_that_does_not_build_gives_the_compilers_error_and_its_line(kernel_context):
    with pytest.raises(KernelError, match=r"[:(]2[:)].*misspelt") as caught:
        kernel_context.backend.kernel("__kernel void k(__global int *x) {\n x[0] = misspelt; }", "k", 1)
    assert "BUILD_PROGRAM_FAILURE" not in str(caught.value)


def test_heat_swaps_its_buffers_each_step(context):
    backend, heat = context.backend, BUILT_IN["heat"]
    case, grid = Case("fp64", 100, backend.name), np.empty((100, 100))
    fill_random(grid, 5)
    heat.prepare(case, grid)
    first, second = backend.upload(grid), backend.empty(grid.shape, grid.dtype)
    call = heat.bind(backend, case, {}, first, second)
    for _ in range(10):
        call.launch(range(1))
        old = grid.copy()
        grid[1:-1, 1:-1] += CX * np.diff(old, 2, axis=1)[1:-1] + CY * np.diff(old, 2, axis=0)[:, 1:-1]
    np.testing.assert_allclose(backend.download(first, grid.shape, grid.dtype), grid, rtol=0, atol=1e-14)


def test_inputs_are_seeded_and_zero_mean():
    first, again, other = (np.empty((1500, 1500), np.float32) for _ in range(3))
    for array, seed in ((first, 1), (again, 1), (other, 2)):
        fill_random(array, seed)
    assert np.array_equal(first, again)
    assert abs(first.mean()) < 0.002
    assert abs((first * other).mean()) < 0.002
    assert first.var() == pytest.approx(1 / 3, rel=0.01)


def test_a_case_never_takes_one_precision_for_another():
    assert Case("fp16", 8, "cpu").real == np.float16
    with pytest.raises(KeyError):
        assert Case("fp128", 8, "cpu").real


def test_the_fft_gives_an_unknown_backend_to_no_library(context):
    with pytest.raises(KeyError, match="metal"):
        BUILT_IN["fft"].bind(context.backend, Case("fp32", 8, "metal"), {}, None, None)
