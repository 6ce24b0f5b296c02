"""Serve a dashboard on this machine alone, measure the machine and show it. This is `make run`."""

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_data_path

HOST = "127.0.0.1"
START_DEADLINE = 60
SCRIPTS = Path(sysconfig.get_path("scripts"))
GPUAGENT, GPUBOARD = str(SCRIPTS / "gpuagent"), str(SCRIPTS / "gpuboard")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other options, such as --quick, go to `gpuagent run`.",
        allow_abbrev=False,
    )
    parser.add_argument("--port", type=int, default=8000, help="the first port to try")
    parser.add_argument("--no-browser", action="store_true")
    options, run_options = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    install_cupy()
    port = free_port(options.port)
    url = f"http://{HOST}:{port}"
    environment = server_environment()
    serve = [GPUBOARD, "serve", "--host", HOST, "--port", str(port), "--public"]
    with running(serve, environment) as server:
        wait_until_listening(server, port)
        measure(url, create_token(environment), run_options)
        say(f"\nThe commands gpuagent and gpuboard are in {SCRIPTS}.")
        say(f"The dashboard is at {url}. Ctrl-C stops it.")
        if not options.no_browser and has_a_screen():
            webbrowser.open(url)
        sys.exit(wait(server))


def install_cupy() -> None:
    from gpuagent import doctor
    from gpuagent.devices.survey import take_survey
    from gpuagent.errors import AgentError

    try:
        doctor.install_cupy(take_survey())
    except AgentError as error:
        say(f"{error} Going on without CUDA.")


def free_port(first: int) -> int:
    for port in range(first, first + 100):
        with contextlib.suppress(OSError, OverflowError), socket.create_server((HOST, port)):
            return port
    sys.exit(f"No port from {first} to {first + 99} is free. Choose another with --port.")


def server_environment() -> dict[str, str]:
    """Without the settings of a lab's server, whose database must not be opened to all by --public."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GPUBOARD_")
        or (name == "GPUBOARD_DATABASE_URL" and value.startswith("sqlite"))
    }


@contextlib.contextmanager
def running(
    command: list[str], environment: dict[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command, env=environment)
    try:
        yield process
    finally:
        # Ctrl-C has reached it too, and a second signal would cut its tidying short.
        for patience, insist in ((2, process.terminate), (10, process.kill)):
            try:
                process.wait(patience)
            except subprocess.TimeoutExpired:
                insist()


def wait(process: subprocess.Popen[bytes]) -> int:
    # On Windows, Ctrl-C does not interrupt a wait without a limit.
    while process.poll() is None:
        time.sleep(0.1)
    return process.returncode


def wait_until_listening(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + START_DEADLINE
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.1)
    sys.exit("The server did not start; its message is above.")


def create_token(environment: dict[str, str]) -> str:
    command = [GPUBOARD, "token", "create", "first-run", "--scope", "submit", "--replace"]
    created = subprocess.run(command, env=environment, capture_output=True, text=True)
    if created.returncode:
        sys.exit(created.stderr)
    return created.stdout.strip()


def measure(url: str, token: str, run_options: list[str]) -> None:
    """Measure with the user's exclusions and quarantine, but send from a home apart from the lab's outbox."""
    apart = {name: value for name, value in os.environ.items() if name != "GPUAGENT_CA_FILE"} | {
        "GPUAGENT_HOME": str(user_data_path("gpuboard", appauthor=False) / "first-run"),
        "GPUAGENT_SERVER": url,
        "GPUAGENT_TOKEN": token,
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = Path(folder, "runs.jsonl")
        with running([GPUAGENT, "run", "--output", str(runs), *run_options]) as agent:
            wait(agent)
        if runs.exists() and runs.stat().st_size:
            subprocess.run([GPUAGENT, "submit", str(runs)], env=apart)


def has_a_screen() -> bool:
    # Without one, `webbrowser` starts a text browser in this terminal.
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
