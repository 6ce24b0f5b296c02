"""Tells graphics that are part of the processor or chipset from a card, without asking any driver."""

from gpuagent.devices.api_device import AMD, INTEL, NVIDIA
from gpuagent.devices.pci import Slot

# First and last PCI device numbers, from the PCI ID database. Makers number the two kinds apart.
_INTEGRATED = {
    # Kaveri and every Ryzen; the RS780, Llano and RS880; the A and E series.
    AMD: ((0x1100, 0x1FFF), (0x9610, 0x964F), (0x9710, 0x971F), (0x9800, 0x99FF)),
    # The nForce and ION chipsets.
    NVIDIA: ((0x0240, 0x0247), (0x03D0, 0x03D6), (0x0531, 0x053E), (0x07E0, 0x07E5), (0x0840, 0x08A5)),
}
# Ponte Vecchio, DG1, Alchemist (twice) and Battlemage.
_INTEL_CARDS = ((0x0BD0, 0x0BDB), (0x4905, 0x4909), (0x4F80, 0x4F8F), (0x5690, 0x56FF), (0xE200, 0xE2FF))
_INTEL_PLACE = "0000:00:02."


def is_integrated(slot: Slot) -> bool:
    if slot.vendor != INTEL:
        return _is_among(slot, _INTEGRATED[slot.vendor])
    return slot.address.startswith(_INTEL_PLACE) if slot.address else not _is_among(slot, _INTEL_CARDS)


def _is_among(slot: Slot, ranges: tuple[tuple[int, int], ...]) -> bool:
    number = int(slot.model.partition(":")[2] or "0", 16)
    return any(first <= number <= last for first, last in ranges)
