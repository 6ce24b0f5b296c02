import pytest

from gpuagent import doctor
from gpuagent.devices.cupy_choice import WHEELS, choose_wheel
from gpuagent.devices.nvidia import NO_DRIVER
from gpuagent.devices.pci import Slot
from gpuagent.devices.sighting import Listing
from gpuagent.devices.survey import Survey
from gpuagent.privacy import without_paths
from tests.agent.rigs import gpus, nvidia_card, nvidia_machine, nvidia_slot

GTX_580 = nvidia_card(0, "GeForce GTX 580", "2.0", 16)
GT_720 = nvidia_card(1, "GeForce GT 720", "3.5", 1)
GTX_960M = nvidia_card(2, "GeForce GTX 960M", "5.0", 5)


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
    assert doctor.requirements_of(wheel)[0].startswith(wheel.package)


@pytest.mark.parametrize(
    ("survey", "words"),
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
def test_a_card_without_cupy_keeps_opencl_and_is_told_the_fix(survey, words):
    [gpu] = gpus(survey)
    assert list(gpu.routes) == ["opencl"]
    assert words in gpu.missing["cuda"]
    assert gpu.facts.unreachable is None


@pytest.mark.parametrize(
    ("survey", "words"),
    [
        (Survey(slots=[nvidia_slot(kernel_driver="nouveau", node=None)]), "nouveau"),
        (Survey(slots=[nvidia_slot(kernel_driver=None, node=None)], cuda=Listing(problem=NO_DRIVER)), "R470"),
        (Survey(slots=[nvidia_slot(accessible=False)]), "usermod -aG video"),
        (
            Survey(slots=[Slot("0000:03:00.0", "AMD", "1002:73bf", "", "amdgpu", "/dev/dri/renderD128")]),
            "render",
        ),
        (Survey(slots=[Slot("0000:03:00.0", "AMD", "1002:73bf", "", "amdgpu")]), "rocm-opencl-icd"),
        (nvidia_machine([GTX_580], opencl=[]), "nvidia.icd"),
        (nvidia_machine([GTX_580], opencl=[Listing(problem="OpenCL crashed (Aborted)")]), "OpenCL crashed"),
        (nvidia_machine([GTX_960M], cuda=[]), "modprobe nvidia-uvm"),
    ],
)
def test_an_unreachable_card_is_reported_with_the_fix(survey, words):
    [gpu] = gpus(survey)
    assert gpu.routes == {}
    assert words in gpu.facts.unreachable
    # A skipped case carries the advice through this filter.
    assert without_paths(gpu.facts.unreachable) == gpu.facts.unreachable


@pytest.mark.parametrize("path", ["/home/ada/venv/libnvrtc.so", r"C:\Users\ada lovelace\venv\libnvrtc.so"])
def test_a_reason_names_no_home_folder(path):
    problem = f"cannot open {path}: bad file"
    [gpu] = gpus(nvidia_machine([nvidia_card()], cupy_problem=problem, opencl=[Listing(problem=problem)]))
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
    monkeypatch.setattr(doctor, "_pip", lambda action, first, *_: asked.append(f"{action} {first[:12]}"))
    assert doctor.install_cupy(
        nvidia_machine([GTX_960M], cupy_packages=installed, cupy_problem=problem)
    ) == bool(actions)
    assert asked == actions
