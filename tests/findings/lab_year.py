"""A synthetic lab that lives through a year, and knows what is true of it. It knows nothing of the server."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count, groupby, product
from operator import attrgetter
from uuid import UUID

from tests.support.runs import make_result, make_run

START = datetime(2025, 2, 1, tzinfo=UTC)
FULL_RATE = 1e11
WORKLOADS = ("gemm", "fft")
SLOTS = ("0000:01:00.0", "0000:02:00.0")
SLOW_DRIVER = 0.88
EVENTS_A_ROUND = 0.45
MOST_SICK = 2
SETTLED = 5  # Runs alike, after which the server must know.
FRESH = 40  # Runs within which a step must still be in sight.


@dataclass(frozen=True)
class Sighting:
    """What was true of a card in one run."""

    at: datetime
    machine: str
    slot: str | None
    driver: str
    speed: float
    broken: frozenset[str] = frozenset()  # The workloads that crash.
    wrong: bool = False


@dataclass(eq=False)
class SimulatedCard:
    id: str
    health: float = 1
    throttles: bool = False
    broken: frozenset[str] = frozenset()
    errs_next: bool = False
    retired: bool = False
    swept_at: datetime = START
    sightings: list[Sighting] = field(default_factory=list)

    def __str__(self):
        return f"card {self.id[-2:]}"

    @property
    def is_sick(self):
        return self.health < 1 or bool(self.broken)

    def stretches(self, *facts):
        """Its sightings, oldest first, cut wherever one of these facts changed."""
        return [list(same) for _, same in groupby(self.sightings, attrgetter(*facts))]

    @property
    def is_settled(self):
        return len(self.stretches("speed", "broken")[-1]) >= SETTLED

    @property
    def has_dropped(self):
        """Whether it has lately fallen from a level that it had held."""
        *earlier, now = self.stretches("speed", "broken")
        if not earlier or now[0].broken or earlier[-1][0].broken:
            return False
        # Going back to a level that was once its normal one only takes a gain away.
        first_held = next((stretch for stretch in earlier if len(stretch) >= SETTLED), earlier[0])
        floor = min(stretch[0].speed for stretch in (earlier[0], first_held, earlier[-1]))
        return now[0].speed < floor and len(earlier[-1]) >= SETTLED and len(now) <= FRESH


@dataclass(eq=False)
class SimulatedMachine:
    name: str
    slots: dict[str, SimulatedCard]
    drivers: list[str] = field(default_factory=lambda: ["500.good"])  # The last is installed.
    pulled: dict[str, SimulatedCard] = field(default_factory=dict)  # From slots that are still empty.
    offline_rounds: int = 0
    measures_offline: bool = False
    outbox: list[dict] = field(default_factory=list)
    last_contact: datetime = START


class SimulatedLab:
    def __init__(self, seed, period):
        self.random, self.period, self.now = random.Random(seed), period, START
        self.cards, self.shelf, self.diary = [], [], []
        self._versions = count(501)
        self._by_hand = []  # Runs outside the schedule.
        self.machines = [
            SimulatedMachine(name, {slot: self._new_card() for slot in SLOTS[:slots]})
            for name, slots in {"ant": 2, "bee": 1, "cat": 1, "dog": 1}.items()
        ]

    @property
    def installed(self):
        return [card for machine in self.machines for card in machine.slots.values()]

    @property
    def is_online(self):
        return not any(machine.offline_rounds or machine.outbox for machine in self.machines)

    def next_round(self):
        """Something may happen, and then every machine measures. Gives the runs that reach the server."""
        self.now += self.period
        # The first rounds give every machine a schedule, and every card a level.
        if self.now > START + 6 * self.period and self.random.random() < EVENTS_A_ROUND:
            self.random.choice(self._EVENTS)(self)
        arriving, self._by_hand = self._by_hand, []
        for machine in self.machines:
            machine.offline_rounds = max(machine.offline_rounds - 1, 0)
            if machine.measures_offline or not machine.offline_rounds:
                machine.outbox += [self._measure(card, machine, slot) for slot, card in machine.slots.items()]
            if not machine.offline_rounds:
                arriving += self.random.sample(machine.outbox, len(machine.outbox))
                machine.outbox, machine.last_contact = [], self.now
        return arriving

    def _new_card(self):
        self.cards.append(SimulatedCard(f"GPU-{UUID(int=len(self.cards))}"))
        return self.cards[-1]

    def _measure(self, card, machine, slot, ago=timedelta(), sizes=(1024, 2048)):
        at = self.now - ago - timedelta(seconds=self.random.uniform(1, 60))
        driver = machine.drivers[-1]
        speed = card.health * (SLOW_DRIVER if driver.endswith("slow") else 1)
        card.sightings.append(Sighting(at, machine.name, slot, driver, speed, card.broken, card.errs_next))
        flags = ["throttled"] if card.health < 1 and card.throttles else []
        results = [
            make_result(workload, size=size, status="failed")
            if workload in card.broken
            else make_result(workload, size=size, rate=FULL_RATE * speed * self._noise(), flags=flags)
            for workload, size in product(WORKLOADS, sizes)
        ]
        if card.errs_next:
            results.append(make_result("pi", status="wrong"))
            card.errs_next = False
        run = make_run(machine=machine.name, device=card.id, at=at, driver=driver, results=results)
        run["id"] = str(UUID(int=self.random.getrandbits(128)))
        run["machine"]["os"] = f"{machine.name} Linux"
        run["device"]["pci_address"] = slot
        return run

    def _noise(self):
        return self.random.gauss(1, 0.003)

    def _any_slot(self):
        return self.random.choice([(machine, slot) for machine in self.machines for slot in machine.slots])

    def _victim(self):
        """Most cards stay sound, or the sick ones would be the norm. Old trouble likes to return."""
        sick = [card for card in self.installed if card.is_sick]
        relapsing = [c for c in self.installed if any(s.speed < SLOW_DRIVER or s.broken for s in c.sightings)]
        return self.random.choice(sick if len(sick) >= MOST_SICK else self.installed + relapsing)

    def note(self, event):
        self.diary.append(f"{self.now:%d %b %H:%M} {event}")

    # The events. One that cannot happen now does nothing.

    def _slow_down(self):
        card = self._victim()
        card.health, card.throttles = card.health * 0.7, self.random.random() < 0.5
        self.note(f"{card} slows to {card.health:.2f}")

    def _crash(self):
        card = self._victim()
        card.broken = frozenset(WORKLOADS if card.broken or self.random.random() < 0.3 else ["fft"])
        self.note(f"{card} crashes in {sorted(card.broken)}")

    def _wrong_answer(self):
        card = self.random.choice(self.installed)
        card.errs_next = True
        self.note(f"{card} gives a wrong answer")

    def _repair(self):
        if sick := [card for card in self.installed + self.shelf if card.is_sick]:
            card = self.random.choice(sick)
            card.health, card.broken = 1, frozenset()
            self.note(f"{card} is repaired")

    def _swap(self):
        (one, here), (other, there) = self._any_slot(), self._any_slot()
        one.slots[here], other.slots[there] = other.slots[there], one.slots[here]
        self.note(f"{one.slots[here]} and {other.slots[there]} swap, to {one.name} and {other.name}")

    def _put_in_a_spare(self):
        places = [(m, slot) for m in self.machines for slot, card in m.slots.items() if card.is_sick]
        places += [(m, slot) for m in self.machines for slot in m.pulled]
        machine, slot = self.random.choice(places) if places else self._any_slot()
        sound = [card for card in self.shelf if not card.is_sick]
        spare = self.random.choice([*sound, None])
        if spare:
            self.shelf.remove(spare)
        else:
            spare = self._new_card()
            if sum(card.is_sick for card in self.installed) < MOST_SICK:  # It may be no better.
                faults = [(1, ()), (0.7, ()), (1, WORKLOADS)]
                [(spare.health, broken)] = self.random.choices(faults, weights=(4, 1, 1))
                spare.broken = frozenset(broken)
        if self.random.random() < 0.5:
            bench = SimulatedMachine("bench", {})
            self._by_hand.append(self._measure(spare, bench, SLOTS[0], ago=self.period / 2))
        old = machine.slots.get(slot) or machine.pulled.pop(slot)
        machine.slots[slot] = spare
        if not old.retired:
            self.shelf.append(old)
        self.note(f"{spare} ({spare.health}, {sorted(spare.broken)}) replaces {old} in {machine.name}")

    def _pull_a_card(self):
        machine = self.machines[0]
        if len(machine.slots) > 1:
            slot = self.random.choice(SLOTS)
            machine.pulled[slot] = machine.slots.pop(slot)
            self.note(f"{machine.pulled[slot]} is pulled")

    def _retire(self):
        if gone := [card for card in (*self.machines[0].pulled.values(), *self.shelf) if not card.retired]:
            gone[0].retired = True
            self.shelf = [card for card in self.shelf if not card.retired]
            self.note(f"{gone[0]} is retired")

    def _upgrade(self):
        driver = f"{next(self._versions)}.{self.random.choice(['good', 'slow'])}"
        machines = self.random.sample(self.machines, self.random.randint(1, len(self.machines)))
        for machine in machines:
            machine.drivers.append(driver)
        self.note(f"{[machine.name for machine in machines]} get {driver}")

    def _roll_back(self):
        machines = [machine for machine in self.machines if machine.drivers[-1].endswith("slow")]
        for machine in machines:
            machine.drivers.append(next(old for old in reversed(machine.drivers) if old.endswith("good")))
        self.note(f"{[machine.name for machine in machines]} roll back")

    def _upgrade_again(self):
        machine = self.random.choice(self.machines)
        if len(machine.drivers) > 1 and machine.drivers[-2].endswith("slow"):
            machine.drivers.append(machine.drivers[-2])
            self.note(f"{machine.name} gets {machine.drivers[-1]} again")

    def _go_offline(self):
        if self.is_online:
            machine = self.random.choice(self.machines)
            machine.offline_rounds = self.random.randint(2, 7)
            machine.measures_offline = self.random.random() < 0.6
            self.note(f"{machine.name} is offline, and measures: {machine.measures_offline}")

    def _sweep(self):
        machine, slot = self._any_slot()
        card = machine.slots[slot]
        if not machine.offline_rounds:
            sizes = range(3000, 3160)
            self._by_hand.append(self._measure(card, machine, slot, ago=self.period / 3, sizes=sizes))
            card.swept_at = self.now
            self.note(f"{card} sweeps")

    _EVENTS = (
        *(_slow_down, _repair, _put_in_a_spare) * 2,
        *(_crash, _wrong_answer, _swap, _pull_a_card, _retire),
        *(_upgrade, _roll_back, _upgrade_again, _go_offline, _sweep),
    )
