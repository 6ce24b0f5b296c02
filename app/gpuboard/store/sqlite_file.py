"""A SQLite file in use: its locks, and whether it is still the file that was opened."""

import logging
import os
import shutil
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import filelock

from gpuboard.store import sqlite_log
from gpuboard.store.sqlite_log import beside

logger = logging.getLogger(__name__)


class FileReplacedError(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} or its log was deleted or replaced while in use. Restart the server.")


class SqliteFile:
    def __init__(self, path: Path, lock_seconds: float) -> None:
        self.path = path
        # SQLite before 3.51.3 can corrupt a file when one process checkpoints while another writes.
        self.writing = filelock.FileLock(beside(path, ".lock"), lock_seconds, poll_interval=0.002)
        self._lock_seconds = lock_seconds
        self._using: filelock.ReadWriteLock | None = None
        self._opening = threading.RLock()
        # Keeps the log from being removed. Being read-only, it never writes the log into the file.
        self._anchor: sqlite3.Connection | None = None
        self._opened: dict[Path, os.stat_result] = {}
        self._verified: tuple[int, int] | None = None

    @property
    def parts(self) -> list[Path]:
        return [beside(self.path, ending) for ending in ("", "-wal", "-shm", "-journal")]

    @property
    def writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    def open(self, *, create: bool = False) -> None:
        with self._opening:
            if self._anchor:
                return
            if create:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(filelock.Timeout), self.alone(0):
                self._set_foreign_logs_aside()
            if self._using is None:
                self._using = self._users_lock()
                self._using.acquire_read(self._lock_seconds)
            if sqlite_log.stamps_disagree(self.path):
                with self.writing:  # A writer may have begun the log anew while it was read.
                    if sqlite_log.stamps_disagree(self.path):
                        raise FileReplacedError(self.path)
            if create:
                with suppress(FileExistsError):
                    self.path.touch(0o600, exist_ok=False)  # SQLite gives its other files the same mode.
            self._set_anchor()

    def use_log(self) -> None:
        """WAL mode, in which reads do not wait for writes."""
        if beside(self.path, "-wal") in self._opened:
            return
        with self.writing, closing(sqlite_log.connect(self.path)) as connection:
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                connection.execute("PRAGMA journal_mode = MEMORY")  # The switch leaves no journal on disk.
                connection.execute("PRAGMA journal_mode = WAL")
        self._set_anchor()

    def first_stamp(self) -> None:
        """Goes straight into the file, since a log that began unstamped would fit every unstamped file."""
        with self.writing, closing(sqlite_log.connect(self.path)) as connection:
            if sqlite_log.file_stamp(self.path) == sqlite_log.UNSTAMPED:
                sqlite_log.stamp(connection)
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def verify(self) -> None:
        """Raises unless what is committed now will be found by whoever opens the path next."""
        if self._anchor is None:
            self.open()
        try:
            now = {path: path.stat() for path in self._opened}
        except OSError:
            raise FileReplacedError(self.path) from None
        if not all(os.path.samestat(now[path], opened) for path, opened in self._opened.items()):
            raise FileReplacedError(self.path)
        version = (now[self.path].st_mtime_ns, now[self.path].st_size)
        # A checkpoint changes the file, and so does a copy over it.
        if version != self._verified and not self._fits_log():
            with self.writing:
                if not self._fits_log():
                    raise FileReplacedError(self.path)
        self._verified = version

    @contextmanager
    def alone(self, timeout: float) -> Iterator[None]:
        """Keeps every other server and command out. Raises filelock.Timeout if one has the file open."""
        with closing(self._users_lock()) as lock, lock.write_lock(timeout):
            yield

    def share_access(self, other: Path) -> None:
        """Gives `other` the file's mode and owner where it may, so that sudo locks no service out."""
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(self.path, other)
            if sys.platform != "win32":
                owner = self.path.stat()
                os.chown(other, owner.st_uid, owner.st_gid)

    def set_aside(self, paths: Iterable[Path], label: str) -> Path:
        """Moves them into a new folder, under their own names so that a file and its log stay a pair."""
        prefix = f"{label}-{datetime.now(UTC):%Y%m%d-%H%M%S}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self.path.parent))
        for path in paths:
            with suppress(FileNotFoundError):
                path.rename(folder / path.name)
        return folder

    def close(self, close_connections: Callable[[], None]) -> None:
        """The last connection to close writes the log into the file, unless that is the anchor."""
        if self._anchor:
            with suppress(FileReplacedError, filelock.Timeout):
                self.verify()
                self._anchor.close()
        close_connections()
        if self._anchor:
            self._anchor.close()
        if self._using:
            self._using.close()
        self._anchor = self._using = None

    def remove_if(self, is_unwanted: Callable[[], bool]) -> None:
        """Leaves a file that somebody has open."""
        with suppress(filelock.Timeout):
            with self.alone(0):
                if not is_unwanted():
                    return
                for path in self.parts:
                    path.unlink(missing_ok=True)
            for ending in (".lock", ".users"):
                beside(self.path, ending).unlink(missing_ok=True)

    def _users_lock(self) -> filelock.ReadWriteLock:
        lock = filelock.ReadWriteLock(beside(self.path, ".users"), is_singleton=False)
        self.share_access(beside(self.path, ".users"))
        return lock

    def _set_foreign_logs_aside(self) -> None:
        if logs := sqlite_log.foreign_logs(self.path):
            folder = self.set_aside(logs, "stale-log")
            logger.warning("The log beside %s was another database's. It is now in %s.", self.path, folder)

    def _set_anchor(self) -> None:
        if self._anchor:
            self._anchor.close()
        with closing(sqlite_log.connect(self.path)) as writable:
            sqlite_log.read_stamp(writable)  # Recovers from a crash, which a read-only connection may not.
            anchor = sqlite_log.connect(self.path, "mode=ro")
            sqlite_log.read_stamp(anchor)
        self._opened = {path: path.stat() for path in (self.path, beside(self.path, "-wal")) if path.exists()}
        self._anchor = anchor

    def _fits_log(self) -> bool:
        stamp = sqlite_log.file_stamp(self.path)
        with self._opening, suppress(sqlite3.DatabaseError):
            if self._anchor and stamp == sqlite_log.read_stamp(self._anchor):
                return True
        return stamp in sqlite_log.log_stamps(self.path)
