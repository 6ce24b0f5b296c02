import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.report import Device
from gpuboard import catalog
from gpuboard.catalog.tables import listings
from tests.catalog.devices import GIB, gpu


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
        (gpu("AMD Instinct MI300X VF", 304), "radeon-instinct-mi300x"),
        (gpu("gfx908", 120, chip="gfx908"), "radeon-instinct-mi100"),
        (gpu("gfx908:sramecc+:xnack-", 120), "radeon-instinct-mi100"),
        (gpu("AMD Radeon Graphics", 304, chip="gfx942", memory_bytes=192 * GIB), "radeon-instinct-mi300x"),
        (gpu("gfx1100", 48, memory_bytes=24 * GIB), "radeon-rx-7900-xtx"),
        (gpu("AMD Instinct MI250X/MI250", 104), "radeon-instinct-mi250"),
        (gpu("AMD Radeon HD - FirePro D700 Compute Engine", 32), "firepro-d700"),
        (gpu("Apple M1 Pro", 14), "apple-m1-pro-14sm"),
        (gpu("NVIDIA B200", 148), "b200"),
        (gpu("GeForce GT 730", 2, compute_capability="2.1"), "geforce-gt-730-fermi"),
        (gpu("GeForce GT 730", 2, compute_capability="3.5"), "geforce-gt-730"),
        (gpu("GeForce RTX 2060", 30, default_power_limit_watts=80), "geforce-rtx-2060-laptop"),
        (gpu("GeForce RTX 2060", 30, default_power_limit_watts=190), "geforce-rtx-2060"),
        (gpu("GeForce GTX 1660 Ti", 24, default_power_limit_watts=80), "geforce-gtx-1660-ti-laptop"),
        (gpu("GeForce RTX 2060", 30, clock_mhz=1200), "geforce-rtx-2060-laptop"),
        (gpu("GeForce RTX 2060", 30, clock_mhz=1200, pci_id="10de:1f08"), "geforce-rtx-2060"),
        (gpu("GeForce GTX 1050 Ti", 6, default_power_limit_watts=52.5), "geforce-gtx-1050-ti"),
        (gpu("GeForce GTX 750 Ti", 5, default_power_limit_watts=38.5), "geforce-gtx-750-ti"),
        (gpu("GeForce RTX 3060", 28, memory_bytes=7.8 * GIB), "geforce-rtx-3060-8-gb"),
        (gpu("GeForce RTX 4060 Ti", 34, memory_bytes=15.6 * GIB), "geforce-rtx-4060-ti-16-gb"),
        (gpu("GeForce RTX 4060 Ti", 34, memory_bytes=7.6 * GIB), "geforce-rtx-4060-ti"),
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
        gpu("GeForce GT 740M", 2, compute_capability="3.0"),
        gpu("GeForce GT 740M", 2, compute_capability="3.5"),
        gpu("GeForce GTX 650", 2, compute_capability="2.1"),
        gpu("GeForce GTX 650", 2, compute_capability="3.5"),
        gpu("Graphics Device", 20, compute_capability="6.1"),
        gpu("Graphics Device", 20, compute_capability="8.6"),
        gpu("GeForce RTX 2070 SUPER", 40, default_power_limit_watts=215),
        gpu("GeForce RTX 2070 SUPER", 40, default_power_limit_watts=115),
        gpu("GeForce 840M", 3),
        gpu("AMD Radeon 840M Graphics", 3),
        gpu("gfx90a", 104),
        gpu("AMD Instinct MI210", 104),
        gpu("显卡", 4),
        gpu("顯示卡", 4),
        gpu("Apple M1"),
        Device(id="a-device", kind="cpu", name="Apple M1"),
    ]
    assert len({catalog.identify(device).slug for device in devices}) == len(devices)


def test_an_upgrade_of_mesa_or_the_driver_keeps_an_unlisted_card():
    for before, after in [
        ("Quadro X1", "NVIDIA Quadro X1"),
        ("AMD HAWAII (DRM 2.42.0, LLVM 3.8.0)", "Hawaii"),
        ("gfx906+sram-ecc", "gfx906:sramecc+:xnack-"),
        ("AMD Radeon Pro 460 Compute Engine", "Radeon Pro 460"),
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


def test_a_name_that_versions_share_says_which_was_chosen():
    card = catalog.CardFinder().find("GT 720")
    note = catalog.version_note("GT 720", card)
    assert all(fact in note for fact in ("1 SM", "14.4 GB/s", "geforce-gt-720-gddr5", "geforce-gt-720-2sm"))
    for exact in ("geforce-gt-720", "GT 720 GDDR5", "GTX 580"):
        assert catalog.version_note(exact, catalog.CardFinder().find(exact)) is None


def test_a_card_known_only_by_name_joins_the_one_card_that_reports_that_name():
    imported = catalog.CardFinder().find("gtx 1234")
    small, large = (catalog.identify(gpu("NVIDIA GeForce GTX 1234", count)) for count in (4, 8))
    assert catalog.fuller_cards([imported, small]) == {imported.slug: small}
    assert catalog.CardFinder([imported, small]).find("GTX 1234") == small
    assert catalog.fuller_cards([imported, small, large]) == {}
    assert catalog.fuller_cards([imported, catalog.identify(gpu("GTX 1234 MIG 1g.5gb", 2))]) == {}


def full_report(card, name):
    specs = card.specs
    return gpu(
        name,
        card.sm_count,
        clock_mhz=specs.clock_mhz,
        compute_capability=specs.compute_capability,
        memory_bytes=specs.memory_gb and specs.memory_gb * GIB * 0.97,
        memory_bandwidth=specs.bandwidth_gb_s and specs.bandwidth_gb_s * 1e9,
        default_power_limit_watts=specs.watts,
    )


def test_a_card_has_one_slug_with_and_without_its_pci_id_unless_only_the_id_tells():
    cards = catalog.listed_cards()
    undecided = set()
    for slug, listing in listings().items():
        device = full_report(listing.card, cards[listing.card.model].name)
        for pci_id in listing.pci_ids:
            assert catalog.identify(device.model_copy(update={"pci_id": pci_id})).slug == slug, pci_id
        if catalog.identify(device).slug != slug:
            undecided.add(slug)
    assert undecided == {"geforce-gtx-965m-gm206", "geforce-gtx-1050-laptop", "geforce-gtx-1050-ti-laptop"}


def test_the_pci_id_names_a_card_whose_driver_does_not():
    assert catalog.identify(gpu("Graphics Device", 20, pci_id="10de:1b80")).slug == "geforce-gtx-1080"
    assert catalog.identify(gpu("gfx90a", 104, pci_id="1002:740f")).slug == "radeon-instinct-mi210"
    older, newer = (
        gpu("Intel(R) UHD Graphics [0x9bca]", 24),
        gpu("Intel(R) UHD Graphics", 24, pci_id="8086:9bca"),
    )
    assert catalog.identify(older) == catalog.identify(newer)
    # Two products may share an id.
    assert catalog.identify(gpu("Quadro X1", 20, pci_id="10de:1b80")).slug == "quadro-x1-20sm"
