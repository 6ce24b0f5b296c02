"""GEMM on tensor cores: its inputs, check and planning anywhere, and cuBLASLt where there is a card."""

import numpy as np
import pytest

from gpuagent.backends import UnsupportedError
from gpuagent.definitions import PRECISIONS, TENSOR_PRECISIONS
from gpuagent.report import Device
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.workload_info import describe_workload, find_workloads
from gpuagent.timing.jobs import BurstJob, with_rate
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.workloads import Case, tensor_cores
from gpuagent.workloads.host import fill_random
from gpuagent.workloads.registry import TENSOR_GEMM, load
from gpuagent.workloads.tensor_cores import tensor_precisions
from gpuagent.workloads.tensor_gemm import OUTPUT_TYPES
from gpuagent.workloads.tensor_values import number_type
from tests.measure.cases import burst
from tests.measure.simulated import GTX_960M, Clock, SimulatedCard

GEMM = load(TENSOR_GEMM)
SLICE = slice(32, 48)
TILE = np.s_[16:32, 48:64]


def card(name, capability):
    return Device(id="a", kind="gpu", name=name, compute_capability=capability)


H100 = card("NVIDIA H100 80GB HBM3", "9.0")


def inputs(precision, size, rows=None):
    case = Case(precision, size, "cuda")
    dtype = GEMM.arrays(case)[0].dtype
    a, b = np.empty((rows or size, size), dtype), np.empty((size, size), dtype)
    fill_random(a, 1), fill_random(b, 2)
    GEMM.prepare(case, a, b)
    return case, *(matrix.view(number_type(PRECISIONS[precision].numpy_type)) for matrix in (a, b))


def checker(case, a, b):
    """For matrices of their own types, where the workload holds bits."""
    stored = [array.dtype for array in GEMM.arrays(case)]
    check = GEMM.checker(case, a.view(stored[0]), b.view(stored[1]))
    return lambda answer: check(answer.view(stored[2]))


def product(case, a, b):
    wide = np.float64 if case.precision == "int8" else np.float32
    return (a.astype(wide) @ b.astype(wide).T).astype(OUTPUT_TYPES[case.precision])


def faults(case, a, b, right):
    """The answers that a faulty card might give."""
    for name, values in {"zeroed tile": 0, "misplaced tile": right[:16, :16]}.items():
        spoiled = right.copy()
        spoiled[TILE] = values
        yield name, spoiled
    unwritten = right.copy()
    unwritten[TILE].view(np.uint8)[...] = 0xFF
    yield "unwritten tile", unwritten
    skipped = right.astype(np.float64) - a[:, SLICE].astype(np.float64) @ b[:, SLICE].astype(np.float64).T
    yield "skipped slice", skipped.astype(right.dtype)


# A fault weighs least at the largest size. The check goes row by row, so there a few rows show it.
@pytest.mark.parametrize(
    ("precision", "size"), [*((name, 256) for name in TENSOR_PRECISIONS), ("bf16", max(GEMM.sizes))]
)
def test_one_spoiled_tile_or_one_skipped_slice_fails(precision, size):
    case, a, b = inputs(precision, size, rows=64)
    check, right = checker(case, a, b), product(case, a, b)
    assert not check(right).failed
    for name, answer in faults(case, a, b, right):
        assert check(answer).error > 2 * check(answer).tolerance, name


@pytest.mark.parametrize("precision", TENSOR_PRECISIONS)
@pytest.mark.parametrize("size", [1, 16, 100, 1024])
def test_a_right_product_passes(precision, size):
    case, a, b = inputs(precision, size)
    assert not checker(case, a, b)(product(case, a, b)).failed


def test_int8_is_checked_to_the_last_bit():
    case, a, b = inputs("int8", 512)
    answer = product(case, a, b)
    answer[300, 7] ^= 1
    assert checker(case, a, b)(answer).error == 1


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_sums_kept_in_sixteen_bits_fail(precision):
    case, a, b = inputs(precision, 1024, rows=32)
    answer = np.zeros(a.shape, a.dtype)
    for start in range(0, case.size, 16):
        answer += product(case, a[:, start : start + 16], b[:, start : start + 16])
    assert checker(case, a, b)(answer).failed


@pytest.mark.parametrize("precision", TENSOR_PRECISIONS)
def test_inputs_are_random_over_their_range_and_exact_in_their_precision(precision):
    _, a, _ = inputs(precision, 256)
    values = a.astype(np.float64) / (128 if precision == "int8" else 1)
    assert a.itemsize == PRECISIONS[precision].bytes
    assert (values.mean(), values.var()) == pytest.approx((0, 1 / 3), abs=0.02)
    assert len(np.unique(values)) > 64
    if precision == "tf32":
        assert np.bitwise_or.reduce(a.view(np.uint32), axis=None) & 0x3FFF == 0x2000


