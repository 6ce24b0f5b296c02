from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.devices.api_device import PCI_VENDORS, ApiListing
from gpuagent.devices.discovery import identify, matching
from gpuagent.devices.pci import Slot
from gpuagent.devices.plausible import RANGES
from gpuagent.devices.probes import ProbeResults
from gpuagent.report import Device
from tests.agent.rigs import (
    bus_info,
    gpu_uuid,
    gpus,
    nvidia_card,
    nvidia_machine,
    nvidia_slot,
    opencl_platform,
)

MESA_APU = "AMD Radeon Graphics (radeonsi, renoir, LLVM 18.1.8, DRM 3.54, 6.6.62-gentoo)"
NAVI_21 = "Navi 21 [Radeon RX 6800/6800 XT / 6900 XT]"


# Names and counts are those in public clinfo, clpeak, hashcat, John the Ripper and mixbench logs.
@pytest.mark.parametrize(
    ("platform", "name", "board", "units", "expected"),
    [
        ("NVIDIA CUDA", "GeForce GTX 480", "", 15, ("GeForce GTX 480", None, 15)),
        ("NVIDIA CUDA", "GeForce GT 710", "", 0, ("GeForce GT 710", None, None)),
        ("NVIDIA CUDA", "NVIDIA GeForce RTX 4090", "", 128, ("NVIDIA GeForce RTX 4090", None, 128)),
        ("AMD", "Tahiti", "AMD Radeon HD 7900 Series  ", 32, ("AMD Radeon HD 7900 Series", "Tahiti", 32)),
        ("AMD", "gfx900", "Radeon RX Vega", 64, ("Radeon RX Vega", "gfx900", 64)),
        ("AMD", "gfx803", "AMD Radeon RX 580 Series", 36, ("AMD Radeon RX 580 Series", "gfx803", 36)),
        ("AMD", "gfx1031", "AMD Radeon RX 6700 XT", 20, ("AMD Radeon RX 6700 XT", "gfx1031", 40)),
        ("AMD", "gfx1030", "", 40, ("gfx1030", "gfx1030", 80)),
        ("AMD", "gfx1030", NAVI_21, 0, (NAVI_21, "gfx1030", None)),
        ("AMD", "gfx90a:sramecc+:xnack-", "", 104, ("gfx90a", "gfx90a", 104)),
        ("AMD", "gfx1100", "Radeon RX 7900 XTX", 48, ("Radeon RX 7900 XTX", "gfx1100", 96)),
        ("AMD", "gfx1100", "Radeon RX 7900 XTX", 96, ("Radeon RX 7900 XTX", "gfx1100", 96)),
        ("AMD", "", "", 104, ("Unknown GPU", None, 104)),
        ("rusticl", MESA_APU, "", 0, ("AMD Radeon Graphics", "renoir", None)),
        ("Intel", "Intel(R) Graphics [0x56a0]", "", 512, ("Intel(R) Graphics [0x56a0]", None, 512)),
        ("Apple\0", "Iris\0", "", 40, ("Iris", None, 40)),
        ("Apple", "Apple M4", "", 10, ("Apple M4", None, 10)),
        ("clvk", "NVIDIA GeForce RTX 5060", "", 1, ("NVIDIA GeForce RTX 5060", None, None)),
    ],
)
def test_model_and_count_are_right_or_unknown(platform, name, board, units, expected):
    answers = {"name": name, "board_name_amd": board, "max_compute_units": units, "max_clock_frequency": 0}
    [gpu] = gpus(ProbeResults(opencl=[opencl_platform(platform, answers)]))
    assert (gpu.facts.name, gpu.facts.chip, gpu.facts.sm_count) == expected
    assert gpu.facts.clock_mhz is None
    assert gpu.facts.watchdog is None


