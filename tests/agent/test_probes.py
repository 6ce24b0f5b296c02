import ctypes
import json
import subprocess
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pynvml
import pyopencl
import pytest

from gpuagent.devices import cpu, nvidia, opencl, pci, windows_adapters
from gpuagent.devices.api_device import ApiListing
from gpuagent.devices.discovery import discover
from gpuagent.devices.probes import ProbeResults, ask_all, probe_apis
from gpuagent.system.child import start_call
from tests.agent.rigs import gpus, opencl_platform
from tests.agent.support import GPUAGENT, write_tree


def test_the_real_cpu_is_last_and_has_both_routes():
    found = discover("machine-1")[-1]
    platform, index = map(int, found.routes["opencl"].split(":"))
    assert pyopencl.get_platforms()[platform].get_devices()[index].type & pyopencl.device_type.CPU
    assert (found.facts.kind, found.routes["cpu"]) == ("cpu", "")
    assert 1 <= found.facts.sm_count <= psutil.cpu_count()


def test_oclgrind_is_found_as_a_gpu():
    listed = subprocess.run(["oclgrind", GPUAGENT, "devices", "--json"], capture_output=True, check=True)
    [device] = [each for each in json.loads(listed.stdout) if each["name"] == "Oclgrind Simulator"]
    assert (device["kind"], device["backends"]) == ("gpu", ["opencl"])


def test_a_crash_or_a_hang_costs_only_its_own_probe():
    before = set(psutil.Process().children())
    probes = {"good": partial(abs, -1), "bad": partial(ctypes.string_at, 0)}
    answers = ask_all(probes, 60) | ask_all({"slow": partial(time.sleep, 600)}, 0.6)
    assert answers["good"] == 1
    assert answers["bad"].problem == "bad crashed (Segmentation fault)"
    assert answers["slow"].problem == "slow gave no answer for 1 s"
    started = [
        child for child in set(psutil.Process().children()) - before if "tracker" not in str(_words(child))
    ]
    assert psutil.wait_procs(started, timeout=10)[1] == []


def test_an_answer_is_taken_after_another_probe_has_used_up_the_time(monkeypatch):
    def start_and_let_answer(probe):
        child = start_call(probe)
        if probe.func is abs:
            assert child._pipe.poll(60)
        return child

    monkeypatch.setattr("gpuagent.devices.probes.start_call", start_and_let_answer)
    answers = ask_all({"slow": partial(time.sleep, 600), "good": partial(abs, -1)}, 0.1)
    assert answers["good"] == 1


def _words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_queries_that_pyopencl_lacks_reach_the_real_loader():
    device = pyopencl.get_platforms()[0].get_devices()[0]
    answer = opencl.raw_query(device.int_ptr, int(pyopencl.device_info.MAX_COMPUTE_UNITS))
    assert int.from_bytes(answer, "little") == device.max_compute_units


@pytest.mark.parametrize("bundled", ["opencl-9c0d.dll", "OpenCL-9c0d.dll", None])
def test_windows_asks_the_loader_that_the_wheel_brought(tmp_path, bundled):
    write_tree(tmp_path / "pyopencl.libs", dict.fromkeys(["msvcp140-a4c2.dll", bundled or "other.dll"], ""))
    expected = str(tmp_path / "pyopencl.libs" / bundled) if bundled else "OpenCL.dll"
    assert opencl.loader_of(tmp_path / "pyopencl/_cl.cp312-win_amd64.pyd") == expected


@pytest.mark.parametrize(
    "failing", ["extensions", "int_ptr", "vendor", "max_clock_frequency", "compute_capability_minor_nv"]
)
def test_a_failed_optional_query_loses_no_device(monkeypatch, failing):
    class PhysicalGpu:
        name, vendor, type = "GeForce GTX 960M", "NVIDIA", 4
        extensions = "cl_khr_pci_bus_info cl_nv_device_attribute_query"
        compute_capability_major_nv, compute_capability_minor_nv, int_ptr = 5, 0, 1

    def fail(*_):
        raise OSError("Could not find module")

    setattr(PhysicalGpu, failing, property(fail))
    monkeypatch.setattr(opencl, "raw_query", fail)
    platform = SimpleNamespace(name="NVIDIA CUDA", get_devices=lambda: [PhysicalGpu()])
    monkeypatch.setattr(pyopencl, "get_platforms", lambda: [platform])
    [gpu] = gpus(ProbeResults(opencl=opencl.list_opencl()))
    assert (gpu.facts.name, gpu.routes) == ("GeForce GTX 960M", {"opencl": "0:0"})


@pytest.fixture
def nvml(monkeypatch):
    """Makes the real binding answer as given, and refuse every other query as an old card does."""

    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def answer(**answers):
        for name in dir(pynvml):
            if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
                monkeypatch.setattr(pynvml, name, refuse)
        monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
        place = SimpleNamespace(domain=0, bus=1, device=0, pciDeviceId=0x128810DE)
        common = {"Count": lambda: 1, "HandleByIndex": lambda _: "card", "PciInfo": lambda _: place}
        for name, function in (common | answers).items():
            monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", function)
        return nvidia.list_nvml().devices

    return answer


