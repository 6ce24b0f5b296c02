import re
import sys
from dataclasses import replace
from functools import partial
from importlib import metadata
from types import SimpleNamespace

import pytest

from gpuagent.devices import advice, cupy_choice
from gpuagent.devices.api_device import ApiListing
from gpuagent.devices.cupy_choice import WHEELS, choose_wheel
from gpuagent.devices.discovery import identify
from gpuagent.devices.nvidia import NO_DRIVER, load_cupy
from gpuagent.devices.pci import Slot
from gpuagent.devices.probes import ProbeResults
from gpuagent.doctor import examination, installer
from gpuagent.errors import AgentError
from gpuagent.home.settings import load_settings
from gpuagent.system.privacy import without_paths
from gpuagent.workloads import tensor_cores
from tests.agent.rigs import gpus, nvidia_card, nvidia_machine, nvidia_slot, opencl_platform
from tests.agent.support import write_tree

GTX_580 = nvidia_card(0, "GeForce GTX 580", "2.0", 16)
GT_720 = nvidia_card(1, "GeForce GT 720", "3.5", 1)
GTX_960M = nvidia_card(2, "GeForce GTX 960M", "5.0", 5)


@pytest.fixture(autouse=True)
def python_that_every_cupy_has(monkeypatch):
    monkeypatch.setattr(cupy_choice, "NEWEST_PYTHON_FOR_CUDA11", sys.version_info[:2])


def test_a_kepler_card_under_a_later_python_keeps_opencl_and_is_told_which_python(monkeypatch):
    monkeypatch.setattr(cupy_choice, "NEWEST_PYTHON_FOR_CUDA11", (3, sys.version_info.minor - 1))
    [gpu] = gpus(nvidia_machine([GT_720], cuda_version=11040, cupy_packages=[]))
    assert list(gpu.routes) == ["opencl"]
    assert "Python 3.13" in gpu.missing["cuda"]


@pytest.mark.parametrize(
    ("capabilities", "cuda_version", "extra"),
    [
        (["2.0"], 9010, None),
        (["3.0"], 11040, None),
        (["3.5"], 11040, "cuda11"),
        (["3.5"], 10010, None),
        (["5.0"], 13000, "cuda12"),
        (["5.0"], 11060, "cuda11"),
        (["7.0"], 13000, "cuda12"),
        (["9.0"], 12040, "cuda12"),
        (["9.0"], 13000, "cuda13"),
        (["12.0"], 13000, "cuda13"),
        (["6.1", "8.9"], 13000, "cuda12"),
        ([], 13000, None),
    ],
)
def test_card_and_driver_choose_the_cupy_together(capabilities, cuda_version, extra):
    wheel = choose_wheel(capabilities, cuda_version)
    assert (wheel and wheel.extra) == extra


@pytest.mark.parametrize("wheel", WHEELS, ids=lambda wheel: wheel.extra)
def test_each_choice_is_an_extra_of_the_package(wheel):
    assert any(each.startswith(wheel.package) for each in installer.requirements_of(wheel.extra))


@pytest.mark.parametrize(
    ("probed", "words"),
    [
        (nvidia_machine([GTX_580], cuda_version=9010), "OpenCL is this card's route"),
        (
            nvidia_machine([GTX_960M]),
            "cupy-cuda13x does not suit this card and driver. This card needs the cuda12",
        ),
        (nvidia_machine([GTX_960M], cupy_packages=[]), "CuPy is not installed"),
        (nvidia_machine([GTX_960M], cupy_packages=["cupy-cuda12x", "cupy-cuda11x"]), "break each other"),
        (nvidia_machine([GT_720], cuda_version=10010), "R460 or later"),
        (
            nvidia_machine(
                [GT_720], cuda_version=11040, cupy_packages=["cupy-cuda11x"], cupy_problem="no nvrtc"
            ),
            "CUDA Toolkit 11.8",
        ),
    ],
)
def test_a_card_without_cupy_keeps_opencl_and_is_told_the_fix(probed, words):
    [gpu] = gpus(probed)
    assert list(gpu.routes) == ["opencl"]
    assert words in gpu.missing["cuda"]
    assert gpu.facts.unreachable is None


@pytest.mark.parametrize(
    ("probed", "words"),
    [
        (ProbeResults(slots=[nvidia_slot(kernel_driver="nouveau", node=None)]), "nouveau"),
        (
            ProbeResults(
                slots=[nvidia_slot(kernel_driver=None, node=None)], cuda=ApiListing(problem=NO_DRIVER)
            ),
            "R470",
        ),
        (ProbeResults(slots=[nvidia_slot(accessible=False)]), "usermod -aG video"),
        (
            ProbeResults(
                slots=[Slot("0000:03:00.0", "AMD", "1002:73bf", "", "amdgpu", "/dev/dri/renderD128")]
            ),
            "render",
        ),
        (ProbeResults(slots=[Slot("0000:03:00.0", "AMD", "1002:73bf", "", "amdgpu")]), "rocm-opencl-icd"),
        (nvidia_machine([GTX_580], opencl=[]), "nvidia.icd"),
        (
            nvidia_machine([GTX_580], opencl=[ApiListing(problem="OpenCL crashed (Aborted)")]),
            "OpenCL crashed",
        ),
        (nvidia_machine([GTX_960M], cuda=[]), "modprobe nvidia-uvm"),
    ],
)
def test_an_unreachable_card_is_reported_with_the_fix(probed, words):
    [gpu] = gpus(probed)
    assert gpu.routes == {}
    assert words in gpu.facts.unreachable
    # A skipped case carries the advice through this filter.
    assert without_paths(gpu.facts.unreachable) == gpu.facts.unreachable