@given(order=st.permutations(range(4)), domains=st.booleans())
@settings(derandomize=True, max_examples=25, deadline=None)
def test_identical_cards_stay_apart_in_any_cuda_order(order, domains):
    cards = [nvidia_card(n, address=f"{n:04x}:00:00.0" if domains else None) for n in range(4)]
    found = gpus(nvidia_machine(cards, cuda=[cards[n] for n in order]))
    assert [gpu.facts.id for gpu in found] == [gpu.nvml_uuid for gpu in found] == [*map(gpu_uuid, range(4))]
    assert [gpu.routes for gpu in found] == [
        {"cuda": str(order.index(n)), "opencl": f"0:{order.index(n)}"} for n in range(4)
    ]


def test_a_card_on_a_translating_platform_is_the_same_card():
    probed = nvidia_machine([nvidia_card(name="GeForce RTX 5060", sm_count=30)])
    clvk = opencl_platform("clvk", {"name": "NVIDIA GeForce RTX 5060", "max_compute_units": 1}, number=1)
    [gpu] = gpus(replace(probed, opencl=[*probed.opencl, clvk]))
    assert (gpu.facts.sm_count, gpu.routes["opencl"]) == (30, "0:0")


def test_rocm_and_mesa_see_one_card_under_two_names():
    topology = SimpleNamespace(bus=-61, device=0, function=0)
    rocm = opencl_platform("AMD", {"name": "gfx90c", "topology_amd": topology})
    mesa = opencl_platform("rusticl", {"name": MESA_APU} | bus_info(0, 0xC3), number=1)
    [gpu] = gpus(ProbeResults(opencl=[rocm, mesa]))
    assert (gpu.facts.pci_address, gpu.routes) == ("0000:c3:00.0", {"opencl": "0:0"})


def test_twins_without_addresses_on_a_platform_listed_twice_are_two():
    platforms = [opencl_platform("Apple", {"name": "Iris"}, {"name": "Iris"}, number=n) for n in (0, 1)]
    found = gpus(ProbeResults(opencl=platforms))
    assert [gpu.routes["opencl"] for gpu in found] == ["0:0", "0:1"]
    assert len({gpu.facts.id for gpu in found + gpus(ProbeResults(opencl=platforms), "machine-2")}) == 4


def test_an_id_without_a_uuid_survives_a_change_of_driver():
    slots = [Slot("0000:03:00.0", "AMD", "1002:1636", kernel_driver="amdgpu")]
    drivers = [
        [],
        [opencl_platform("AMD", {"name": "gfx90c"})],
        [opencl_platform("rusticl", {"name": MESA_APU})],
    ]
    assert (
        len({gpu.facts.id for each in drivers for gpu in gpus(ProbeResults(opencl=each, slots=slots))}) == 1
    )


def test_a_card_keeps_its_id_and_name_when_its_driver_breaks(tmp_path):
    [before] = gpus(nvidia_machine([nvidia_card()], slots=[nvidia_slot()]), state_dir=tmp_path)
    broken = ProbeResults(
        nvml=ApiListing(problem="NVML says: Driver/library version mismatch"), slots=[nvidia_slot()]
    )
    [after] = gpus(broken, state_dir=tmp_path)
    assert (after.facts.id, after.facts.name, after.facts.sm_count) == (
        before.facts.id,
        before.facts.name,
        132,
    )
    assert after.routes == {}
    assert "Reboot" in after.facts.unreachable


def test_a_mig_slice_is_not_its_card_and_its_siblings_are_not_broken():
    slices = [nvidia_card(name="NVIDIA A100 80GB PCIe MIG 1g.10gb", sm_count=14) for _ in range(3)]
    for number, each in enumerate(slices):
        each.uuid, each.facts["partition"] = gpu_uuid(number, "MIG"), "1g.10gb"
    [gpu] = gpus(nvidia_machine(slices, cuda=slices[1:2], slots=[nvidia_slot()]))
    assert (gpu.facts.id, gpu.facts.sm_count, gpu.facts.partition) == (slices[1].uuid, 14, "1g.10gb")
    assert gpu.routes == {"cuda": "0", "opencl": "0:0"}


