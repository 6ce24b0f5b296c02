import pytest

from gpuagent.definitions import PRECISIONS
from gpuagent.report import Result
from gpuboard import catalog
from tests.catalog.devices import gpu
from tests.support.runs import make_result


def impossible(device, **result):
    return catalog.is_impossible(device, Result(**make_result(**result)))


@pytest.mark.parametrize(
    ("slug", "fp32", "fp64"),
    [
        ("geforce-gt-720", 306e9, 12.75e9),
        ("geforce-gtx-580", 1581e9, 197.6e9),
        ("geforce-gtx-960m", 1505e9, 47.04e9),
        ("h100-sxm5-80-gb", 66.9e12, 66.9e12),
    ],
)
def test_the_gemm_ceiling_is_the_arithmetic_peak_with_fp64_tensor_cores(slug, fp32, fp64):
    ceilings = [catalog.ceiling(catalog.listed_cards()[slug], "gemm", p, 2048) for p in ("fp32", "fp64")]
    assert ceilings == pytest.approx([fp32, fp64], rel=1e-3)


def test_the_fft_ceiling_is_the_lower_of_memory_and_arithmetic():
    cards = catalog.listed_cards()
    assert catalog.ceiling(cards["geforce-gt-720"], "fft", "fp32", 2048) == pytest.approx(
        5 * 22 / 16 * 14.4e9
    )
    assert catalog.ceiling(cards["geforce-gt-720"], "fft", "fp64", 2048) == pytest.approx(12.75e9, rel=1e-3)
    assert catalog.ceiling(cards["arc-a770"], "fft", "fp64", 2048) is None
    assert catalog.ceiling(cards["geforce-gt-720"], "pi", "fp32", 2**20) is None


def test_an_unlisted_card_has_a_ceiling_from_its_report():
    card = catalog.identify(gpu("GeForce GT 740M", 2, compute_capability="3.5", clock_mhz=900))
    assert not card.listed
    assert catalog.peak(card, "fp32") == 2 * 384 * 900e6
    assert catalog.peak(card, "fp64") == 2 * 16 * 900e6
    assert (
        catalog.peak(
            catalog.identify(gpu("GeForce GT 740M", 2, compute_capability="3.5", clock_mhz=0)), "fp32"
        )
        is None
    )


@pytest.mark.parametrize(
    ("device", "result"),
    [
        pytest.param(gpu("GeForce GTX 980 Ti", 22), {"rate": 8e12}, id="boosted"),
        pytest.param(gpu("GeForce GTX 580", 16, clock_mhz=1900), {"rate": 2.5e12}, id="overclocked"),
        pytest.param(gpu("NVIDIA H100 80GB HBM3", 132), {"precision": "fp64", "rate": 62e12}, id="tensor"),
        pytest.param(gpu("GeForce GT 720", 1), {"workload": "copy", "size": 8192, "rate": 35e9}, id="gddr5"),
        pytest.param(gpu("GeForce GT 720"), {"rate": 600e9}, id="two-sms-unreported"),
        pytest.param(gpu("GeForce RTX 4090", 128), {"workload": "copy", "rate": 4e12}, id="cached"),
        pytest.param(gpu("NVIDIA GeForce RTX 5060", 1), {"rate": 14e12}, id="clvk"),
        pytest.param(
            gpu("GeForce RTX 5075", 1, compute_capability="12.0", clock_mhz=2500),
            {"rate": 2e13},
            id="clvk-unlisted",
        ),
        pytest.param(
            gpu("Quadro X1", 8, compute_capability="6.1", clock_mhz=300), {"rate": 2e12}, id="idle-clock"
        ),
        pytest.param(gpu("Unheard Of", 1), {"rate": 2e14}, id="faster-than-any-listed"),
        pytest.param(gpu("gfx1100", 48, clock_mhz=2500), {"rate": 61e12}, id="pairs-of-compute-units"),
        pytest.param(gpu("GeForce MX350", 5), {"rate": 2.2e12}, id="laptop-boost"),
        pytest.param(gpu("RTX A2000", 26), {"rate": 12.6e12}, id="slot-powered-boost"),
        pytest.param(
            gpu("GeForce GT 650M", 2), {"workload": "copy", "size": 8192, "rate": 70e9}, id="memory-type"
        ),
        pytest.param(gpu("Tesla P100 SXM2", 56), {"precision": "fp16", "rate": 20e12}, id="no-tensor-cores"),
        pytest.param(
            gpu("GeForce RTX 4090", 128),
            {"precision": "fp16", "rate": 330e12, "checked": False},
            id="half-sums",
        ),
    ],
)
def test_a_result_that_could_be_true_is_possible(device, result):
    assert not impossible(device, **result)


