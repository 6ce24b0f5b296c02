"""Both programs' output, redirected under a code page that lacks the user's name."""

from tests.agent.support import SCRIPTS, execute, gpuagent
from tests.support.server import GPUBOARD, Server

NAME = "张 三"
WESTERN = {"PYTHONIOENCODING": "cp1252"}


def test_the_agent_prints_any_name(tmp_path):
    assert NAME in gpuagent("configure", "--name", NAME, **WESTERN).stdout
    assert NAME in gpuagent("submit", tmp_path / f"{NAME}.jsonl", **WESTERN).stderr


def test_the_server_prints_any_name(tmp_path):
    home = tmp_path / NAME
    home.mkdir()
    server = Server(home, command=GPUBOARD)
    server.environment |= WESTERN
    with server:
        server.token(name=NAME)
    assert NAME in server.log.read_text()
    for arguments in (("token", "list"), ("backup", home)):
        assert NAME in execute(SCRIPTS / "gpuboard", *arguments, **server.environment).stdout
    assert NAME in execute(SCRIPTS / "gpuboard", "import", home / "absent.csv", **server.environment).stderr


def test_a_file_name_that_is_no_text_is_escaped(tmp_path):
    refused = gpuagent("submit", tmp_path / "lab-\udcff.jsonl")
    assert "lab-" in refused.stderr
    assert "Traceback" not in refused.stderr
