"""Whether the log beside a SQLite file is that file's.

SQLite applies whatever log it finds, and so corrupts a backup that was copied over a crashed database.
Every write therefore leaves a random stamp in the file's header, beside the stamp that it replaces. The
header reaches the file through the log, so a file's stamp is always among those in its own log.
The layouts are those of https://www.sqlite.org/fileformat2.html.
"""

import secrets
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

UNSTAMPED = 0  # As release 0.1.0 left its files.

_WITHOUT_LOG = "mode=ro&immutable=1"
_LOG_HEADER = struct.Struct(">8xI4x8s8x")  # The page size and the salt.
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # The page number and the salt.
_STAMPS = struct.Struct(">60xi4xi")  # In page 1: user_version and application_id.
_WAL_MODE_OFFSET, _WAL_MODE = 18, b"\2\2"


def beside(file: Path, ending: str) -> Path:
    return file.with_name(file.name + ending)


def connect(file: Path, options: str = "mode=rw") -> sqlite3.Connection:
    """Never creates the file."""
    # SQLite takes no host in a URI, so a Windows share keeps its name in the path.
    uri = file.absolute().as_uri().replace("file://", "file:////" if file.drive[:1] == "\\" else "file://", 1)
    return sqlite3.connect(
        f"{uri}?{options}", timeout=30, isolation_level=None, check_same_thread=False, uri=True
    )


def read_stamp(connection: sqlite3.Connection) -> int:
    [(current,)] = connection.execute("PRAGMA user_version")
    return int(current)


def stamp(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA application_id = {read_stamp(connection)}")
    connection.execute(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")


def file_stamp(file: Path) -> int | None:
    """None for what is no database."""
    # Through SQLite, since closing a file that was opened any other way drops this process's locks on it.
    with suppress(sqlite3.DatabaseError), closing(connect(file, _WITHOUT_LOG)) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # Accepts a file whose checkpoint is half done.
        return read_stamp(connection)
    return None


def log_stamps(file: Path) -> set[int]:
    stamps: set[int] = set()
    with suppress(FileNotFoundError, struct.error), beside(file, "-wal").open("rb", buffering=0) as log:
        page_size, log_salt = _LOG_HEADER.unpack(log.read(_LOG_HEADER.size))
        while True:
            page, salt = _FRAME_HEADER.unpack(log.read(_FRAME_HEADER.size))
            if salt != log_salt:  # The rest is left over from before the log was last begun.
                break
            next_frame = log.tell() + page_size
            if page == 1:
                stamps.update(_STAMPS.unpack(log.read(_STAMPS.size)))
            log.seek(next_frame)
    return stamps


def stamps_disagree(file: Path) -> bool:
    stamps = log_stamps(file)
    return bool(stamps) and file_stamp(file) not in stamps


def foreign_logs(file: Path) -> list[Path]:
    """Nobody may have the database open."""
    log, journal = beside(file, "-wal"), beside(file, "-journal")
    checks = ((journal, _has_foreign_journal), (log, _has_foreign_log))
    return [path for path, is_foreign in checks if path.exists() and path.stat().st_size and is_foreign(file)]


def _has_foreign_journal(file: Path) -> bool:
    """A file in WAL mode has no rollback journal."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        stream.seek(_WAL_MODE_OFFSET)
        return stream.read(len(_WAL_MODE)) == _WAL_MODE
    return True


def _has_foreign_log(file: Path) -> bool:
    if not file.exists() or stamps_disagree(file):
        return True
    if file_stamp(file) in log_stamps(file) - {UNSTAMPED}:
        return False
    # Without stamps, all that shows is whether the log would damage a sound file.
    return not _is_sound(file, "mode=ro") and _is_sound(file, _WITHOUT_LOG)


def _is_sound(file: Path, options: str) -> bool:
    with closing(connect(file, options)) as connection:
        return damage(connection, "integrity_check") is None


def is_damage(error: object) -> bool:
    return type(error) is sqlite3.DatabaseError  # Its subclasses are other faults.


def damage(connection: sqlite3.Connection, check: str = "quick_check") -> str | None:
    try:
        [(verdict,)] = connection.execute(f"PRAGMA {check}(1)")
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return None if verdict == "ok" else str(verdict).splitlines()[-1]
