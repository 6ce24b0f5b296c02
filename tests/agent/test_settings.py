import socket
from pathlib import Path

import pytest

from gpuagent.errors import AgentError
from gpuagent.home import identity, settings
from gpuagent.home.settings import load_settings, save_login, save_settings, server_address
from tests.agent.support import write_tree

ONBOARD, ADDED, USB = "pci0/0000:00:1f.6", "pci0/0000:00:01.0", "pci0/0000:00:00.0/usb1/1-1"


@pytest.fixture
def boot(tmp_path_factory, monkeypatch):
    """Start the agent on a machine with these network adapters. All machines share one home."""

    monkeypatch.delenv("GPUAGENT_MACHINE_ID")

    def start(adapters, host="lab", image="cloned"):
        root = tmp_path_factory.mktemp("root")
        write_tree(root, {"etc/machine-id": image, "sys/class/net/lo/address": "00:00:00:00:00:00"})
        for number, (place, address) in enumerate(adapters.items()):
            folder = root / "sys/devices" / place / "net" / f"eth{number}"
            write_tree(folder, {"address": address, "addr_assign_type": "0", "device": ""})
            (root / "sys/class/net" / folder.name).symlink_to(folder)
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(settings, "candidate_ids", lambda: identity.candidate_ids(root))
        return load_settings()

    return start


def test_a_machine_keeps_its_id_through_reinstalling_renaming_and_new_adapters(boot):
    first = boot({ONBOARD: "3c:ec:ef:00:00:01"})
    later = boot({ADDED: "00:1b:21:00:00:09", ONBOARD: "3c:ec:ef:00:00:01"}, host="renamed", image="new")
    assert later.machine_id == first.machine_id


def test_clones_on_one_home_share_the_login_and_nothing_else(boot):
    first = boot({USB: "00:e0:4c:00:00:07", ONBOARD: "3c:ec:ef:00:00:01"})
    save_login("https://board.example", "secret", None)
    save_settings(name="first", labels={"room": "B12"}, exclude=["cpu"])
    second = boot({USB: "00:e0:4c:00:00:07", ONBOARD: "3c:ec:ef:00:00:02"})
    assert second.machine_id != first.machine_id
    assert second.state_dir != first.state_dir
    assert (second.name, second.labels, second.exclude, second.token) == ("lab", {}, [], "secret")
    assert boot({ONBOARD: "3c:ec:ef:00:00:01"}).labels == {"room": "B12"}


def test_virtual_machines_with_one_default_address_differ_by_name(boot):
    ids = [boot({ONBOARD: "52:54:00:12:34:56"}, host=host).machine_id for host in ("a", "b", "a")]
    assert ids[0] == ids[2] != ids[1]


def test_the_machine_is_described_without_its_user(monkeypatch):
    monkeypatch.setenv("GPUAGENT_NAME", "lab-07")
    described = load_settings().describe_machine()
    assert described.name == "lab-07"
    assert str(Path.home()) not in described.model_dump_json()


def test_a_saved_token_is_private_and_tied_to_its_server(monkeypatch):
    path = save_login("https://board.example", "secret", None)
    assert path.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("GPUAGENT_SERVER", "HTTPS://Board.example:443/")
    assert load_settings().token == "secret"
    assert "secret" not in repr(load_settings())
    for other in ("http://board.example", "https://board.example:8443", "https://other.example"):
        monkeypatch.setenv("GPUAGENT_SERVER", other)
        assert load_settings().token is None


@pytest.mark.parametrize(
    "text", [" http://lab:8000/ ", "http://LAB:8000/api/v1/runs", "http://lab:8000/#top"]
)
def test_an_address_is_understood_as_pasted(text):
    assert server_address(text) == "http://lab:8000"


@pytest.mark.parametrize(
    "text", ["lab:8000", "http://", "http://lab:port", "http://a:secret@lab", "http://[::1"]
)
def test_a_bad_address_is_a_usage_error(text):
    with pytest.raises(AgentError, match="address") as raised:
        server_address(text)
    assert raised.value.code == 2
    assert "secret" not in str(raised.value)


def test_a_damaged_login_is_named_but_not_quoted(agent_home):
    write_tree(agent_home, {"login.json": '{"token": "secret'})
    with pytest.raises(AgentError, match=r"login\.json is damaged") as raised:
        load_settings()
    assert "secret" not in str(raised.value)


def test_a_bad_name_is_refused_and_the_old_one_kept():
    save_settings(name="lab-07")
    with pytest.raises(AgentError, match="name"):
        save_settings(name="two\nlines")
    assert load_settings().name == "lab-07"
