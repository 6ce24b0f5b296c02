"""An admin who now and then acknowledges findings, and what must be open or quiet afterwards."""

import random
from collections import defaultdict

from gpuboard.errors import Problem
from tests.findings.lab_year import SETTLED, START

GROUPS = {"wrong_answer": "wrong", "failing": "broken", "slow_twin": "speed", "change": "speed"}


class Admin:
    def __init__(self, year, seed):
        self.year, self.random = year, random.Random(seed)
        self.acknowledged = []  # Each finding as it was then, with the time.
        self.notes = []  # Each with the machines whose repair records must keep it.
        self._page = None  # The findings of the round before, if the admin has left their page open.
        self._last = defaultdict(lambda: START)  # By card and group of kinds.

    def visit(self):
        current, stale, self._page = self.year.current, self._page, None
        if stale:
            self._press_late(stale)
        elif (chance := self.random.random()) < 0.25:
            for finding in current.open:
                if self.random.random() < 0.7:
                    self._acknowledge(finding, current.episodes[finding].seen)
        elif chance < 0.4:
            self._page = current
        elif chance < 0.45 and current.acknowledged:
            finding, action = (
                self.random.choice(current.acknowledged),
                self.random.choice(["noted", "reopened"]),
            )
            self.year.server.watcher.remark([finding.id], action, "another admin", self._note(finding))
            if action == "reopened":
                self.year.truth.note(f"reopened: {finding.summary}")
                self.year.record.reopened(finding)
                self._seen(finding, START)

    def _press_late(self, stale):
        """On a page from before the last round of runs."""
        seen = {finding.id: stale.episodes[finding].seen for finding in stale.open}
        for finding in self.year.current.open:
            if finding.id in seen:
                is_taken = self._acknowledge(finding, seen[finding.id])
                if finding.kind.name == "wrong_answer":
                    [card] = (card for card in self.year.truth.cards if card.id == finding.devices[0].id)
                    is_news = any(one.wrong and one.at > stale.context.now for one in card.sightings)
                    self.year.expect("a late button covers no later wrong answer", not (is_news and is_taken))

    def _acknowledge(self, finding, seen):
        try:
            self.year.server.watcher.acknowledge(finding.id, "admin", self._note(finding), seen)
        except Problem as problem:
            if problem.field != "seen":
                raise
            return False
        self.year.truth.note(f"acknowledged: {finding.summary}")
        self.year.record.acknowledged(finding)
        self.acknowledged.append((self.year.truth.now, finding))
        self._seen(finding, self.year.truth.now)
        return True

    def _seen(self, finding, at):
        for device in finding.devices:
            self._last[device.id, GROUPS[finding.kind.name]] = at

    def _note(self, finding):
        self.notes.append((f"note {len(self.notes)}", finding.machines))
        return self.notes[-1][0]

    def check(self, card):
        self._check_wrong_answers(card)
        if card.is_settled and card in self.year.truth.installed:
            self._check_crashes(card)
            self._check_speed(card)

    def _open(self, card, *kinds):
        return [finding for finding in self.year.findings(card, *kinds) if finding in self.year.current.open]

    def _check_wrong_answers(self, card):
        if not card.retired and (wrong := [one.at for one in card.sightings if one.wrong]):
            is_new = max(wrong) > self._last[card.id, "wrong"]
            what = "a new wrong answer is open" if is_new else "an acknowledged wrong answer stays so"
            self.year.expect(what, bool(self._open(card, "wrong_answer")) == is_new, card)

    def _check_crashes(self, card):
        *earlier, now = card.stretches("broken")
        seen = self._last[card.id, "broken"]
        if not now[0].broken:
            return
        if now[0].at > seen:
            if not earlier or now[0].broken > earlier[-1][0].broken:
                self.year.expect("a new or wider crash is open", self._open(card, "failing"), card)
        elif self._was_steady(card, now, seen) and card.swept_at <= seen:  # A sweep may fail more cases.
            alone = [finding for finding in self._open(card, "failing") if len(finding.devices) == 1]
            self.year.expect("an acknowledged crash stays so", not alone, card)

    def _check_speed(self, card):
        if not card.has_dropped:
            return
        *_, before, now = card.stretches("speed")
        seen = self._last[card.id, "speed"]
        # Whoever accepts a driver's cost on one card accepts it on the others as it is rolled out.
        accepted = any(at > before[0].at and now[0].driver in one.summary for at, one in self.acknowledged)
        if now[0].at > seen and not accepted:
            slow = [finding for finding in self._open(card, "slow_twin", "change") if finding.effect < 0]
            what = "a further drop is open" if seen > START else "a first drop is open"
            self.year.expect(what, slow, card)

    def _was_steady(self, card, stretch, since):
        """Whether the fault was plain to see by then, and the card has stayed where it was."""
        return stretch[SETTLED - 1].at < since and card.stretches("machine")[-1][0].at <= stretch[0].at