@pytest.mark.parametrize(
    ("device", "result"),
    [
        pytest.param(gpu("GeForce GT 720", 1), {"rate": 700e9}, id="another-sm-count"),
        pytest.param(gpu("GeForce GTX 960M", 5), {"precision": "fp64", "rate": 1e12}, id="fp32-as-fp64"),
        pytest.param(gpu("NVIDIA H100 80GB HBM3", 132), {"rate": 350e12}, id="tf32"),
        pytest.param(gpu("GeForce GT 720", 1), {"workload": "heat", "size": 8192, "rate": 1e11}, id="memory"),
        pytest.param(gpu("AMD Radeon Pro 460", 16, clock_mhz=907), {"rate": 75e12}, id="unknown-chip"),
        pytest.param(gpu("Quadro X1"), {"rate": 859e12}, id="only-a-name"),
        pytest.param(
            gpu("Quadro X1"), {"workload": "copy", "size": 16384, "rate": 1e14}, id="unknown-memory"
        ),
        pytest.param(gpu("Apple M4", 10), {"rate": 1e14}, id="unknown-clock"),
        pytest.param(gpu("GeForce RTX 4090", 128), {"precision": "fp16", "rate": 330e12}, id="tensor"),
        pytest.param(gpu("H200", 132), {"workload": "fma", "precision": "fp64", "rate": 62e12}, id="vector"),
        pytest.param(gpu("A100 80GB PCIe MIG 1g.10gb", 14), {"rate": 18e12}, id="slice"),
        pytest.param(
            gpu("Quadro X1", 8, compute_capability="6.1", clock_mhz=1500), {"rate": 3e13}, id="unlisted"
        ),
    ],
)
def test_a_result_well_above_the_ceiling_is_impossible(device, result):
    assert impossible(device, **result)


def test_no_published_figure_passes_its_cards_ceiling_by_more_than_boost_does():
    for figure in catalog.published_figures():
        ceiling = catalog.ceiling(figure.card, figure.workload, figure.precision, figure.size or 2048)
        boost = 1.6 if figure.card.specs.laptop else 1.3
        assert figure.rate < boost * (ceiling or figure.rate), figure


def test_a_published_figure_says_where_its_definition_is_not_ours():
    differs = {(f.tool, f.workload, f.backend): bool(f.other_definition) for f in catalog.published_figures()}
    assert differs["SHOC", "fft", "cuda"]
    assert differs["clpeak", "copy", "cuda"]
    assert differs["clpeak", "upload", "opencl"]
    assert not differs["clpeak", "upload", "cuda"]
    assert not differs["clpeak", "fma", "opencl"]
    assert not differs["BabelStream", "copy", "opencl"]


def test_nvmls_maximum_clock_does_not_inflate_an_unlisted_cards_peak():
    card = catalog.identify(gpu("GeForce RTX 4095", 128, compute_capability="8.9", clock_mhz=3105))
    assert catalog.peak(card, "fp32") == pytest.approx(82.6e12, rel=0.05)


@pytest.mark.parametrize(
    ("name", "precision", "tera"),
    [
        ("A100 SXM4 80 GB", "tf32", 156),
        ("A100 SXM4 80 GB", "int8", 624),
        ("Tesla T4", "fp16", 65),
        ("GeForce RTX 2080 Ti", "fp16", 53.8),
        ("GeForce RTX 3090", "bf16", 71),
        ("A40", "bf16", 149.7),
        ("GeForce RTX 4090", "fp8", 330.3),
        ("L40", "bf16", 181),
        ("L40S", "fp8", 733),
        ("GeForce RTX 5090", "fp8", 2 * 419),
        ("Radeon Instinct MI300X", "bf16", 1307),
    ],
)
def test_a_tensor_ceiling_is_the_makers_dense_figure(name, precision, tera):
    card = catalog.CardFinder().find(name)
    assert catalog.ceiling(card, "gemm", precision, 8192) == pytest.approx(tera * 1e12, rel=0.01)
    assert card.specs.has_hardware(precision)


@pytest.mark.parametrize(
    ("device", "precision", "has_hardware"),
    [
        (gpu("GeForce GTX 1660 Ti", 24), "fp16", False),
        (gpu("NVIDIA T600", 10), "int8", False),
        (gpu("GeForce GTX 580", 16), "bf16", False),
        (gpu("Tesla T4", 40), "bf16", False),
        (gpu("NVIDIA A10G", 80), "fp8", False),
        (gpu("Arc A770", 512), "fp64", False),
        (gpu("NVIDIA A10G", 80), "bf16", None),
        (gpu("NVIDIA L20", 92), "bf16", None),
        (gpu("NVIDIA H20", 78, compute_capability="9.0", clock_mhz=1980), "bf16", None),
    ],
)
def test_without_the_hardware_or_a_known_rate_there_is_no_ceiling(device, precision, has_hardware):
    card = catalog.identify(device)
    assert card.specs.has_hardware(precision) is has_hardware
    assert catalog.ceiling(card, "gemm", precision, 8192) is None


def test_a_slice_has_its_share_of_the_tensor_cores():
    card = catalog.identify(gpu("A100 80GB PCIe MIG 1g.10gb", 14, compute_capability="8.0"))
    assert catalog.ceiling(card, "gemm", "bf16", 8192) == pytest.approx(312e12 * 14 / 108, rel=0.01)


@pytest.mark.parametrize("workload", ["fft", "heat", "copy", "fma"])
def test_only_gemm_has_a_ceiling_in_a_tensor_precision(workload):
    card = catalog.identify(gpu("NVIDIA H200", 132, compute_capability="9.0"))
    assert catalog.ceiling(card, workload, "fp32", 4096)
    assert catalog.ceiling(card, workload, "bf16", 4096) is None


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_card_has_an_upper_bound(precision):
    result = Result(**make_result(precision=precision, rate=1e17))
    for card in catalog.listed_cards().values():
        assert catalog.is_impossible(gpu(card.name, card.sm_count), result, card), card.slug


@pytest.mark.parametrize("workload", ["gemm", "fft", "copy"])
def test_an_unknown_precision_is_never_judged_as_another(workload):
    device = gpu("GeForce GTX 960M", 5)
    result = Result(**make_result(workload=workload, rate=1e15)).model_copy(update={"precision": "fp4"})
    assert catalog.ceiling(catalog.identify(device), workload, "fp4", 2048) is None
    assert not catalog.is_impossible(device, result)
