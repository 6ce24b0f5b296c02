import socket

import pytest

from gpuagent.delivery.outbox import Outbox
from gpuagent.home import identity, settings, wsl_folders
from gpuagent.report import Machine
from gpuagent.system.privacy import digest
from tests.agent.support import a_run, write_tree

WSL_KERNEL = "6.6.87.2-microsoft-standard-WSL2"


@pytest.fixture
def start(tmp_path_factory, monkeypatch):
    """The agent's settings after a start at which the network adapter got this address."""
    monkeypatch.delenv("GPUAGENT_MACHINE_ID")

    def load(address, kernel=WSL_KERNEL, host="laptop"):
        root = tmp_path_factory.mktemp("root")
        write_tree(root, {"etc/machine-id": "image", "proc/sys/kernel/osrelease": kernel})
        write_tree(root / "sys/class/net/eth0", {"address": address, "addr_assign_type": "0", "device": ""})
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        for function in (
            identity.candidate_ids,
            wsl_folders.lasting_folder,
            wsl_folders.gather_stranded_runs,
        ):
            monkeypatch.setattr(function, "__defaults__", (root,))
        return settings.load_settings()

    return load


def old_folder(address):
    return settings._home() / "machines" / digest(address)


def queue(folder, name="laptop", kernel=WSL_KERNEL, machine_id=None):
    run = a_run()
    run.machine = Machine(id=machine_id or folder.name, name=name, os=f"Ubuntu, Linux {kernel}")
    Outbox(folder).add(run)
    return run


def test_a_restart_makes_no_new_machine(start):
    first = start("00:15:5d:00:00:01")
    assert start("00:15:5d:00:00:02").state_dir == first.state_dir
    assert start("00:15:5d:00:00:01", host="clone").machine_id != first.machine_id


def test_a_hyper_v_machine_keeps_the_id_of_its_address(start):
    assert start("00:15:5d:00:00:01", kernel="6.8.0-azure").machine_id == digest("00:15:5d:00:00:01")


def test_the_id_and_settings_in_use_at_the_upgrade_last(start):
    folder = old_folder("00:15:5d:00:00:01")
    write_tree(folder, {"settings.json": '{"name": "lab-07"}'})
    for address in ("00:15:5d:00:00:01", "00:15:5d:00:00:02"):
        loaded = start(address)
        assert (loaded.machine_id, loaded.name) == (folder.name, "lab-07")


def test_runs_that_earlier_starts_stranded_are_queued_again(start):
    first, second = old_folder("00:15:5d:00:00:01"), old_folder("00:15:5d:00:00:02")
    stranded, refused = queue(first), queue(second)
    Outbox(second).set_aside(Outbox(second).queued()[0], "too large")
    outbox = Outbox(start("00:15:5d:00:00:03").state_dir)
    assert [entry.read() for entry in outbox.queued()] == [stranded]
    assert [(entry.read(), entry.reason) for entry in outbox.aside()] == [(refused, "too large")]
    assert Outbox(first).queued() == []


@pytest.mark.parametrize("other", [{"name": "desktop"}, {"kernel": "6.8.0"}, {"machine_id": "carried"}])
def test_another_machines_outbox_in_the_same_home_is_left_alone(start, other):
    folder = old_folder("3c:ec:ef:00:00:01")
    queue(folder, **other)
    assert Outbox(start("00:15:5d:00:00:03").state_dir).queued() == []
    assert len(Outbox(folder).queued()) == 1
