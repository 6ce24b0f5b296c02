"""A home that version 0.1.0 wrote. Never edit its files.

Its runs are real ones of a CPU, of which the last was killed. The two cards were simulated.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gpuagent.devices.exclusions import excluded_backends
from gpuagent.devices.probes import ProbeResults
from gpuagent.errors import Exit
from gpuagent.home.settings import has_own_server, load_settings
from gpuagent.runner.quarantine import Quarantine
from tests.agent.rigs import gpu_uuid, gpus, nvidia_card, nvidia_machine, nvidia_slot
from tests.agent.support import ONE_CASE, ScriptedServer, gpuagent

RELEASED = Path(__file__).with_name("home-0.1.0")
MACHINE = RELEASED / "machines/released"
SLOTS = [nvidia_slot(0), nvidia_slot(1)]


@pytest.fixture
def settings(agent_home, monkeypatch):
    shutil.copytree(RELEASED, agent_home)
    monkeypatch.setenv("GPUAGENT_MACHINE_ID", MACHINE.name)
    return load_settings()


def test_the_login_and_the_settings_are_read(settings):
    assert (settings.server, settings.token) == ("https://gpuboard.example", "not-a-real-token")
    assert has_own_server()
    assert (settings.name, settings.labels) == ("lab-07", {"room": "B12"})


def test_exclusions_and_the_quarantine_still_apply(settings):
    devices = gpus(nvidia_machine([nvidia_card(0), nvidia_card(1)]), settings.machine_id)
    assert [excluded_backends(each, devices, settings.exclude) for each in devices] == [{"opencl"}, set()]
    quarantine = Quarantine(settings.state_dir)
    assert quarantine.reason(devices[0].facts, "cuda") is None
    assert "it hung in gemm" in quarantine.reason(devices[1].facts, "cuda")


def test_cards_that_lose_their_driver_are_remembered(settings):
    lost = gpus(replace(ProbeResults(), slots=SLOTS), settings.machine_id, settings.state_dir)
    assert [(each.facts.id, each.facts.sm_count) for each in lost] == [(gpu_uuid(0), 132), (gpu_uuid(1), 132)]


def test_queued_set_aside_and_interrupted_runs_arrive_unchanged(settings):
    queued, aside = json.loads(gpuagent("outbox", "--json").stdout)
    assert (queued["state"], aside["state"]) == ("queued", "set aside")
    assert "422" in aside["reason"]
    assert "Recovered an interrupted run" in gpuagent("run", *ONE_CASE).stderr
    with ScriptedServer() as server:
        sent = gpuagent("outbox", "--resend", GPUAGENT_SERVER=server.url, GPUAGENT_TOKEN="any")
    assert sent.returncode == Exit.DONE
    written = [path.read_bytes().splitlines()[-1] for path in MACHINE.glob("*/*.json*")]
    assert len(written) == 3
    assert sorted(server.requests) == sorted(written)
