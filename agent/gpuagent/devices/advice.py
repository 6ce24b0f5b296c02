"""Why a backend does not reach a card, and the exact fix. This is sent, so it names no user's path."""

import sys

from gpuagent.devices.api_device import AMD, INTEL, NVIDIA
from gpuagent.devices.cupy_choice import WHEELS, Wheel, is_too_old
from gpuagent.devices.nvidia import NO_DRIVER
from gpuagent.devices.physical_gpu import PhysicalGpu
from gpuagent.devices.probes import ProbeResults
from gpuagent.system.privacy import without_paths

_OPENCL_PACKAGES = {
    AMD: "Install ROCm's runtime (rocm-opencl-icd), or mesa-opencl-icd and set RUSTICL_ENABLE=radeonsi",
    INTEL: "Install intel-opencl-icd",
    NVIDIA: "Install the driver's OpenCL package (nvidia-opencl-icd), or register its library: "
    "`sudo mkdir -p /etc/OpenCL/vendors && "
    "echo libnvidia-opencl.so.1 | sudo tee /etc/OpenCL/vendors/nvidia.icd`",
}
_OPENCL_ON_CPU = {
    "linux": "Install your distribution's PoCL: `sudo apt install pocl-opencl-icd` on Debian and Ubuntu, "
    "or the package pocl on Fedora and Arch.",
    "win32": "Install Intel's CPU Runtime for OpenCL Applications, which runs on AMD's CPUs too.",
}
_WSL_DRIVER = (
    "WSL uses Windows' driver, and a Linux one breaks it. Install or update NVIDIA's driver in Windows, "
    "then run `wsl --update` and `wsl --shutdown` there."
)
_INSTALL_CUPY = "`gpuagent doctor --install-cupy`"


def why_no_driver(gpu: PhysicalGpu, probed: ProbeResults) -> str | None:
    """What stops every backend at once."""
    if gpu.seen_by("cuda") or gpu.seen_by("opencl"):
        return None
    if (nvml := gpu.seen_by("nvml")) and nvml.problem:
        return f"{nvml.problem}."
    slot = gpu.slot
    if slot and slot.node and not slot.accessible and not nvml:
        if gpu.vendor == NVIDIA:
            return (
                f"This user cannot open {slot.node}. If it is missing, run `sudo nvidia-smi` once; "
                "else run `sudo usermod -aG video $USER` and log in again."
            )
        return (
            f"This user cannot open {slot.node}, as is usual in a remote login. "
            "Run `sudo usermod -aG render,video $USER` and log in again."
        )
    if gpu.vendor == NVIDIA:
        return _why_no_nvidia_driver(gpu, probed)
    if slot and slot.address and not slot.kernel_driver:
        return (
            f"No kernel driver has taken the card. Install {gpu.vendor}'s driver and firmware, then reboot."
        )
    return None


def _why_no_nvidia_driver(gpu: PhysicalGpu, probed: ProbeResults) -> str:
    said = "; ".join(dict.fromkeys(filter(None, (probed.nvml.problem, probed.cuda.problem))))
    driver = gpu.slot and gpu.slot.kernel_driver
    quoted = f" ({said})" if said else ""
    not_listed = f"The NVIDIA driver does not offer the card{quoted}."
    if probed.wsl:
        return f"{not_listed} {_WSL_DRIVER}"
    if "mismatch" in said.lower():
        return f"The NVIDIA driver was upgraded while the old one is still loaded ({said}). Reboot."
    if driver == "nouveau" or (probed.cuda.problem == NO_DRIVER and not gpu.api_devices):
        state = "The card runs on nouveau" if driver == "nouveau" else "There is no NVIDIA driver"
        return (
            f"{state}. Install NVIDIA's driver and reboot: R390 for Fermi (GTX 580), R470 for Kepler "
            "(GT 720), R580 for Maxwell to Volta (GTX 960M), the current one for later cards."
        )
    if sys.platform == "win32":
        return f"{not_listed} Enable it in Device Manager, or install NVIDIA's driver for it and reboot."
    if gpu.api_devices:
        return (
            f"NVML lists the card, but CUDA does not{quoted}. Install the driver's "
            "CUDA library (libcuda1) and load its module with `sudo modprobe nvidia-uvm`."
        )
    return (
        f"{not_listed} `sudo dmesg | grep NVRM` "
        "says whether it is not loaded, is too new for the card, or has lost it. On an Optimus laptop, "
        "switch the card on with `sudo prime-select on-demand`, or start the agent with `optirun`."
    )


