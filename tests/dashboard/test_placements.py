from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuboard.placements import installed


@dataclass(eq=False)
class Device:
    id: str
    facts: SimpleNamespace
    first_run_at: int
    last_run_at: int
    run_count: int
    figures: bool
    origin: str = "measured"


@st.composite
def devices(draw):
    first, last = sorted(draw(st.tuples(st.integers(0, 12), st.integers(0, 12))))
    facts = SimpleNamespace(
        kind=draw(st.sampled_from(["gpu", "cpu"])), pci_address=draw(st.sampled_from([None, "01", "02"]))
    )
    return Device(
        draw(st.sampled_from("abcdefgh")), facts, first, last, draw(st.integers(1, 2)), draw(st.booleans())
    )


def by_comparing_every_pair(all_devices):
    left = sorted(all_devices, key=attrgetter("last_run_at"))
    for new in sorted((device for device in left if device.figures), key=attrgetter("first_run_at")):
        silent = [
            old for old in left if old.facts.kind == new.facts.kind and old.last_run_at < new.first_run_at
        ]
        gone = [old for old in left if old.id == new.id and old.last_run_at < new.last_run_at]
        gone += [
            old for old in silent if new.facts.pci_address and old.facts.pci_address == new.facts.pci_address
        ]
        if not gone and new.run_count > 1:
            gone = silent[-1:]
        left = [device for device in left if device not in gone]
    return left


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(devices(), max_size=8))
def test_one_pass_finds_what_comparing_every_pair_does(all_devices):
    lab = SimpleNamespace(devices_of=lambda _: all_devices)
    assert installed(lab, "machine") == by_comparing_every_pair(all_devices)
