import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.report import Device, Result
from gpuboard import catalog
from tests.support.runs import make_result

GIB = 2**30


def gpu(name, sm_count=None, **facts):
    return Device(id="a-device", kind="gpu", name=name, sm_count=sm_count, **facts)


def impossible(device, **result):
    return catalog.is_impossible(device, Result(**make_result(**result)))


@pytest.mark.parametrize(
    ("device", "slug"),
    [
        (gpu("GeForce GT 720", 1, compute_capability="3.5", memory_bandwidth=14.4e9), "geforce-gt-720"),
        (gpu("GeForce GT 720"), "geforce-gt-720"),
        (gpu("GeForce GT 720", 2, memory_bytes=GIB), "geforce-gt-720-2sm"),
        (gpu("GeForce GT 720", 1, memory_bandwidth=40e9), "geforce-gt-720-gddr5"),
        (gpu("GeForce GT 720", 1, compute_capability="3.0"), "geforce-gt-720-oem"),
        (gpu("GeForce GTX 580", 16, memory_bytes=3 * GIB), "geforce-gtx-580"),
        (gpu("NVIDIA GeForce GTX 960M ", 5, memory_bytes=2 * GIB), "geforce-gtx-960m"),
        (gpu("GeForce GTX 1060 6GB", 10), "geforce-gtx-1060-6-gb"),
        (gpu("NVIDIA GeForce RTX 3060", 28, memory_bytes=11.8 * GIB), "geforce-rtx-3060-12-gb"),
        (gpu("NVIDIA H100 80GB HBM3", 132, memory_bytes=79.6 * GIB), "h100-sxm5-80-gb"),
        (gpu("NVIDIA H100 PCIe", 114), "h100-pcie-80-gb"),
        (gpu("NVIDIA H200", 132, memory_bytes=140 * GIB), "h200-sxm-141-gb"),
        (gpu("NVIDIA H200 NVL", 132), "h200-nvl"),
        (gpu("Tesla V100-PCIE-16GB", 80, memory_bytes=15.8 * GIB), "tesla-v100-pcie-16-gb"),
        (gpu("NVIDIA A100-SXM4-80GB", 108), "a100-sxm4-80-gb"),
        (gpu("NVIDIA GeForce RTX 5060", 1), "geforce-rtx-5060"),
        (gpu("AMD Radeon RX 580 Series", 36, chip="gfx803"), "radeon-rx-580"),
        (gpu("AMD Radeon HD 7900 Series  ", 32), "radeon-hd-7970"),
        (gpu("AMD Radeon RX 6900 XT", 40), "radeon-rx-6900-xt"),
        (gpu("Navi 21 [Radeon RX 6800/6800 XT / 6900 XT]", 72), "radeon-rx-6800-xt"),
        (
            gpu("AMD Radeon RX 6800 XT (radeonsi, navi21, LLVM 17.0.6, DRM 3.57, 6.8.0)", 72),
            "radeon-rx-6800-xt",
        ),
        (gpu("AMD Instinct MI250X", 110), "radeon-instinct-mi250x"),
        (gpu("Intel(R) Graphics [0x56a0]", 512), "arc-a770"),
        (gpu("Intel(R) Arc(TM) A770 Graphics", 512), "arc-a770"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_driver_string_finds_its_card(device, slug):
    card = catalog.identify(device)
    assert (card.slug, card.listed) == (slug, True)


def test_different_cards_are_never_merged():
    devices = [
        gpu("GeForce GTX 580", 16),
        gpu("Radeon RX 580", 36),
        gpu("Radeon RX 580", 32),
        gpu("GeForce GTX 960", 8),
        gpu("GeForce GTX 960M", 5),
        gpu("GeForce RTX 4090", 128),
        gpu("GeForce RTX 4090 Laptop GPU", 76),
        gpu("GeForce RTX 3060", 28, memory_bytes=12 * GIB),
        gpu("GeForce RTX 3060", 28, memory_bytes=7.8 * GIB),
        gpu("GeForce GTX TITAN X", 24),
        gpu("TITAN X (Pascal)", 28),
        gpu("A100 80GB PCIe", 108),
        gpu("A100 80GB PCIe MIG 1g.10gb", 14),
        gpu("A100 80GB PCIe", 14, partition="1g.20gb"),
        gpu("AMD Radeon HD 7900 Series", 28),
        gpu("Radeon HD 7970", 32),
        gpu("Radeon RX 6900 XT", 80),
        gpu("gfx1030", 80),
        gpu("Navi 21 [Radeon RX 6800/6800 XT / 6900 XT]"),
        gpu("AMD Radeon Graphics", 8, chip="gfx90c"),
        gpu("AMD Radeon Graphics", 8, chip="gfx1103"),
        gpu("Intel(R) UHD Graphics [0x9bca]", 24),
        gpu("Intel(R) UHD Graphics [0x9a78]", 24),
        gpu("显卡", 4),
        gpu("顯示卡", 4),
        gpu("Apple M1"),
        Device(id="a-device", kind="cpu", name="Apple M1"),
    ]
    assert len({catalog.identify(device).slug for device in devices}) == len(devices)


def test_an_upgrade_of_mesa_or_the_driver_keeps_an_unlisted_card():
    for before, after in [
        ("Quadro RTX 5000", "NVIDIA Quadro RTX 5000"),
        (
            "AMD Radeon Graphics (renoir, LLVM 15.0.7, DRM 3.49)",
            "AMD Radeon Graphics (radeonsi, renoir, ACO, DRM 3.61)",
        ),
        ("Intel(R) UHD Graphics 770 [0x4680]", "Intel(R) UHD Graphics 770"),
    ]:
        assert catalog.identify(gpu(before, 8)).slug == catalog.identify(gpu(after, 8)).slug


def test_a_cpu_is_its_model_and_usable_cores():
    card = catalog.identify(
        Device(id="c", kind="cpu", name="Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz", sm_count=14)
    )
    assert (card.slug, card.name) == ("intel-xeon-e5-2680-v4-14-cores", "Intel Xeon E5-2680 v4 (14 cores)")


def test_every_listed_card_is_found_by_its_name_and_has_sources():
    for slug, card in catalog.listed_cards().items():
        assert (
            catalog.CardFinder().find(card.name).slug
            == catalog.identify(gpu(card.name, card.sm_count)).slug
            == slug
        )
        assert card.specs.sources


def test_a_bare_name_finds_the_labs_own_card_unless_it_is_ambiguous():
    small, large = (catalog.identify(gpu("Quadro X1", count)) for count in (4, 8))
    assert catalog.CardFinder().find("gtx580").slug == "geforce-gtx-580"
    assert catalog.CardFinder([small]).find("NVIDIA Quadro X1") == small
    with pytest.raises(ValueError, match="quadro-x1-4sm or quadro-x1-8sm"):
        catalog.CardFinder([small, large]).find("Quadro X1")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.from_regex(r"[!-~¡-ɏ][ -~¡-ɏ]{0,199}", fullmatch=True), st.none() | st.integers(1, 10**6))
def test_any_name_gives_a_slug_fit_for_an_address(name, sm_count):
    assert re.fullmatch(r"[a-z0-9][a-z0-9-]{0,119}", catalog.identify(gpu(name, sm_count)).slug)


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
    card = catalog.identify(gpu("GeForce GT 730", 2, compute_capability="3.5", clock_mhz=900))
    assert not card.listed
    assert catalog.peak(card, "fp32") == 2 * 384 * 900e6
    assert catalog.peak(card, "fp64") == 2 * 16 * 900e6
    assert (
        catalog.peak(
            catalog.identify(gpu("GeForce GT 730", 2, compute_capability="3.5", clock_mhz=0)), "fp32"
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
            gpu("GeForce RTX 5070", 1, compute_capability="12.0", clock_mhz=2500),
            {"rate": 2e13},
            id="clvk-unlisted",
        ),
        pytest.param(
            gpu("Quadro X1", 8, compute_capability="6.1", clock_mhz=300), {"rate": 2e12}, id="idle-clock"
        ),
        pytest.param(gpu("Unheard Of", 1), {"rate": 1e15}, id="no-ceiling"),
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
        pytest.param(gpu("A100 80GB PCIe MIG 1g.10gb", 14), {"rate": 18e12}, id="slice"),
        pytest.param(
            gpu("Quadro X1", 8, compute_capability="6.1", clock_mhz=1500), {"rate": 3e13}, id="unlisted"
        ),
    ],
)
def test_a_result_well_above_the_ceiling_is_impossible(device, result):
    assert impossible(device, **result)


def test_no_published_figure_passes_its_cards_ceiling():
    for figure in catalog.published_figures():
        ceiling = catalog.ceiling(figure.card, figure.workload, figure.precision, figure.size or 2048)
        assert figure.rate < 1.1 * (ceiling or figure.rate), figure
        assert bool(figure.other_definition) == (figure.tool == "SHOC" and figure.workload == "fft")


@pytest.mark.parametrize("workload", ["gemm", "fft", "copy"])
def test_an_unknown_precision_is_never_judged_as_another(workload):
    device = gpu("GeForce GTX 960M", 5)
    result = Result(**make_result(workload=workload, rate=1e15)).model_copy(update={"precision": "fp4"})
    assert catalog.ceiling(catalog.identify(device), workload, "fp4", 2048) is None
    assert not catalog.is_impossible(device, result)