@pytest.mark.parametrize("path", ["/home/ada/venv/libnvrtc.so", r"C:\Users\ada lovelace\venv\libnvrtc.so"])
def test_a_reason_names_no_home_folder(path):
    problem = f"cannot open {path}: bad file"
    [gpu] = gpus(nvidia_machine([nvidia_card()], cupy_problem=problem, opencl=[ApiListing(problem=problem)]))
    assert gpu.facts.unreachable.count("libnvrtc.so") == 2
    assert "ada" not in gpu.facts.unreachable


@pytest.mark.parametrize(
    ("installed", "problem", "actions"),
    [
        ([], None, ["install cupy-cuda12x"]),
        (["cupy-cuda11x"], "no nvrtc", ["uninstall cupy-cuda11x", "install cupy-cuda12x"]),
        (["cupy-cuda12x"], "no nvrtc", ["install cupy-cuda12x"]),
        (["cupy-cuda11x"], None, []),
        (["cupy-cuda13x"], None, ["uninstall cupy-cuda13x", "install cupy-cuda12x"]),
        (["cupy-cuda12x"], None, []),
        (["cupy"], None, []),
    ],
)
def test_installing_cupy_first_removes_the_wrong_one(monkeypatch, installed, problem, actions):
    asked = []

    def pip(action, *packages):
        asked.extend(f"{action} {each[:12]}" for each in packages if each.startswith("cupy"))

    monkeypatch.setattr(installer, "_pip", pip)
    assert installer.install_cupy(
        nvidia_machine([GTX_960M], cupy_packages=installed, cupy_problem=problem)
    ) == bool(actions)
    assert asked == actions


CUDA_13 = {
    "cupy-cuda13x 14.3.0": ["cuda-bindings<14", 'cuda-toolkit[nvrtc]==13.*; extra == "ctk"'],
    "cuda-toolkit 13.5.1": ['nvidia-cuda-nvrtc==13.5.79.*; extra == "nvrtc"'],
    "cuda_bindings 13.5.1": [],
    "nvmath-python 1.1.0": ["cuda-bindings"],
    "nvidia_cuda_nvrtc 13.5.79": [],
    "nvidia-cublas 13.11.0.59": ["nvidia-cuda-nvrtc"],
    "nvidia-ml-py 13.620.70": [],
}
TORCH_FOR_13 = {"torch 2.16.0": ['nvidia-cublas==13.4.3.11; platform_system == "Linux"']}
TORCH_FOR_12 = {"torch 2.10.0": ["cuda-bindings==12.9.4"], "cuda-bindings 12.9.4": []}


@pytest.mark.parametrize(
    ("installed", "cuda_version", "has_nvmath", "added"),
    [
        ("cupy-cuda13x", 13000, False, {"cuda-bindings", "ml-dtypes", "nvmath-python"}),
        ("cupy-cuda13x", 13000, True, set()),
        ("cupy-cuda11x", 12040, False, {"cupy-cuda12x", "cuda-bindings", "ml-dtypes", "nvmath-python"}),
        ("cupy-cuda11x", 11080, False, set()),
        ("cupy", 13000, False, set()),
    ],
)
def test_a_working_cupy_gets_what_tensor_cores_need(
    environment, monkeypatch, installed, cuda_version, has_nvmath, added
):
    asked = environment({})
    monkeypatch.setattr(tensor_cores, "find_spec", lambda _: has_nvmath)
    probed = nvidia_machine([nvidia_card()], cuda_version=cuda_version, cupy_packages=[installed])
    assert installer.install_cupy(probed) == bool(added)
    assert {re.match(r"[\w-]+", each)[0] for each in asked.get("install", ())} == added


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Installs these packages' metadata, and returns what the installer is then asked to do."""

    def install(packages):
        for package, requirements in packages.items():
            name, version = package.split()
            lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requirements)]
            write_tree(tmp_path, {f"{name.replace('-', '_')}-{version}.dist-info/METADATA": "\n".join(lines)})
        monkeypatch.setattr(metadata, "distributions", partial(metadata.distributions, path=[str(tmp_path)]))
        asked = {}
        monkeypatch.setattr(installer, "_pip", lambda action, *names: asked.update({action: set(names)}))
        return asked

    return install


