"""Installs CuPy or the server into the environment that the agent runs in."""

import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
from typing import Literal

from gpuagent.devices.cuda_packages import broken_by, in_the_way_of
from gpuagent.devices.cupy_choice import WHEELS, Wheel, choose_wheel
from gpuagent.devices.probes import ProbeResults
from gpuagent.errors import AgentError
from gpuagent.system.terminal import err
from gpuagent.workloads.tensor_cores import FIRST_CAPABILITY, missing_packages


def install_server() -> None:
    err.print("Installing the server, which the base install leaves out.")
    _pip("install", *requirements_of("server"))


def install_cupy(probed: ProbeResults) -> bool:
    """Leave this environment with the one CuPy that suits the cards. Says whether anything was installed."""
    wheel, installed = probed.wheel, probed.cupy_packages
    has_tensor_cores = any(float(each) >= min(FIRST_CAPABILITY.values()) for each in probed.capabilities)
    if has_tensor_cores and installed == ["cupy-cuda11x"]:
        # It cannot reach them, so that it works is no reason to keep it.
        wheel = choose_wheel(probed.capabilities, probed.cuda_version)
    if wheel is None:
        return False
    missing = missing_packages() if has_tensor_cores and wheel.extra != "cuda11" else []
    if installed == ["cupy"]:
        if missing:
            err.print(f"This CuPy came from conda or from source. Add {' and '.join(missing)} the same way.")
        return False
    if installed == [wheel.package] and not probed.cupy_problem:
        if missing:
            err.print(f"Installing {' and '.join(missing)} for this machine's tensor cores.")
            _pip("install", *(each for each in requirements_of(wheel.extra) if wheel.package not in each))
        return bool(missing)
    wheel = _harmless_choice(wheel, probed)
    err.print(f"Installing {wheel.package} for this machine's cards. It may be a download of over 1 GB.")
    wrong_cupy = installed if installed != [wheel.package] else []
    if unwanted := [*wrong_cupy, *in_the_way_of(wheel)]:
        _pip("uninstall", *unwanted)
    _pip("install", *requirements_of(wheel.extra))
    return True


def _harmless_choice(best: Wheel, probed: ProbeResults) -> Wheel:
    """A CuPy as good as `best` that breaks none of the user's other packages."""
    if not (victims := broken_by(best)):
        return best
    harmless = [wheel.package for wheel in WHEELS if wheel.extra != "cuda11" and not broken_by(wheel)]
    other = choose_wheel(probed.capabilities, probed.cuda_version, harmless)
    if other and other.package in harmless:
        return other
    raise AgentError(
        f"The cards need {best.package}, which would break {', '.join(victims)} in this environment: "
        "they use different versions of CUDA. Nothing was changed. Make a new environment with "
        "`python -m venv`, install gpuboard in it, and run `gpuagent doctor --install-cupy` there."
    )


def requirements_of(extra: str) -> list[str]:
    """The extra's own requirements. Asking an index for gpuboard[extra] would find a stranger's package."""
    declared = (line.partition(";") for line in importlib.metadata.requires("gpuboard") or ())
    return [requirement.strip() for requirement, _, marker in declared if f"'{extra}'" in marker]


def _pip(action: Literal["install", "uninstall"], *packages: str) -> None:
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", action, *(["--yes"] if action == "uninstall" else [])]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", action, "--python", sys.executable]
    else:
        raise AgentError(f"Neither pip nor uv is here. With your installer, {action} {' '.join(packages)}")
    if subprocess.run([*command, *packages], stdout=sys.stderr).returncode:
        raise AgentError(f"Could not {action} {' '.join(packages)}; the installer's message is above.")
    importlib.invalidate_caches()
