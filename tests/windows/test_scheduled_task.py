import shutil
import sys
from pathlib import Path

from tests.windows.programs import execute

WRAPPER = Path(__file__).parents[2] / "deploy/gpuagent.cmd"


def test_the_tasks_command_passes_on_its_home_variables_and_exit_code(home):
    execute(sys.executable, "-m", "venv", "--without-pip", "venv")
    # With Python in the agent's place, the test can see what the agent would.
    Path("venv/Scripts/python.exe").rename("venv/Scripts/gpuagent.exe")
    shutil.copy(WRAPPER, home)
    proxy = "http://lab:a%40b&c!d^e@127.0.0.1:1"
    Path("environment.txt").write_text(f"HTTPS_PROXY={proxy}\nNO_PROXY=a, b\n")
    Path("show.py").write_text(
        "import os; print(os.environ['HTTPS_PROXY'], os.environ['GPUAGENT_HOME']); exit(5)"
    )
    shown = execute("cmd", "/d", "/c", "gpuagent.cmd", "-X", "utf8", "show.py", code=5)
    assert shown == f"{proxy} {home / 'home'}\n"
