"""The steps of `gpuboard start` that belong to the agent: `install-server`, and `prepare URL <token`."""

import sys

from gpuagent.devices.probes import probe_apis
from gpuagent.doctor import installer
from gpuagent.errors import AgentError
from gpuagent.home.settings import has_own_server, load_settings, save_login
from gpuagent.system.terminal import err


def prepare(url: str) -> None:
    """Log in, so that the commands on the pages report to them. A lab's login is never replaced."""
    if has_own_server():
        err.print(f"`gpuagent submit` still reports to {load_settings().server}, not to this dashboard.")
    else:
        save_login(url, sys.stdin.read(), None, provisional=True)
    try:
        installer.install_cupy(probe_apis())
    except AgentError as error:
        err.print(f"{error} Going on without CUDA.", style="yellow")


if __name__ == "__main__":
    try:
        match sys.argv[1:]:
            case ["install-server"]:
                installer.install_server()
            case ["prepare", address]:
                prepare(address)
    except AgentError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