def test_a_slice_that_nvml_cannot_list_does_not_pass_for_its_card():
    piece = replace(nvidia_card(name="NVIDIA H100 MIG 1g.10gb", sm_count=16), uuid=gpu_uuid(7, "MIG"))
    piece.facts["partition"] = "1g.10gb"
    [gpu] = gpus(nvidia_machine([nvidia_card()], cuda=[piece]))
    assert (gpu.facts.id, gpu.facts.name, gpu.facts.sm_count) == (piece.uuid, piece.name, 16)


def test_cards_hidden_from_cuda_are_left_out():
    cards, slots = [*map(nvidia_card, range(3))], [*map(nvidia_slot, range(3))]
    [gpu] = gpus(nvidia_machine(cards, cuda=cards[2:], slots=slots, cuda_visible_devices="2"))
    assert (gpu.facts.id, gpu.routes["cuda"]) == (gpu_uuid(2), "0")


@pytest.mark.parametrize(
    ("variable", "numbers"), [("", []), ("-1", []), ("1", [1]), ("0,9,1", [0]), (gpu_uuid(1), [1])]
)
def test_visible_devices_hold_where_cuda_itself_fails(variable, numbers):
    found = gpus(nvidia_machine([nvidia_card(0), nvidia_card(1)], cuda=[], cuda_visible_devices=variable))
    assert [gpu.facts.id for gpu in found] == [*map(gpu_uuid, numbers)]
    assert all(gpu.facts.unreachable for gpu in found)


def test_cards_given_to_others_do_not_read_as_broken():
    others = [nvidia_slot(1, accessible=False), nvidia_slot(2, kernel_driver="vfio-pci")]
    [gpu] = gpus(nvidia_machine([nvidia_card()], slots=[nvidia_slot(), *others]))
    assert gpu.routes
    assert gpus(ProbeResults(slots=others, confined=True)) == []
    assert gpus(ProbeResults(slots=[Slot("0000:03:00.0", "AMD", "1002:73bf")], masked_vendors={"AMD"})) == []


def test_a_card_that_the_driver_lost_is_reported():
    _, lost = gpus(nvidia_machine([nvidia_card()], slots=[nvidia_slot(0), nvidia_slot(1)]))
    assert lost.facts.name == "Unknown NVIDIA GPU 10de:fff0"
    assert "dmesg" in lost.facts.unreachable


def test_idle_integrated_graphics_count_only_when_alone():
    integrated = Slot("0000:00:02.0", "Intel", "8086:4680", kernel_driver="i915")
    assert len(gpus(nvidia_machine([nvidia_card()], slots=[integrated, nvidia_slot()]))) == 1
    [alone] = gpus(ProbeResults(slots=[integrated]))
    assert "intel-opencl-icd" in alone.facts.unreachable


def test_software_renderers_and_cpus_are_not_gpus():
    platform = opencl_platform("Intel", {"name": "llvmpipe (LLVM 15.0.6)"}, {"name": "Xeon", "type": 2})
    [cpu] = identify(ProbeResults(opencl=[platform]), "machine-1")
    assert (cpu.facts.kind, cpu.routes) == ("cpu", {"cpu": "", "opencl": "0:1"})


@pytest.mark.parametrize(
    ("selector", "indices"),
    [
        ("1", [1]),
        ("5", []),
        ("", []),
        ("580", [0]),
        ("gtx580", [0]),
        ("GPU", [0, 1]),
        ("cpu", [2]),
        (gpu_uuid(1), [1]),
    ],
)
def test_devices_are_selected_by_index_id_or_name(selector, indices):
    devices = identify(nvidia_machine([nvidia_card(0, "GeForce GTX 580"), nvidia_card(1)]), "machine-1")
    devices[2].facts.name = "Xeon"
    assert matching(devices, selector) == [devices[index] for index in indices]


