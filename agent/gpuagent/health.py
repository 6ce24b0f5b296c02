"""Which health readings call for action. The agent's verdict and the server's findings both go by this."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuagent.report import Device, Health

REPLACE = "Replace the card."
RESET = "Reset the card with `nvidia-smi --gpu-reset`, or reboot. Replace it if this comes back."
RESEAT = "Reseat the card, and check its riser, bridge and power cables. Replace it if this comes back."

# After NVIDIA's catalogue of Xid errors. The others, such as 13, 31 and 43, are usually a program's fault.
HARDWARE_XIDS = frozenset({54, 74, 79, *range(144, 151)})
RESET_XIDS = frozenset({48, 62, 64, 95, 109, 119, 120, 140})
# A card can retire 64 at most.
MOST_RETIRED_PAGES = 60
# DCGM's limits, by PCIe generation.
REPLAYS_A_MINUTE = {3: 8, 4: 16, 5: 31}


class Symptom(NamedTuple):
    # The same for as long as the same thing is wrong, whatever its count.
    name: str
    # Completes "The card reports ...".
    reading: str
    advice: str
    # Seen only by the run during which it happened.
    is_event: bool = False


def symptoms(health: Health, device: Device) -> Iterator[Symptom]:
    """The gravest first."""
    if health.remap_failed:
        yield Symptom("remap failed", "a row of its memory that could not be remapped", REPLACE)
    if (health.retired_pages or 0) >= MOST_RETIRED_PAGES:
        yield Symptom("retired pages", f"{health.retired_pages} retired pages of memory", REPLACE)
    for xid in health.xids or ():
        if xid in HARDWARE_XIDS | RESET_XIDS:
            advice = RESEAT if xid in HARDWARE_XIDS else RESET
            yield Symptom(f"Xid {xid}", f"Xid error {xid}", advice, is_event=True)
    if health.ecc_uncorrected:
        yield Symptom("ECC", f"uncorrected ECC errors ({health.ecc_uncorrected} since its last reset)", RESET)
    if health.remap_pending:
        yield Symptom("remap pending", "a row of its memory that waits to be remapped", RESET)
    if health.retirement_pending:
        yield Symptom("retirement pending", "a page of its memory that waits to be retired", RESET)
    if (health.pcie_replays or 0) > _allowed_replays(health.watched_seconds, device):
        reading = f"{health.pcie_replays} PCIe replays in {health.watched_seconds:.0f} s"
        yield Symptom("PCIe replays", reading, RESEAT, is_event=True)


def _allowed_replays(seconds: float, device: Device) -> float:
    generation = max(device.pcie_max_generation or max(REPLAYS_A_MINUTE), min(REPLAYS_A_MINUTE))
    # A short run is allowed a whole minute's, since replays come in bursts.
    return REPLAYS_A_MINUTE[min(generation, max(REPLAYS_A_MINUTE))] * max(1, seconds / 60)
