"""Health readings from stand-ins for NVML and amdgpu, and which of them call for action."""

import pynvml
import pytest

from gpuagent import health
from gpuagent.devices import LocalDevice, health_readings
from gpuagent.devices.health_readings import HealthSensors
from gpuagent.report import Health
from tests.agent.support import write_tree
from tests.measure.simulated_node import HEALTHY, card_facts, simulate_nvml

CARD = LocalDevice(card_facts(1), {}, nvml_uuid="GPU-1")


def told(sensors):
    return sensors.read().model_dump(exclude_none=True, exclude={"watched_seconds"})


def test_every_reading_is_taken_and_only_new_replays_count(monkeypatch):
    def link_state(link):
        if link >= 4:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
        return int(link != 2)

    replays = iter([5000, 5003])
    answers = {
        "TotalEccErrors": lambda kind, _: 7 if kind == pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED else 1,
        "RemappedRows": (2, 1, 1, 0),
        "RetiredPages": [0x1000, 0x2000],
        "RetiredPagesPendingStatus": 0,
        "PcieReplayCounter": lambda: next(replays),
        "NvLinkState": link_state,
    }
    simulate_nvml(monkeypatch.setattr, HEALTHY | answers, xids=(31, 48, 31, 999))
    assert told(HealthSensors(CARD)) == {
        "serial": "0123456789",
        "vbios": "96.00.00.00.01",
        "ecc_corrected": 7,
        "ecc_uncorrected": 1,
        "remapped_rows": 3,
        "remap_pending": True,
        "remap_failed": False,
        "retired_pages": 4,
        "retirement_pending": False,
        "pcie_replays": 3,
        "nvlinks_up": 3,
        "nvlinks_down": 1,
        "xids": [31, 48],
    }


def test_refusals_and_nonsense_are_no_readings(monkeypatch):
    nonsense = {
        "HandleByUUID": "handle",
        "TotalEccErrors": 2**64 - 1,
        "Serial": "\0",
        "PcieReplayCounter": -1,
    }
    simulate_nvml(monkeypatch.setattr, nonsense)
    assert told(HealthSensors(CARD)) == {"xids": []}
    simulate_nvml(monkeypatch.setattr, {})
    assert HealthSensors(CARD).read() is None


def test_a_card_that_falls_off_the_bus_keeps_its_serial_and_tells_why(monkeypatch):
    simulate_nvml(monkeypatch.setattr, HEALTHY)
    sensors = HealthSensors(CARD)
    simulate_nvml(monkeypatch.setattr, {}, xids=[79])
    assert told(sensors).items() >= {"serial": "0123456789", "xids": [79], "pcie_replays": 0}.items()


def test_a_radeon_is_read_from_sysfs(tmp_path, monkeypatch):
    files = {
        "vbios_version": "113-D67301\n",
        "ras/umc_err_count": "ue: 2\nce: 9\n",
        "pcie_replay_count": "40",
    }
    write_tree(tmp_path / "bus/pci/devices/0000:01:00.0", files)
    monkeypatch.setattr(health_readings, "Path", lambda _: tmp_path)
    expected = {"vbios": "113-D67301", "ecc_corrected": 9, "ecc_uncorrected": 2, "pcie_replays": 0}
    assert told(HealthSensors(LocalDevice(card_facts(1), {}))) == expected


@pytest.mark.parametrize(
    ("readings", "advice"),
    [
        ({"remap_failed": True}, [health.REPLACE]),
        ({"retired_pages": 60}, [health.REPLACE]),
        ({"remap_pending": True}, [health.RESET]),
        ({"retirement_pending": True}, [health.RESET]),
        ({"ecc_uncorrected": 1}, [health.RESET]),
        ({"xids": [79, 119, 150]}, [health.RESEAT, health.RESET, health.RESEAT]),
        ({"pcie_replays": 17, "watched_seconds": 60}, [health.RESEAT]),
        ({"pcie_replays": 16, "watched_seconds": 2}, []),
        ({"pcie_replays": 100, "watched_seconds": 600}, []),
        (
            {"xids": [13, 31, 32, 43, 45, 69], "ecc_corrected": 900, "remapped_rows": 8, "retired_pages": 5},
            [],
        ),
    ],
)
def test_which_readings_call_for_action(readings, advice):
    assert [symptom.advice for symptom in health.symptoms(Health(**readings), CARD.facts)] == advice
