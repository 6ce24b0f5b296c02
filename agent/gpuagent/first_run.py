"""Makes this machine ready for `gpuboard start`, which passes its address, and pipes in a token."""

import sys

from gpuagent import doctor
from gpuagent.devices.survey import take_survey
from gpuagent.errors import AgentError
from gpuagent.settings import has_own_server, load_settings, save_login
from gpuagent.terminal import err


def log_in(url: str, token: str) -> None:
    """So that the commands which the pages suggest report to them. A lab's login is never replaced."""
    if has_own_server():
        err.print(f"`gpuagent submit` still reports to {load_settings().server}, not to this dashboard.")
    else:
        save_login(url, token, None, provisional=True)


def install_cupy() -> None:
    try:
        doctor.install_cupy(take_survey())
    except AgentError as error:
        err.print(f"{error} Going on without CUDA.", style="yellow")


if __name__ == "__main__":
    try:
        log_in(sys.argv[1], sys.stdin.read())
        install_cupy()
    except AgentError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
