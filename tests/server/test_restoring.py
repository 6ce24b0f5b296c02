"""A SQLite file that is deleted, replaced, restored or rescued."""

import gzip
import os
import random
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from gpuboard.store import Store, admin
from gpuboard.store.backups import back_up
from gpuboard.store.database import address_of
from gpuboard.store.sqlite_file import FileReplacedError
from tests.server.support import CARD, contents, error_of
from tests.support.runs import make_run, store_runs
from tests.support.server import GPUBOARD, Server, Service, environment

FORMAT_1 = gzip.decompress((Path(__file__).parent / "format_1" / "gpuboard.db.gz").read_bytes())


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data #1").mkdir()
    return tmp_path / "data #1" / "lab.db"


def log_of(file):
    return Path(f"{file}-wal")


def add(store, *machines):
    for machine in machines:
        store_runs(store, [make_run(machine=machine)])


def backup_of(file, target):
    target.touch()
    back_up(address_of(file), target)
    return target


def crash_copy(file, target):
    """What a crash would leave. Another process copies, since closing the file here would drop its locks."""
    for source, copy in ((file, target), (log_of(file), log_of(target))):
        subprocess.run(["cp", source, copy], check=True)
    return target


def ask(file, query):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(query).fetchone()[0]


def machines_in(file):
    with Store(address_of(file), create=False) as store:
        names = {machine.name for machine in store.lab().machines.values()}
    assert ask(file, "PRAGMA integrity_check") == "ok"
    return names


def crashed_format_1(tmp_path, target):
    """A price is only in the log, which has no stamps."""
    (live := tmp_path / "old.db").write_bytes(FORMAT_1)
    with closing(sqlite3.connect(live, isolation_level=None)) as db:
        db.execute("UPDATE prices SET usd = 46")
        return crash_copy(live, target)


def cp(source, target):
    subprocess.run(["cp", source, target], check=True)


