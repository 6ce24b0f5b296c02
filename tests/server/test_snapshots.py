"""A worker's lab in memory follows the database, wherever that goes."""

import sqlite3
import subprocess
from contextlib import closing

from gpuboard.store import Store, admin, tokens
from gpuboard.store.backups import back_up
from gpuboard.store.database import address_of
from gpuboard.store.snapshot import MARK_LENGTH, TRAIL_LENGTH
from tests.server.support import CARD, contents
from tests.support.runs import make_run, store_runs


def dump(store, postgres, file):
    """Returns the function that puts the dump back under whoever has the database open."""
    if live := store.database.file:
        file.touch()
        back_up(address_of(live), file)

        def restore():
            with closing(sqlite3.connect(file)) as old, closing(sqlite3.connect(live)) as new:
                old.backup(new)

        return restore
    database = f"--dbname={postgres.url(store.database.url.database)}"
    subprocess.run([postgres.programs / "pg_dump", database, "--format=custom", "--file", file], check=True)
    return lambda: subprocess.run([postgres.programs / "pg_restore", database, "--clean", file], check=True)


def test_a_worker_follows_a_database_that_goes_back_in_time(database_url, postgres, tmp_path):
    with Store(database_url) as worker, Store(database_url) as other:
        store_runs(other, [make_run(machine="kept")])
        restore = dump(other, postgres, tmp_path / "dump")

        def lose_two_writes_and_make(writes):
            store_runs(other, [make_run(machine="lost")])
            tokens.create_token(other, "lost", "admin")
            assert "id-lost" in worker.lab().machines
            restore()
            for n in range(writes):
                store_runs(other, [make_run(machine=f"new-{n}")])
            return {"id-kept", *(f"id-new-{n}" for n in range(writes))}

        # The revision ends up behind the worker's, level with it, and ahead.
        for writes in (0, 2, 3):
            assert lose_two_writes_and_make(writes) == set(worker.lab().machines)
            assert not worker.snapshot().tokens
            restore()


def test_a_worker_keeps_what_has_not_changed_and_catches_up_from_far_behind(database_url):
    with Store(database_url) as worker, Store(database_url) as other:
        store_runs(other, [make_run()])
        unchanged = worker.lab().cards[CARD]
        store_runs(other, [make_run("Acme 9000", machine="b")])
        assert worker.lab().cards[CARD] is unchanged
        store_runs(other, [make_run(machine="c")])
        for usd in range(TRAIL_LENGTH // MARK_LENGTH):
            admin.set_price(other, CARD, usd + 1)
        assert contents(worker.lab()) == contents(other.lab())
