"""Tells each address of GPUBOARD_NOTIFY what has happened to findings: once, and a burst in one message."""

import hashlib
import logging
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from gpuboard import text
from gpuboard.errors import Problem
from gpuboard.findings.kinds import KINDS
from gpuboard.settings import Settings
from gpuboard.store import Store, notices
from gpuboard.store.database import OUTAGES
from gpuboard.store.notices import Notice

logger = logging.getLogger(__name__)

# A message waits for a lull, so that a burst is one message, but not so long that a minute passes.
LULL = timedelta(seconds=10)
_LOOKS_A_LULL = 10
_LONGEST_WAIT = timedelta(seconds=35)
# A finding that wavers at its threshold is told as cleared once it has stayed so for this long.
SETTLED = timedelta(days=7)
_CLAIM = timedelta(minutes=2)  # After which another process sends what a killed one had taken.
_LONGEST_RETRY = timedelta(minutes=10)
_MOST_LISTED = 10
# What Slack, Teams or Discord would turn into a mention or a link with a text of its own.
_MARKUP = re.compile(r"(?<=[<@\]])")


class Receiver:
    """One Apprise URL. It holds secrets, so only its place and scheme are ever shown."""

    def __init__(self, place: int, address: str) -> None:
        import apprise  # Slow to import, and most labs set no address.

        # These quote addresses and answers.
        logging.getLogger("apprise").disabled = True
        logging.getLogger("urllib3").setLevel(logging.CRITICAL)
        # Its icons would be fetched from another host.
        asset = apprise.AppriseAsset(
            app_id="gpuboard", async_mode=False, image_url_mask="", image_url_logo=""
        )
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(address):
            raise Problem(400, f"GPUBOARD_NOTIFY: address {place} is not an Apprise URL that can be used.")
        self.name = f"address {place} ({address.partition('://')[0]})"
        self.id = hashlib.pbkdf2_hmac("sha256", address.encode(), b"gpuboard", 50_000).hex()

    def send(self, title: str, body: str, tone: str = "info") -> bool:
        return bool(self._apprise.notify(body, title, notify_type=tone, body_format="text"))


def receivers_of(settings: Settings) -> list[Receiver]:
    addresses = dict.fromkeys(settings.notify.get_secret_value().split() if settings.notify else ())
    return [Receiver(place, address) for place, address in enumerate(addresses, 1)]


@contextmanager
def notifying(store: Store, settings: Settings) -> Iterator[None]:
    """Each receiver has a thread, so one that is down holds up no other."""
    receivers, stopping = receivers_of(settings), threading.Event()
    if receivers:
        subscribe(store, receivers, datetime.now(UTC))

    def keep_telling(receiver: Receiver) -> None:
        while not stopping.wait(LULL.total_seconds() / _LOOKS_A_LULL):
            try:
                tell(store, receiver, settings.address, datetime.now(UTC))
            except (Problem, *OUTAGES) as error:
                logger.debug("Notifications will be sent later: %s", error)
            except Exception as error:  # Its text may hold the address.
                logger.error("Notifying %s failed: %s", receiver.name, type(error).__name__)

    threads = [threading.Thread(target=keep_telling, args=[one], daemon=True) for one in receivers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def subscribe(store: Store, receivers: Sequence[Receiver], now: datetime) -> None:
    _end_holds(store, now)  # Or a new receiver would hear of a load that ended while nobody listened.
    with store.change() as change:
        notices.subscribe(change.db, (receiver.id for receiver in receivers), now)


def tell(store: Store, receiver: Receiver, address: str, now: datetime) -> None:
    """Sends the receiver's backlog, if it is due. `address` is the dashboard's."""
    _end_holds(store, now)
    with store.database.read() as db:
        if (backlog := notices.backlog(db, receiver.id, now)) is None:
            return
    waited = now - backlog.oldest
    if now - backlog.newest < LULL and waited < _LONGEST_WAIT:
        return
    with store.database.write() as db:
        claimed = notices.claim(db, receiver.id, backlog, now, now + _CLAIM)
    if not claimed:
        return
    if receiver.send(*_message(claimed, address)):
        told_through, pause = backlog.through, timedelta()
    else:
        told_through, pause = backlog.after, min(max(waited / 4, LULL), _LONGEST_RETRY)
        logger.warning("Notifying %s failed. Trying again in %d s.", receiver.name, pause.total_seconds())
    with store.database.write() as db:
        notices.release(db, receiver.id, told_through, now + pause)


def _end_holds(store: Store, now: datetime) -> None:
    with store.database.read() as db:
        has_settled = notices.is_holding(db, "wavering", now - SETTLED)
        has_loaded = notices.is_holding(db, "load", now) and not notices.loading_machines(db, now - LULL)
    if has_settled or has_loaded:
        with store.change() as change:
            notices.let_through(change, "wavering", now - SETTLED, now)
            if has_loaded:
                notices.let_through(change, "load", now, now)


def _message(backlog: Sequence[Notice], address: str) -> tuple[str, str, str]:
    """A title, a body and a tone, from the last word on each finding."""
    opened = {notice.finding for notice in backlog if notice.action == "opened"}
    latest = list({notice.finding: notice for notice in backlog}.values())
    latest.sort(key=lambda notice: (notice.action == "cleared", list(KINDS).index(notice.kind)))

    def action(notice: Notice) -> str:
        if notice.finding not in opened:
            return notice.action
        return "opened and cleared" if notice.action == "cleared" else "opened"

    counts = Counter((KINDS[notice.kind].title, action(notice)) for notice in latest)
    parts = (f"{text.counted(count, title)} {what}" for (title, what), count in counts.items())
    entries = [
        f"{action(one).capitalize()}: {_as_text(one.summary)}\n{address}/findings/{one.finding}"
        for one in latest[:_MOST_LISTED]
    ]
    if rest := latest[_MOST_LISTED:]:
        entries.append(f"And {len(rest):,} more: {address}/findings")
    tone = "failure" if KINDS[latest[0].kind].is_grave else "warning"
    title = f"gpuboard: {text.listed(parts)}"
    return title, "\n\n".join(entries), "success" if latest[0].action == "cleared" else tone


def _as_text(summary: str) -> str:
    return _MARKUP.sub("\N{ZERO WIDTH SPACE}", summary)