def test_nvml_may_refuse_any_field(nvml):
    [card] = nvml(Name=lambda _: "GeForce GTX 580 ")
    assert (card.name, card.pci_address, card.uuid) == ("GeForce GTX 580", "0000:01:00.0", None)
    assert {name for name, value in card.facts.items() if value} == {"pci_id"}


def test_nvml_lists_slices_in_place_of_their_card(nvml):
    [piece] = nvml(
        MigMode=lambda _: [1, 1],
        MaxMigDeviceCount=lambda _: 7,
        MigDeviceHandleByIndex=lambda _, index: "slice" if index == 2 else None,
        Name={"card": "A100", "slice": "A100 MIG 1g.10gb"}.get,
        UUID={"card": "GPU-1", "slice": "MIG-2"}.get,
        Attributes=lambda _: SimpleNamespace(multiprocessorCount=14),
    )
    assert (piece.uuid, piece.facts["partition"], piece.facts["sm_count"]) == ("MIG-2", "1g.10gb", 14)


@pytest.mark.parametrize(("on_the_bus", "expected"), [("16", 16), ("63", 4), (None, 4)])
def test_a_narrow_slot_does_not_pass_for_the_cards_own_width(
    nvml, tmp_path, monkeypatch, on_the_bus, expected
):
    if on_the_bus:
        write_tree(tmp_path, {"sys/bus/pci/devices/0000:01:00.0/max_link_width": on_the_bus})
    monkeypatch.setattr(nvidia, "own_lanes", lambda address: pci.own_lanes(address, tmp_path))
    [card] = nvml(MaxPcieLinkWidth=lambda _: 4)
    assert card.facts["pcie_max_width"] == expected


def test_a_uuid_may_hold_zero_bytes():
    assert nvidia.format_uuid(bytes(range(16)), "H100") == "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert nvidia.format_uuid(bytes(16), "H100") is None


def test_the_bus_gives_graphics_cards_but_not_their_audio_or_a_bmc(tmp_path):
    functions = {
        "0000:01:00.0": ("0x030000", "0x10de", "0x1288"),
        "0000:01:00.1": ("0x040300", "0x10de", "0x0e0f"),
        "0000:02:00.0": ("0x030000", "0x1a03", "0x2000"),
    }
    for address, values in functions.items():
        write_tree(
            tmp_path / "sys/bus/pci/devices" / address,
            dict(zip(("class", "vendor", "device"), values, strict=True)),
        )
    names = "1002  AMD\n\t1288  Other\n10de  NVIDIA\n\t1287  GK208B\n\t\t1043 1288  Board\n"
    names += "\t1288  GK208B [GeForce GT 720]\n"
    information = "proc/driver/nvidia/gpus/0000:01:00.0/information"
    write_tree(
        tmp_path, {information: "Device Minor: \t 3\n", "dev/nvidia3": "", "usr/share/misc/pci.ids": names}
    )
    assert pci.list_slots(tmp_path) == [
        pci.Slot("0000:01:00.0", "NVIDIA", "10de:1288", "", None, "/dev/nvidia3", True)
    ]
    assert pci.model_name("10de:1288", tmp_path) == "GeForce GT 720"
    assert pci.model_name("1002:1287", tmp_path) == ""


def test_a_windows_laptops_card_without_a_driver_is_listed_beside_intel_graphics(monkeypatch):
    def device(model, kind, description, service=""):
        ids = f"PCI\\{model}&SUBSYS_06E41028 PCI\\{model}&CC_{kind}00 PCI\\{model}&CC_{kind}"
        return windows_adapters.PciDevice(ids, description, service)

    laptop = [
        device("VEN_8086&DEV_191B", "0300", "Intel(R) HD Graphics 530", "igfx"),
        device("VEN_10DE&DEV_139B", "0302", "3D 视频控制器"),
        device("VEN_10DE&DEV_0FBC", "0403", "High Definition Audio Controller", "HDAudBus"),
        device("VEN_1A03&DEV_2000", "0300", "Microsoft Basic Display Adapter", "BasicDisplay"),
    ]
    intel = opencl_platform("Intel(R) OpenCL", {"name": "Intel(R) HD Graphics 530"})
    answers = dict.fromkeys(("NVML", "CUDA"), ApiListing(problem=nvidia.NO_DRIVER))
    monkeypatch.setattr(windows_adapters, "_pci_devices", lambda: laptop)
    monkeypatch.setattr(pci, "list_slots", list)
    monkeypatch.setattr(pci, "is_confined", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("gpuagent.devices.probes.ask_all", lambda *_: answers | {"OpenCL": [intel]})
    working, lost = gpus(probe_apis())
    assert (working.facts.name, list(working.routes)) == ("Intel(R) HD Graphics 530", ["opencl"])
    assert lost.facts.name in ("Unknown NVIDIA GPU 10de:139b", "GeForce GTX 960M")
    assert "There is no NVIDIA driver" in lost.facts.unreachable

    probed = replace(probe_apis(), opencl=[])
    assert [gpu.facts.vendor for gpu in gpus(probed)] == ["NVIDIA"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_usable_cores_honour_affinity_and_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(8))
    write_tree(tmp_path, {"proc/self/cgroup": groups})
    write_tree(tmp_path / "sys/fs/cgroup", files)
    assert cpu.usable_cores(tmp_path) == cores


def test_nvml_gives_the_pci_id(nvml):
    [device] = nvml()
    assert device.facts["pci_id"] == "10de:1288"
