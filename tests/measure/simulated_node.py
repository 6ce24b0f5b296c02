"""Cards for real worker processes: each computes on a PoCL device, and a stand-in answers for its NVML.

A card plants its faults in whichever process unpickles it, so this works however processes are started.
"""

import itertools
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pynvml

from gpuagent.devices import LocalDevice
from gpuagent.report import Device
from gpuagent.timing.integrity import comparer, products, ring
from gpuagent.timing.stopwatch import Stopwatch

NAME = "Simulated card"
# A healthy card at its power limit. The keys are NVML's queries, without "nvmlDeviceGet".
HEALTHY = {
    "HandleByUUID": "handle",
    "CurrentClocksThrottleReasons": 0x4,
    "Temperature": 61,
    "PowerUsage": 299_000,
    "CurrPcieLinkWidth": 16,
    "Serial": "0123456789",
    "VbiosVersion": "96.00.00.00.01",
    "TotalEccErrors": 0,
    "RemappedRows": (2, 1, 0, 0),
    "PcieReplayCounter": 5000,
}


def simulate_nvml(patch, answers, xids=()):
    """`patch` is like setattr. An answer may be a function of the query's further arguments."""

    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    events = [SimpleNamespace(eventData=xid) for xid in xids]
    for name in dir(pynvml):
        if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
            patch(pynvml, name, refuse)
    for name, value in answers.items():
        patch(
            pynvml,
            f"nvmlDeviceGet{name}",
            lambda _, *rest, value=value: value(*rest) if callable(value) else value,
        )
    patch(pynvml, "nvmlInit", lambda: None)
    patch(pynvml, "nvmlEventSetCreate", lambda: "events")
    patch(pynvml, "nvmlDeviceRegisterEvents", lambda *_: None)
    patch(pynvml, "nvmlEventSetWait_v2", lambda *_: events.pop() if events else refuse())


@dataclass(frozen=True)
class NodeCard(LocalDevice):
    nvml: dict = field(default_factory=dict)
    xids: tuple = ()
    slowness: float = 1
    errs: bool = False
    hangs: bool = False

    def __setstate__(self, state):
        self.__dict__.update(state)
        simulate_nvml(setattr, HEALTHY | self.nvml, self.xids)
        ring.SHARED_MEMORY = ring.FEWEST_BUFFERS * ring.MIB
        time_queue, compare, products_made = (
            Stopwatch.time_queue,
            comparer.Comparer.compare,
            itertools.count(),
        )

        def steady_time(*arguments):
            # The work is done. Its time is made up, since the cards share a few busy cores.
            time_queue(*arguments)
            return 1e-3 * self.slowness

        def faulty_compare(kernels, actual, *rest):
            if next(products_made) == 2:
                kernels._backend.write(actual, np.ones(1, np.float32))
                kernels._backend.finish()
            compare(kernels, actual, *rest)

        Stopwatch.time_queue = steady_time
        if self.errs:
            comparer.Comparer.compare = faulty_compare
        if self.hangs:
            turn, turns = products.Products.turn, itertools.count()
            products.Products.turn = lambda load: time.sleep(1000) if next(turns) else turn(load)


def card_facts(number, **facts):
    shared = {"name": NAME, "sm_count": 8, "pcie_max_width": 16, "pcie_max_generation": 4, "watchdog": False}
    return Device(id=f"GPU-{number}", kind="gpu", pci_address=f"0000:0{number}:00.0", **shared | facts)


def node_card(number, platform, **faults):
    """On device `number` of PoCL's platform, which POCL_DEVICES must give enough of them."""
    return NodeCard(
        card_facts(number), {"opencl": f"{platform}:{number}"}, nvml_uuid=f"GPU-{number}", **faults
    )