def why_no_cuda(gpu: PhysicalGpu, probed: ProbeResults) -> str | None:
    """None when CuPy reaches this NVIDIA card."""
    capability = gpu.facts.get("compute_capability", "")
    if is_too_old(capability):
        return f"No CuPy compiles for compute capability {capability}; OpenCL is this card's route."
    if not gpu.seen_by("cuda"):
        return _why_no_nvidia_driver(gpu, probed)
    installed = probed.cupy_packages
    wheel = next((each for each in WHEELS if [each.package] == installed), None)
    # A CuPy from conda or from source does not tell its CUDA in its name, and is taken on trust.
    if installed == ["cupy"] or (wheel and wheel.suits(capability, probed.cuda_version)):
        return probed.cupy_problem and _why_cupy_fails(probed.wheel, probed.cupy_problem)
    return _why_another_cupy(capability, probed)


def _why_cupy_fails(wheel: Wheel | None, problem: str) -> str:
    cause = without_paths(problem)
    if wheel and wheel.extra == "cuda11":
        return f"CuPy does not load ({cause}). It brings no CUDA libraries: install CUDA Toolkit 11.8."
    return f"CuPy does not load ({cause}). Install it with its CUDA libraries: {_INSTALL_CUPY}."


def _why_another_cupy(capability: str, probed: ProbeResults) -> str:
    best, installed = probed.wheel, " and ".join(probed.cupy_packages)
    if best and best.suits(capability, probed.cuda_version):
        if len(probed.cupy_packages) > 1:
            state = f"{installed} break each other"
        elif installed:
            state = f"{installed} does not suit this card and driver"
        else:
            state = "CuPy is not installed"
        return f"{state}. This card needs the {best.extra} extra ({best.package}): run {_INSTALL_CUPY}."
    oldest = [wheel for wheel in WHEELS if wheel.compiles_for(capability)][-1]
    if probed.cuda_version < oldest.oldest_driver:
        remedy = _WSL_DRIVER if probed.wsl else "Install NVIDIA's driver and reboot."
        return f"The driver is too old for CuPy, which needs R{oldest.release} or later. {remedy}"
    if best:
        return (
            f"No one CuPy suits all cards here; this one needs {oldest.package} in an environment of its own."
        )
    return f"This card and driver need {oldest.package}, which needs Python 3.13."


def why_no_opencl(vendor: str | None, probed: ProbeResults) -> str:
    if probed.wsl:
        return "WSL offers no OpenCL for this card. To measure that too, run the agent in Windows."
    if problem := _opencl_problem(probed):
        return problem
    if sys.platform == "linux" and vendor in _OPENCL_PACKAGES:
        return f"No OpenCL driver (ICD) lists the card. {_OPENCL_PACKAGES[vendor]}."
    return f"No OpenCL driver lists the card. Install the graphics driver from {vendor or 'its maker'}."


def why_no_opencl_on_cpu(probed: ProbeResults) -> str:
    unfit = next((device.problem for device in probed.opencl_devices if device.is_cpu), None)
    state = unfit or "No OpenCL driver for the CPU is installed"
    remedy = _OPENCL_ON_CPU.get(sys.platform, "This system offers none; NumPy measures the CPU.")
    return _opencl_problem(probed) or f"{state}. {remedy}"


def why_no_gpu(probed: ProbeResults) -> str:
    if probed.cuda_visible_devices is not None:
        return f"None is visible with CUDA_VISIBLE_DEVICES={probed.cuda_visible_devices!r}."
    if probed.confined:
        return (
            "None was given to this container or job. Use `docker run --gpus all` or `sbatch --gres=gpu:1`."
        )
    if probed.wsl:
        return f"WSL shows none. For an NVIDIA card: {_WSL_DRIVER} For another, run the agent in Windows."
    return "This machine has none, so only its CPU is measured."


def _opencl_problem(probed: ProbeResults) -> str | None:
    problem = next(filter(None, (platform.problem for platform in probed.opencl)), None)
    remedy = "Reinstall or remove the OpenCL driver on which `clinfo` fails."
    return problem and f"{without_paths(problem)}. {remedy}"
