"""Which databases are opened, and what is said of the others."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from gpuboard.store import Store, schema
from gpuboard.store.database import Database
from gpuboard.store.results import iterate_results
from gpuboard.store.runs import RunFilter, list_runs
from tests.support.runs import make_result, make_run, store_runs
from tests.support.server import Service, free_port


@pytest.mark.parametrize(
    "login",
    [
        "me:head@tail@127.0.0.1:1/lab",
        "me:head@tail:x@127.0.0.1:1/lab",
        "me:head@tail/x@127.0.0.1:1/lab",
        "me:head@tail?x@127.0.0.1:1/lab",
        "127.0.0.1:1/lab?password=head@tail",
        "lab/me:headtail@127.0.0.1:1/lab",
    ],
)
def test_an_address_that_splits_in_its_password_is_refused_and_not_shown(gpuboard, monkeypatch, login):
    monkeypatch.delattr("gpuboard.store.database.create_engine")  # Nothing may connect to a part of it.
    said = gpuboard(f"postgresql://{login}", "token", "list", code=1).err
    assert "write @ as %40" in said
    assert "tail" not in said


def test_a_password_may_hold_any_character(postgres):
    password = "a@b:c/d?e=f#g%41 &[é"
    postgres.execute(f"CREATE ROLE odd SUPERUSER LOGIN PASSWORD '{password}'")
    place = postgres.new_database().partition("@")[2]
    for typed in (quote(password, safe=""), "a%40b:c%2Fd%3Fe=f#g%2541 &[é"):
        with Store(f"postgresql://odd:{typed}@{place}") as store:
            assert store.lab().revision == 0


def test_postgres_must_be_able_to_hold_any_text(postgres, gpuboard):
    latin, raw = (postgres.new_database(f"ENCODING {e} TEMPLATE template0") for e in ("LATIN1", "SQL_ASCII"))
    assert "encoding is LATIN1" in gpuboard(latin, "token", "create", "a", "--scope", "read", code=1).err
    with Service(raw) as service:
        text = "实验室 – π"
        failed = make_result(status="failed", reason=text)
        service.post(make_run(machine=text, software={text: text}, results=[failed]))
        assert [(row["machine"], row["reason"]) for row in service.get("/results")["items"]] == [(text, text)]


def test_a_sqlite_that_is_too_old_is_refused(gpuboard, monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    refused = gpuboard(f"sqlite:///{tmp_path}/lab.db", "token", "create", "a", "--scope", "read", code=1)
    assert "needs 3.25 or later" in refused.err
    assert not any(tmp_path.iterdir())


def test_a_filter_may_name_more_devices_than_an_old_sqlite_binds(database_url):
    with Store(database_url) as store:
        store_runs(store, [make_run(machine="a"), make_run(machine="b")])
        if store.database.file:
            with store.database.read() as db:
                db.connection.driver_connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        lab, which = store.lab(), RunFilter(devices=set(range(2, 2000)))
        assert [run.machine for run in list_runs(store, lab, which).items] == ["b"]
        assert [row.machine for _, row in iterate_results(store, lab, which, {"workload": ["gemm"]})] == ["b"]


SHEET = b"card,workload,precision,size,implementation,seconds\nGTX 960M,gemm,fp32,2048,cuBLAS,0.0151\n"
STORING_NOTHING = [
    (["import", "-"], b"nonsense", 1),
    (["import", "-", "--dry-run"], SHEET, 0),
    (["price", "set", "no-such-card", "5"], b"", 1),
]


def test_a_command_that_stores_nothing_leaves_no_file_or_folder(gpuboard, tmp_path):
    url = f"sqlite:///{tmp_path}/new/folder/lab.db"
    for arguments, stdin, code in STORING_NOTHING:
        assert "new database" not in gpuboard(url, *arguments, stdin=stdin, code=code).err
        assert not any(tmp_path.iterdir())
    assert "new database" in gpuboard(url, "import", "-", stdin=SHEET).err
    assert "GTX 960M" in gpuboard(url, "export").out


def test_only_a_database_that_the_command_made_is_taken_back(gpuboard, database_url):
    for existed in (False, True):
        for arguments, stdin, code in STORING_NOTHING:
            gpuboard(database_url, *arguments, stdin=stdin, code=code)
            with closing(Database(database_url)) as database:
                assert schema.exists(database) == existed
        Store(database_url).close()


@pytest.mark.parametrize("harm", ["text", "cut short", "devices", "documents", "figures"])
def test_serve_refuses_a_damaged_database_in_one_message(gpuboard, monkeypatch, tmp_path, harm):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("It started."))
    monkeypatch.setenv("GPUBOARD_PORT", str(free_port()))
    file = tmp_path / "lab.db"
    with Store(url := f"sqlite:///{file}") as store:
        store_runs(store, [make_run()])
    with closing(sqlite3.connect(file)) as db, db:
        pages = dict(db.execute("SELECT name, rootpage FROM sqlite_master"))
        if harm == "figures":
            db.execute("UPDATE devices SET state = x'00ff'")
    content = bytearray(file.read_bytes())
    if harm in pages:
        content[(pages[harm] - 1) * 4096 : pages[harm] * 4096] = bytes(4096)
    file.write_bytes({"text": b"text" * 999, "cut short": content[:9000]}.get(harm, content))
    said = gpuboard(url, "serve", code=1).err
    assert str(file) in said
    assert "gpuboard restore" in said
    assert "\n" not in said


def test_advice_needs_no_checkout(gpuboard, monkeypatch, tmp_path):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: None)
    monkeypatch.setattr("gpuboard.cli.serving._check_port", lambda _: None)
    for host in ("127.0.0.1", "0.0.0.0"):
        monkeypatch.setenv("GPUBOARD_HOST", host)
        greeting = gpuboard(f"sqlite:///{tmp_path}/lab.db", "serve").out
        assert "GPUBOARD_TLS_CERTIFICATE" in greeting
        assert "docs/" not in greeting
    monkeypatch.setattr("gpuboard.store.database.find_spec", lambda _: None)
    assert (
        "pip install 'psycopg[binary]'" in gpuboard("postgresql://me@127.0.0.1:1/lab", "export", code=1).err
    )


def test_only_its_owner_reads_a_new_sqlite_file_until_they_say_otherwise(tmp_path):
    file = tmp_path / "lab.db"
    with Store(f"sqlite:///{file}"):
        assert [Path(f"{file}{end}").stat().st_mode & 0o777 for end in ("", "-wal")] == [0o600, 0o600]
    file.chmod(0o660)
    with Store(f"sqlite:///{file}"):
        assert file.stat().st_mode & 0o777 == 0o660