@pytest.mark.parametrize("address", ["0000:10:00.0", None], ids=["Linux", "Windows"])
@pytest.mark.parametrize("model", ["1002:164e", "1002:13c0", "1002:15bf", "1002:9874", "10de:0861"])
def test_any_makers_idle_integrated_graphics_are_no_fault(model, address):
    integrated = Slot(address, PCI_VENDORS[int(model[:4], 16)], model)
    card = nvidia_slot() if address else Slot(None, "NVIDIA", "10de:2786", "NVIDIA GeForce RTX 4070")
    [gpu] = gpus(nvidia_machine([nvidia_card()], slots=[integrated, card]))
    assert gpu.routes


@pytest.mark.parametrize("address", ["0000:10:00.0", None], ids=["Linux", "Windows"])
@pytest.mark.parametrize(
    "model", ["1002:73bf", "1002:67df", "1002:9440", "8086:56a0", "8086:e20b", "10de:1288"]
)
def test_a_second_card_without_a_driver_is_unreachable(model, address):
    second = Slot(address, PCI_VENDORS[int(model[:4], 16)], model)
    card = nvidia_slot() if address else Slot(None, "NVIDIA", "10de:2786", "NVIDIA GeForce RTX 4070")
    _, lost = gpus(nvidia_machine([nvidia_card()], slots=[second, card]))
    assert lost.facts.unreachable


def test_on_windows_working_integrated_graphics_do_not_stand_in_for_the_same_makers_card():
    slots = [Slot(None, "AMD", "1002:73bf"), Slot(None, "AMD", "1002:164e", "AMD Radeon(TM) Graphics")]
    probed = ProbeResults(opencl=[opencl_platform("AMD", {"name": "gfx1036"} | bus_info(0, 16))])
    working, lost = gpus(replace(probed, slots=slots))
    assert lost.facts.unreachable
    # Version 0.1.0 did not ask Windows here, and the id stays as it was.
    assert working.facts.id == gpus(probed)[0].facts.id


@given(st.dictionaries(st.sampled_from(sorted(RANGES.keys() & Device.model_fields)), st.integers(-1, 2**64)))
@settings(derandomize=True, max_examples=50, deadline=None)
def test_no_number_from_a_driver_loses_the_card(facts):
    [gpu] = gpus(nvidia_machine([replace(nvidia_card(), facts=facts | {"compute_capability": "9.0"})]))
    assert gpu.routes


def test_a_nonsense_fact_gives_way_to_another_apis():
    probed = nvidia_machine([nvidia_card()])
    nonsense = {"sm_count": 2**32 - 1, "compute_capability": "255.255", "clock_mhz": 4_294_967}
    probed.nvml.devices[0] = replace(nvidia_card(), facts=nonsense)
    [gpu] = gpus(probed)
    assert (gpu.facts.sm_count, gpu.facts.compute_capability, gpu.facts.clock_mhz) == (132, "9.0", None)


def test_the_slot_gives_the_pci_id_with_or_without_a_driver():
    for probed in (nvidia_machine([nvidia_card()]), ProbeResults()):
        [gpu] = gpus(replace(probed, slots=[nvidia_slot(model="10de:1288")]))
        assert gpu.facts.pci_id == "10de:1288"


@pytest.mark.parametrize(("cuda_clock", "reported"), [(2520, 2520), (0, 3105)])
def test_nvmls_maximum_clock_is_the_last_resort(cuda_clock, reported):
    in_nvml, in_cuda = nvidia_card(), nvidia_card()
    in_nvml.facts["clock_mhz"], in_cuda.facts["clock_mhz"] = 3105, cuda_clock
    [gpu] = gpus(nvidia_machine([in_nvml], cuda=[in_cuda]))
    assert gpu.facts.clock_mhz == reported
