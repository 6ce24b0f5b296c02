"""Feeds a simulated lab's runs to a store, and holds what the server says against the truth, each round."""

import statistics
from collections import Counter
from itertools import pairwise

from gpuboard.findings.twins import twins_of
from gpuboard.placements import installed
from gpuboard.store import admin
from gpuboard.views.concerns import gather_concerns
from gpuboard.views.machine import MachineQuery, view_machine
from tests.findings.lab_year import FULL_RATE, SETTLED, START, SimulatedLab
from tests.findings.lab_year_admin import Admin
from tests.findings.lab_year_record import Record
from tests.findings.watched_lab import WatchedLab

CLEARLY_SLOWER = 0.8


class Year:
    """`tally` counts the checks that had something to check, so that a test can tell that it saw each."""

    def __init__(self, store, seed, period):
        self.store, self.truth, self.tally = store, SimulatedLab(seed, period), Counter()
        self.server = WatchedLab(store, START)
        self.admin, self.record = Admin(self, seed), Record(self, seed)
        self._was_silent = set()

    def live(self, rounds):
        for _ in range(rounds):
            self._deliver(self.truth.next_round())
            try:
                self._check()
            except AssertionError as error:
                said = [finding.summary for finding in self.current.findings]
                raise AssertionError(
                    "\n".join([f"{self.truth.now}: {error}", *self.truth.diary, *said])
                ) from error

    def _deliver(self, runs):
        self.server.now = self.truth.now
        self.server.receive(runs)
        for card in self._cards_seen():
            if (
                card.retired
                and self.truth.is_online
                and not (device := self.store.lab().device(card.id)).retired
            ):
                admin.retire_device(self.store, device, retired=True)
        self.current, self.lab = self.server.watcher.recorded(), self.store.lab()

    def _cards_seen(self):
        """A spare may come and go while its machine is off."""
        return [card for card in self.truth.cards if card.sightings]

    def _check(self):
        self.record.check()
        for machine in self.truth.machines:
            self._check_silence(machine)
        if not self.truth.is_online:  # The server cannot know everything yet.
            return
        for machine in self.truth.machines:
            self._check_holdings(machine)
            for card in machine.slots.values():
                self._check_blame(card)
                if card.is_settled:
                    self._check_faults(machine, card)
                    self._check_page(machine, card)
        for card in self._cards_seen():
            self._check_life(card)
            self.admin.check(card)
            self.record.check_relapse(card)
        self.admin.visit()

    def expect(self, what, holds, *details):
        self.tally[what] += 1
        assert holds, " ".join(map(str, (f"not so: {what}:", *details)))

    def findings(self, card, *kinds):
        about = (f for f in self.current.findings if any(device.id == card.id for device in f.devices))
        return [finding for finding in about if not kinds or finding.kind.name in kinds]

    def _check_silence(self, machine):
        missed = (self.truth.now - machine.last_contact) / self.truth.period
        said = any(
            f.kind.name == "silent" and f.concerns(f"id-{machine.name}") for f in self.current.findings
        )
        # After an outage, a schedule allows longer ones.
        if missed >= 4 and machine not in self._was_silent:
            self.expect("a silent machine is found", said, machine.name)
        elif missed <= 3:
            self.expect("a machine that reports is not silent", not said, machine.name)
        if missed and machine.offline_rounds == 1:
            self._was_silent.add(machine)
        assert not any(f.kind.name == "silent" and f.concerns("id-bench") for f in self.current.findings)

    def _check_holdings(self, machine):
        missing = [card for card in machine.pulled.values() if not card.retired]
        held = {device.id for device in installed(self.lab, f"id-{machine.name}")}
        expected = {card.id for card in (*machine.slots.values(), *missing)}
        self.expect("a machine holds its cards", held == expected, machine.name, held, expected)
        for card in missing:
            # A card that has had long pauses here is allowed another.
            times = [sighting.at for sighting in card.sightings if sighting.machine == machine.name]
            pauses = sorted(later - earlier for earlier, later in pairwise(times))
            allowed = SETTLED * self.truth.period + 2 * max(pauses, default=self.truth.period)
            if self.truth.now - times[-1] > allowed:
                self.expect("a pulled card is missed", self.findings(card, "failing"), card)

    def _check_life(self, card):
        device = self.lab.device(card.id)
        expected = [(f"id-{s[0].machine}", s[0].slot, len(s)) for s in card.stretches("machine", "slot")]
        placed = [(one.machine_id, one.slot, one.run_count) for one in device.placements]
        self.expect("placements", placed == expected, card, placed, expected)

        wrong = [sighting for sighting in card.sightings if sighting.wrong and not card.retired]
        said = self.findings(card, "wrong_answer")
        assert bool(said) == bool(wrong), ("wrong answers", card)
        if wrong:
            self.expect("a wrong answer's machine", f" in {wrong[-1].machine} " in said[0].summary, card)
        if card.retired or card in self.truth.shelf:
            self.expect("a removed card is left alone", self.findings(card) == said, card)
            twins = twins_of(self.lab, self.lab.device(self.truth.installed[0].id))
            self.expect("a removed card is no twin", device not in twins, card)

    def _check_blame(self, card):
        """No machine's system ever changes, and only some drivers are slow."""
        for finding in self.findings(card):
            assert "Linux" not in finding.summary, ("an OS change that never happened", card)
            assert "vanished" not in finding.summary, ("a card that reports has vanished", card)

    def _check_faults(self, machine, card):
        now = card.sightings[-1]
        failing = self.findings(card, "failing")
        what = "a crashing card is found" if now.broken else "a card that runs is not failing"
        self.expect(what, bool(failing) == bool(now.broken), card)

        of_speed = self.findings(card, "slow_twin", "change")
        slow = [finding for finding in of_speed if finding.effect < 0]
        others = [other for other in self.truth.installed if other is not card]
        if now.speed == 1:
            self.expect("a sound card is not slow", not slow, card)
        elif not now.broken and all(other.is_settled and not other.broken for other in others):
            usual = statistics.median(other.sightings[-1].speed for other in others)
            if now.speed < CLEARLY_SLOWER * usual and not self.truth.machines[0].pulled:
                self.expect("a card slower than its twins is found", slow, card)
        if card.has_dropped:
            self.expect("a drop is found", slow, card)
            self._check_cause(card, slow)
        if all(sighting.speed >= now.speed for sighting in card.sightings):
            self.expect("a card that never gained is not faster", slow == of_speed, card)
        for finding in failing + of_speed:
            assert finding.concerns(f"id-{machine.name}"), ("a finding in another machine", card)

    def _check_cause(self, card, slow):
        *_, before, after = card.stretches("speed")
        last, first = before[-1], after[0]
        if last.machine == first.machine and last.driver != first.driver and before[0].speed == 1:
            named = any(f"to {first.driver}" in finding.summary for finding in slow)
            self.expect("the driver that slowed it is named", named, card, first.driver)

    def _check_page(self, machine, card):
        now = card.sightings[-1]
        query = MachineQuery(device=self.lab.device(card.id).key, workload="fft", size=2048)
        concerns = gather_concerns(self.store, self.current.open)
        view = view_machine(self.lab, self.lab.machine(machine.name), query, self.store, concerns)
        figure = next(row.figure for row in view.figures if row.workload == "fft")
        if len(card.stretches("speed")[-1]) * self.truth.period.days > 9 and "fft" not in now.broken:
            share = figure.rate / FULL_RATE / now.speed
            self.expect("a figure is the present rate", abs(share - 1) < 0.02, card, share)
        machines = {sighting.at: sighting.machine for sighting in card.sightings}
        marked = [point.elsewhere or machine.name for point in view.history.points]
        self.expect("a chart's machines", marked == [machines[p.at] for p in view.history.points], card)
        assert not any("OS" in what for change in view.history.changes for what in change.what)