def test_cuda_13s_libraries_go_with_its_cupy(environment):
    asked = environment(CUDA_13)
    assert installer.install_cupy(nvidia_machine([GTX_960M]))
    libraries = {"nvidia-cuda-nvrtc", "nvidia-cublas", "cuda-toolkit", "cuda-bindings"}
    assert asked["uninstall"] == {"cupy-cuda13x", *libraries}
    assert asked["install"] == set(installer.requirements_of("cuda12"))


def test_libraries_that_an_earlier_swap_left_are_noticed_and_removed(environment, monkeypatch):
    compiler, build = (
        SimpleNamespace(getVersion=lambda: (13, 5)),
        SimpleNamespace(get_build_version=lambda: 12090),
    )
    cupy = SimpleNamespace(cuda=SimpleNamespace(nvrtc=compiler, driver=build))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    probed = nvidia_machine([GTX_960M], cupy_packages=["cupy-cuda12x"], cupy_problem=load_cupy().problem)
    assert "--install-cupy" in gpus(probed)[0].missing["cuda"]
    asked = environment({"nvidia-cuda-nvrtc 13.5.79": [], "nvidia-cuda-nvrtc-cu12 12.9.86": []})
    assert installer.install_cupy(probed)
    assert asked["uninstall"] == {"nvidia-cuda-nvrtc"}


def test_nothing_is_changed_that_another_package_needs(environment):
    asked = environment(CUDA_13 | TORCH_FOR_13)
    with pytest.raises(AgentError, match=r"break torch .*python -m venv"):
        installer.install_cupy(nvidia_machine([GTX_960M]))
    assert asked == {}


def test_of_two_that_suit_the_cupy_that_lives_with_other_packages_is_chosen(environment):
    asked = environment(TORCH_FOR_12)
    assert installer.install_cupy(nvidia_machine([nvidia_card()], cupy_packages=[]))
    assert asked == {"install": set(installer.requirements_of("cuda12"))}


OLD_POCL = {"type": 2, "version": "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"}
GOOD_POCL = {"type": 2, "version": "OpenCL 3.0 PoCL HSTR: pthread-x86_64-pc-linux-gnu-skylake-avx512"}


def cpu_with(*drivers):
    platforms = [opencl_platform("PoCL", each, number=number) for number, each in enumerate(drivers)]
    return identify(ProbeResults(opencl=platforms), "machine-1")[-1]


def test_a_pocl_that_cannot_compile_gives_way_to_one_that_can():
    assert cpu_with(OLD_POCL, GOOD_POCL).routes["opencl"] == "1:0"
    assert cpu_with(GOOD_POCL, OLD_POCL).routes["opencl"] == "0:0"
    alone = cpu_with(OLD_POCL)
    assert list(alone.routes) == ["cpu"]
    assert "too old" in alone.missing["opencl"]
    assert "pocl-opencl-icd" in alone.missing["opencl"]


@pytest.mark.parametrize(
    ("system", "words"), [("linux", "pocl-opencl-icd"), ("win32", "Intel's CPU Runtime"), ("darwin", "NumPy")]
)
def test_each_system_is_told_of_its_own_opencl_for_the_cpu(monkeypatch, system, words):
    monkeypatch.setattr(advice, "sys", SimpleNamespace(platform=system))
    assert words in cpu_with().missing["opencl"]
    assert "pip" not in cpu_with().missing["opencl"]


def test_windows_gets_no_linux_command(monkeypatch):
    monkeypatch.setattr(advice, "sys", SimpleNamespace(platform="win32"))
    [gpu] = gpus(nvidia_machine([GTX_960M], cuda=[]))
    assert "Device Manager" in gpu.facts.unreachable
    assert "sudo" not in gpu.facts.unreachable


@pytest.fixture
def examine(monkeypatch):
    monkeypatch.setattr(examination, "_try", lambda subject, *_: examination.Remark("ok", subject, ""))
    return lambda probed: list(examination.examine(load_settings(), probed))


@pytest.mark.parametrize(("wsl", "problems"), [(True, 0), (False, 1)])
def test_cuda_without_opencl_is_healthy_under_wsl(examine, wsl, problems):
    seen = examine(nvidia_machine([nvidia_card()], opencl=[], wsl=wsl))
    assert sum(each.level == "problem" for each in seen) == problems


@pytest.mark.parametrize(
    "probed",
    [
        ProbeResults(cuda=ApiListing(problem=NO_DRIVER)),
        nvidia_machine([GTX_960M], cuda=[], opencl=[]),
        nvidia_machine([GTX_960M], cuda_version=10010, opencl=[]),
    ],
)
def test_wsl_is_sent_to_the_windows_driver(examine, probed):
    said = " ".join(each.text for each in examine(replace(probed, wsl=True)))
    assert "driver in Windows" in said
    assert not any(linux in said for linux in ("nvidia-opencl-icd", "libcuda1", "modprobe", "dmesg"))
