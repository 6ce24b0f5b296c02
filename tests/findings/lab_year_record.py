"""What a simulated year must leave in the repair records, and what somebody must be told of it."""

import random
import re

from gpuboard.store import episodes as stored
from tests.findings.lab_year import SETTLED

_ENTRY = re.compile(r"^([A-Z][a-z ]+): .*\n/findings/(\w+)$", re.MULTILINE)


class Record:
    def __init__(self, year, seed):
        self.year, self.random = year, random.Random(f"record {seed}")
        self._live, self._quiet = {}, set()  # Episodes by id, and the ids of the acknowledged ones.
        self._clearings = {}  # How often each episode has cleared.
        self._owed = {}  # By finding, whether the news that has yet to be sent is that it has cleared.
        self._wavering = set()  # Findings whose news may wait.
        self._spells = {}  # By card and fault: when it last began, and the episodes of that card alone then.

    def acknowledged(self, finding):
        self._quiet.add(self.year.current.episodes[finding].id)

    def reopened(self, finding):
        self._quiet.discard(self.year.current.episodes[finding].id)
        self._owed[finding.id] = False

    def check(self):
        self._note_news()
        self._check_messages()
        if self.random.random() < 0.05:
            self._check_restart()
            self.check_records()

    def _note_news(self):
        before, self._live = self._live, {one.id: one for one in self.year.current.episodes.values()}
        for episode in (before[gone] for gone in before.keys() - self._live.keys()):
            self._clearings[episode.id] = self._clearings.get(episode.id, 0) + 1
            self._owe(episode, has_cleared=True, wavers=self._clearings[episode.id] > 1)
        for episode in self._live.values():
            if episode.id not in before:
                self._owe(episode, wavers=self._clearings.get(episode.id, 0) > 1)
            elif episode.events[-1].action == "worsened" and episode.events[-1].at == self.year.truth.now:
                self._owe(episode)
            elif episode.id in self._quiet:
                self.year.expect("only a worsening ends an acknowledgement", episode.acknowledged, episode)
            if not episode.acknowledged:
                self._quiet.discard(episode.id)

    def _owe(self, episode, has_cleared=False, wavers=False):
        self._owed[episode.finding] = has_cleared
        (self._wavering.add if wavers else self._wavering.discard)(episode.finding)

    def _check_messages(self):
        server, expect = self.year.server, self.year.expect
        was_up, server.inbox.is_up = server.inbox.is_up, self.random.random() > 0.1
        server.wait(45)
        if not server.inbox.is_up:
            return
        messages = server.inbox.take()
        expect("a round is one message at most", len(messages) <= 1, messages)
        body = "".join(body for _, body in messages)
        told = {finding: action.endswith("leared") for action, finding in _ENTRY.findall(body)}
        for finding, has_cleared in told.items():
            owed = self._owed.pop(finding, None)
            if finding not in self._wavering:
                expect("a message has true news", owed is has_cleared, finding, body)
        untold = set() if " more: " in body else self._owed.keys() - self._wavering
        if told:
            self.year.tally["news is told in a minute" if was_up else "news is told after an outage"] += 1
        assert not untold, ("nobody was told of", untold, body)
        self._owed = {finding: news for finding, news in self._owed.items() if finding in self._wavering}

    def _check_restart(self):
        """Another process, which knows only what is stored, has nothing to add."""
        year = self.year
        year.server.restart()
        year.server.now, revision = year.truth.now, year.store.lab().revision
        episodes = {one.id: one for one in year.server.watcher.recorded().episodes.values()}
        year.expect(
            "a restart changes nothing", (episodes, revision) == (self._live, year.store.lab().revision)
        )

    def check_records(self):
        year = self.year
        with year.store.database.read() as db:
            records = {machine: stored.of_machine(db, machine) for machine in year.lab.machines}
        kept = {one.id: one for record in records.values() for one in record}
        year.expect("every episode is kept", kept.keys() == {*self._live, *self._clearings})
        assert {id_ for id_, one in kept.items() if one.cleared_at is None} == self._live.keys()
        for note, machines in year.admin.notes:
            for machine in machines:
                notes = [event.text for episode in records[machine.id] for event in episode.remarks]
                year.expect("a repair record has each note once", notes.count(note) == 1, note, machine.name)

    def check_relapse(self, card):
        """After a card has been plainly sound, its next fault is a new episode."""
        if not card.is_settled:
            return
        for fact, sound, kinds in (
            ("speed", 1, ("slow_twin", "change")),
            ("broken", frozenset(), ("failing",)),
        ):
            *earlier, now = card.stretches(fact)
            if getattr(now[0], fact) == sound:
                continue
            own = {
                self.year.current.episodes[finding].id
                for finding in self.year.findings(card, *kinds)
                if len(finding.devices) == 1 and (finding.effect or 0) <= 0
            }
            last_seen, old = self._spells.get((card, fact), (now[-1].at, set()))
            if own and any(self._shows_sound(stretch, fact, sound, last_seen) for stretch in earlier):
                self.year.expect(f"a relapse in {fact} is a new episode", own.isdisjoint(old), card)
            if own:
                self._spells[card, fact] = now[-1].at, own

    @staticmethod
    def _shows_sound(stretch, fact, sound, since):
        runs = [one for one in stretch if one.at > since and not one.broken]
        return getattr(stretch[0], fact) == sound and len(runs) >= SETTLED
