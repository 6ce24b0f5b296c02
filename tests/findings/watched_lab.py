"""A server's watcher and notifier over one store, on a clock that the test moves."""

import json
from datetime import timedelta

from gpuagent import report
from gpuboard.findings import notifying
from gpuboard.findings.watcher import Watcher
from gpuboard.store.ingest import compress, ingest


class Inbox:
    """Stands where a `Receiver` would."""

    id = name = "inbox"

    def __init__(self):
        self.messages, self.is_up = [], True

    def send(self, title, body, _tone):
        if self.is_up:
            self.messages.append((title, body))
        return self.is_up

    def take(self):
        taken, self.messages = self.messages, []
        return taken

    def titles(self):
        return [title for title, _ in self.take()]


class WatchedLab:
    def __init__(self, store, now):
        self.store, self.now, self.inbox = store, now, Inbox()
        self.restart()
        notifying.subscribe(store, [self.inbox], now)

    def restart(self):
        self.watcher = Watcher(self.store, clock=lambda: self.now)

    def receive(self, runs):
        with self.store.change() as change:
            for fields in runs:
                document = json.dumps(fields).encode()
                ingest(change, report.read_run(document), compress(document), received_at=self.now)

    def deliver(self, runs):
        self.receive(runs)
        return self.watcher.recorded()

    def wait(self, seconds):
        """The notifier looks three times meanwhile."""
        for _ in range(3):
            self.now += timedelta(seconds=seconds / 3)
            notifying.tell(self.store, self.inbox, "", self.now)