@pytest.mark.parametrize(
    ("name", "capability", "expected"),
    [
        ("AMD Radeon RX 7900 XTX", None, ""),
        ("GeForce GTX 960M", "5.0", ""),
        ("Tesla V100-SXM2-16GB", "7.0", "fp16"),
        ("NVIDIA GeForce GTX 1660 Ti", "7.5", ""),
        ("NVIDIA GeForce MX450", "7.5", ""),
        ("NVIDIA T1000 8GB", "7.5", ""),
        ("Tesla T4", "7.5", "fp16 int8"),
        ("NVIDIA GeForce RTX 2080 Ti", "7.5", "fp16 int8"),
        ("NVIDIA A100-SXM4-80GB", "8.0", "tf32 fp16 bf16 int8"),
        ("NVIDIA GeForce RTX 4090", "8.9", "tf32 fp16 bf16 fp8 int8"),
        ("NVIDIA GeForce RTX 5090", "12.0", "tf32 fp16 bf16 fp8 int8"),
    ],
)
def test_a_default_run_has_the_precisions_that_the_card_has_hardware_for(name, capability, expected):
    results = planned(card(name, capability))
    assert {result.status for result in results} == {"ok"}
    assert tensor_cases(results) == [(precision, n) for precision in expected.split() for n in (4096, 8192)]


def planned(device, backend="cuda", rate=1e14, **options):
    def execute(job):
        work = 2 * job.key.size**3
        return with_rate(job.key, work=work, unit="flop", seconds=[work / rate])

    suite = BenchmarkSuite(find_workloads(["gemm"], options.get("size")), **options)
    return list(suite.results(device, backend, execute))


def tensor_cases(results):
    return [(result.precision, result.size) for result in results if result.precision in TENSOR_PRECISIONS]


def test_quick_adds_bf16_alone_unless_another_is_named():
    assert tensor_cases(planned(H100, quick=True)) == [("bf16", 4096)]
    assert tensor_cases(planned(H100, quick=True, precisions=["fp8"])) == [("fp8", 4096)]
    assert tensor_cases(planned(card("Tesla T4", "7.5"), quick=True)) == []
    assert tensor_cases(planned(H100, "opencl")) == []


@pytest.mark.parametrize(
    ("device", "words"),
    [
        (card("NVIDIA GeForce GTX 1660", "7.5"), "chip has none"),
        (card("GeForce GTX 580", "2.0"), "7.0 or later; this card's is 2.0"),
        (card("AMD Radeon RX 7900 XTX", None), "NVIDIA's tensor cores"),
    ],
)
def test_a_precision_asked_for_by_name_says_why_the_card_lacks_it(device, words):
    for backend in ("cuda", "opencl"):
        [result] = planned(device, backend, precisions=["fp16"])
        assert result.status == "skipped"
        assert words in result.reason


def test_the_command_says_why_nothing_runs_in_a_precision(agent):
    done = agent("run", "--precision", "bf16", "--device", "cpu")
    assert done.returncode == 5
    assert "tensor cores" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("cuda", "size", "is_installed", "words"),
    [
        ("13.0", 4096, False, "nvmath-python and ml-dtypes: run `gpuagent doctor --install-cupy`"),
        ("11.8", 4096, True, "R525"),
        ("13.0", 1000, True, "such as 1008"),
    ],
)
def test_a_case_that_cannot_run_says_what_would(monkeypatch, cuda, size, is_installed, words):
    monkeypatch.setattr(tensor_cores, "find_spec", lambda _: is_installed)
    backend = SimulatedCard(GTX_960M, "cuda", Clock())
    backend.device, backend.versions = H100, {"cuda": cuda}
    with pytest.raises(UnsupportedError, match=words):
        GEMM.candidates(backend, Case("fp8", size, "cuda"))


def test_a_real_card_is_right_whole_and_in_parts_and_keeps_fp32_true(tensor_context):
    for precision in tensor_precisions(tensor_context.backend.device):
        key = describe_workload(TENSOR_GEMM).key(precision, 1040, "cuda")
        assert BurstJob(key, TENSOR_GEMM).run(tensor_context).status == "ok"
        tensor_context.backend.end_case()

        case = Case(precision, 1040, "cuda")
        prepared = PreparedCase(tensor_context, GEMM, case, 0)
        call = GEMM.bind(tensor_context.backend, case, prepared.tuning, *prepared.arrays)
        prepared.poison()
        call.launch(range(call.parts - 1))
        assert prepared.check().failed
        call.launch(range(call.parts - 1, call.parts))
        assert not prepared.check().failed
        tensor_context.backend.end_case()
    # Its check fails inputs that were rounded to TF32.
    assert burst(tensor_context, "gemm", "fp32", 1024).status == "ok"


@pytest.mark.parametrize(("gigaflops", "largest"), [(60, 2048), (80, 4096), (1500, 4096)])
def test_a_cpu_multiplies_at_4096_where_a_call_takes_under_two_seconds(gigaflops, largest):
    results = planned(Device(id="a", kind="cpu", name="CPU"), "cpu", rate=gigaflops * 1e9)
    assert max(result.size for result in results if result.status == "ok") == largest