HARMS = {
    "folder deleted": lambda file, _: shutil.rmtree(file.parent),
    "file deleted": lambda file, _: file.unlink(),
    "log deleted": lambda file, _: log_of(file).unlink(),
    "emptied": lambda file, _: os.truncate(file, 0),
    "renamed over": lambda file, backup: backup.replace(file),
    "copied over": lambda file, backup: cp(backup, file),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_server_whose_file_is_taken_away_answers_503(file, tmp_path, harm):
    with Service(address_of(file)) as service:
        service.post(make_run(machine="early"))
        backup = backup_of(file, tmp_path / "backup.db")
        service.post(make_run(machine="late"))
        HARMS[harm](file, backup)
        error_of(service.client.post("/api/v1/runs", json=make_run()), 503)
        error_of(service.client.get("/healthz"), 503)
    if harm.endswith("over"):
        assert machines_in(file) == {"early"}


def test_a_copy_over_a_file_with_an_empty_log_is_noticed(file, tmp_path):
    with Store(address_of(file)) as store:
        add(store, "early")
        backup = backup_of(file, tmp_path / "backup.db")
        add(store, "late")
    with Store(address_of(file)) as store:
        assert log_of(file).stat().st_size == 0
        cp(backup, file)
        with pytest.raises(FileReplacedError):
            add(store, "lost")
    assert machines_in(file) == {"early"}


def test_a_write_fails_if_the_file_goes_meanwhile_and_works_once_it_is_back(file, tmp_path):
    with Store(address_of(file)) as store:
        with pytest.raises(FileReplacedError), store.change():
            file.rename(tmp_path / "away")
        (tmp_path / "away").rename(file)
        add(store, "kept")
    assert machines_in(file) == {"kept"}


def test_a_command_does_not_mix_a_new_file_with_a_running_servers_log(file, gpuboard):
    with Service(url := address_of(file)):
        file.unlink()
        assert "Restart the server" in gpuboard(url, "token", "create", "a", "--scope", "read", code=1).err
        assert not file.exists()


def test_after_any_crash_a_file_keeps_its_own_log_and_a_backup_gets_none(file, tmp_path):
    chance, names, backups = random.Random(1), set(), []
    with Store(address_of(file)) as store, Store(address_of(file)) as other:
        for step in range(12):
            add(chance.choice([store, other]), f"m{step}")
            names.add(f"m{step}")
            backups.append((backup_of(file, tmp_path / f"backup-{step}.db"), set(names)))
            if chance.random() < 0.4:
                ask(file, f"PRAGMA wal_checkpoint({chance.choice(['PASSIVE', 'TRUNCATE'])})")
            if chance.random() < 0.5:
                admin.set_price(store, CARD, step + 1)
            assert machines_in(crash_copy(file, tmp_path / f"own-{step}.db")) == names
            backup, expected = chance.choice(backups)
            cp(backup, crashed := crash_copy(file, tmp_path / f"mixed-{step}.db"))
            assert machines_in(crashed) == expected
        assert contents(store.lab()) == contents(other.lab())


def test_a_crash_in_a_checkpoint_keeps_the_log(file, tmp_path):
    with Store(address_of(file)) as store:
        add(store, "a", "b")
        crashed = crash_copy(file, tmp_path / "crashed.db")
    crashed.write_bytes(file.read_bytes()[:8192])
    assert machines_in(crashed) == {"a", "b"}


def test_the_log_of_a_crashed_format_1_database_is_kept(file, tmp_path):
    with Store(address_of(crashed_format_1(tmp_path, file))) as store:
        assert store.lab().prices == {CARD: 46}


def test_a_format_1_backup_gets_no_later_log(file, tmp_path):
    with Store(address_of(live := tmp_path / "live.db")) as store:
        add(store, "a")
        crash_copy(live, file)
    file.write_bytes(FORMAT_1)
    assert machines_in(file) == {"window-desk"}
    assert len(list(file.parent.glob("stale-log-*/lab.db-wal"))) == 1


def test_a_format_1_backup_is_not_broken_by_a_format_1_log(file, tmp_path):
    (live := tmp_path / "old.db").write_bytes(FORMAT_1)
    with closing(sqlite3.connect(live, isolation_level=None)) as db:
        for statement in (
            "INSERT INTO prices VALUES (hex(randomblob(9000)), 1)",
            "PRAGMA wal_checkpoint",
        ) * 2:
            db.execute(statement)
        db.execute("INSERT INTO prices VALUES (hex(randomblob(9000)), 1)")
        crash_copy(live, file)
    file.write_bytes(FORMAT_1)
    assert machines_in(file) == {"window-desk"}


def test_a_stale_rollback_journal_is_not_applied(file, tmp_path):
    with closing(sqlite3.connect(other := tmp_path / "other.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA cache_size = 1; CREATE TABLE t (x); BEGIN; INSERT INTO t VALUES (zeroblob(99999))"
        )
        cp(f"{other}-journal", f"{file}-journal")
    file.write_bytes(FORMAT_1)
    assert machines_in(file) == {"window-desk"}


def test_restore_waits_for_the_server_to_stop_and_keeps_what_it_replaces(file, gpuboard, tmp_path):
    with Server(tmp_path, database_url=(url := address_of(file))) as server:
        server.store.close()
        server.post(make_run(machine="early"))
        backup = gpuboard(url, "backup", f"{tmp_path}/backups/").out.strip()
        server.post(make_run(machine="late"))
        assert "Stop it first" in gpuboard(url, "restore", backup, code=1).err
        server.stop(signal.SIGKILL)
    file.chmod(0o640)
    before = Path(backup).read_bytes()
    said = gpuboard(url, "restore", backup).err
    [kept] = file.parent.glob("replaced-*")
    assert str(kept) in said
    assert machines_in(file) == {"early"}
    assert machines_in(kept / file.name) == {"early", "late"}
    assert file.stat().st_mode & 0o777 == 0o640
    assert [path.read_bytes() for path in Path(backup).parent.iterdir()] == [before]


@pytest.mark.parametrize("present", [None, b"damaged" * 999])
def test_restore_needs_no_sound_database_and_takes_a_files_own_log(file, gpuboard, tmp_path, present):
    if present:
        file.write_bytes(present)
    gpuboard(address_of(file), "restore", crashed_format_1(tmp_path, tmp_path / "crashed.db"))
    assert ask(file, "SELECT usd FROM prices") == 46
    assert [kept.read_bytes() for kept in file.parent.glob("replaced-*/lab.db")] == [present] * bool(present)


def test_restore_refuses_what_is_no_sound_backup(file, gpuboard, tmp_path):
    with Store(url := address_of(file)) as store:
        add(store, "kept")
    newer = backup_of(file, tmp_path / "newer.db")
    with closing(sqlite3.connect(newer)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    before, backup = sorted(file.parent.iterdir()), tmp_path / "backup.db"
    for content, reason in (
        (b"", "no gpuboard database"),
        (gpuboard(url, "export").out.encode(), "gpuboard import"),
        (FORMAT_1[:20_000], "malformed"),
        (FORMAT_1[:-4096] + bytes(4096), "damaged"),
        (newer.read_bytes(), "newer release"),
    ):
        backup.write_bytes(content)
        assert reason in gpuboard(url, "restore", backup, code=1).err
    assert "no file" in gpuboard(url, "restore", tmp_path / "typo.db", code=1).err
    assert "itself" in gpuboard(url, "restore", file, code=1).err
    assert "pg_restore" in gpuboard("postgresql://me@127.0.0.1:1/lab", "restore", backup, code=1).err
    assert sorted(file.parent.iterdir()) == before
    assert machines_in(file) == {"kept"}


def test_a_backup_or_a_restore_by_root_locks_nobody_out(file, gpuboard, tmp_path):
    file.write_bytes(FORMAT_1)
    file.chmod(0o660)
    if os.geteuid() == 0:
        shutil.chown(file, "nobody")
    owner = file.owner()
    for action in ("backup", "restore"):
        gpuboard(address_of(file), action, tmp_path / "backup.db")
        left = [path for path in file.parent.iterdir() if path.is_file()]
        assert {(path.owner(), path.stat().st_mode & 0o777) for path in left} == {(owner, 0o660)}


def test_a_name_that_ends_in_a_slash_is_never_a_file(service, gpuboard, tmp_path):
    url = service.database_url
    assert Path(gpuboard(url, "backup", f"{tmp_path}/nightly/").out.strip()).parent == tmp_path / "nightly"
    assert "no folder" in gpuboard(url, "backup", f"{tmp_path}/unmounted/nightly/", code=1).err
    assert "folder" in gpuboard(url, "export", f"{tmp_path}/unmounted/", code=1).err
    assert not (tmp_path / "unmounted").exists()
    (tmp_path / "taken").touch()
    assert "is a file" in gpuboard(url, "backup", f"{tmp_path}/taken/", code=1).err


def test_backup_and_export_do_not_upgrade_their_source(file, gpuboard, tmp_path):
    file.write_bytes(FORMAT_1)
    gpuboard(address_of(file), "backup", tmp_path / "backup.db")
    assert "window-desk" in gpuboard(address_of(file), "export").out
    assert file.read_bytes() == FORMAT_1
    assert ask(tmp_path / "backup.db", "SELECT version_num FROM alembic_version") == "0001"


def test_backup_and_export_rescue_a_crashed_database_from_a_read_only_disk(file, tmp_path):
    crashed_format_1(tmp_path, file)
    read_only = []
    if os.geteuid() == 0:  # Permissions do not bind root, so the command gets a mount of its own.
        mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
        read_only = ["unshare", "--mount", "sh", "-c", mount, file.parent]
        if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
            pytest.skip("this root may not mount")
    file.parent.chmod(0o500)
    for action in ("backup", "export"):
        command = [*read_only, *GPUBOARD, action, tmp_path / action]
        subprocess.run(command, env=environment(address_of(file)), check=True)
    command = [*read_only, *GPUBOARD, "machine", "list"]
    refused = subprocess.run(command, env=environment(address_of(file)), capture_output=True, text=True)
    assert "gpuboard backup" in refused.stderr
    file.parent.chmod(0o700)
    assert ask(tmp_path / "backup", "SELECT usd FROM prices") == 46
    assert '"usd":46' in (tmp_path / "export").read_text()
    assert sorted(file.parent.iterdir()) == [file, log_of(file)]
