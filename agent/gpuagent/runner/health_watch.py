"""Watches a card's health during a run, from a process of its own, since a dying card's driver may hang."""

from contextlib import AbstractContextManager

from gpuagent.devices import LocalDevice
from gpuagent.devices.api_device import AMD
from gpuagent.devices.health_readings import HealthSensors
from gpuagent.report import Health
from gpuagent.system.child import Channel, Child, ChildLostError
from gpuagent.system.terminal import err

PATIENCE = 15


class HealthWatch(AbstractContextManager["HealthWatch"]):
    def __init__(self, device: LocalDevice) -> None:
        self._title = device.facts.title
        has_sensors = device.nvml_uuid or device.facts.vendor == AMD
        self._child = Child(_watch, device) if has_sensors else None

    def read(self) -> Health | None:
        """Ends the watch."""
        if not self._child:
            return None
        self._child.send(None)
        try:
            health: Health | None = self._child.receive(PATIENCE)
        except ChildLostError as error:
            err.print(f"Asked for the health of {self._title}, its driver {error}.", style="yellow")
            return None
        return health

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.kill(wait=False)


def _watch(channel: Channel, device: LocalDevice) -> None:
    sensors = HealthSensors(device)
    channel.recv()
    channel.send(sensors.read())
