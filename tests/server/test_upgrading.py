"""Derived data is rebuilt by itself, and what an admin has set follows the devices."""

import gzip
import json
import logging
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from uuid import UUID

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, insert, select, text, update

from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.importers.storing import import_timings
from gpuboard.store import Store, admin, derivation, tables
from gpuboard.store.archive import export_lines, load_export
from gpuboard.store.database import Database
from gpuboard.store.schema import MIGRATIONS
from tests.server.support import CARD, ROOT, contents, figure
from tests.support.runs import make_result, make_run, store_runs
from tests.support.server import Service

FORMAT_1 = ROOT / "tests/server/format_1"
RUN = json.loads((FORMAT_1 / "run.json").read_bytes())
UNLISTED, OTHER = f"{CARD}-5sm", "geforce-gtx-580"


def database_of_format_1(url, folder, identity, match):
    """The fixture's lab, with a match and an acknowledgement, and its device known as `identity`."""
    file = folder / ("gpuboard.db" if url.startswith("sqlite") else "source.db")
    file.write_bytes(gzip.decompress((FORMAT_1 / "gpuboard.db.gz").read_bytes()))
    source, old = create_engine(f"sqlite:///{file}"), MetaData()
    with source.begin() as db:
        db.execute(update(tables.devices).values(identity=identity))
        db.execute(update(tables.prices).values(card=identity))
        if match:
            db.execute(insert(tables.matches).values(identity=identity, card=match))
        given = {"kind": "wrong_answer", "at": datetime(2026, 12, 1).astimezone(), "by": "ops", "note": "RMA"}
        subject = f"GPU-synthetic {match or identity}"
        db.execute(insert(tables.acknowledgements).values(subject=subject, run_id=UUID(RUN["id"]), **given))
        if not url.startswith("sqlite"):
            old.reflect(db)
            copy_to_postgres(db, old, url)
    source.dispose()


def copy_to_postgres(source, old, url):
    with closing(Database(url)) as database, database.alter() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        db.execute(text("DELETE FROM state"))
        for table in old.sorted_tables:
            if table.name != "alembic_version" and (rows := source.execute(select(table)).mappings().all()):
                fresh = MetaData()
                fresh.reflect(db, only=[table.name])
                db.execute(insert(fresh.tables[table.name]), [dict(row) for row in rows])
        for table, column in {
            "runs": "seq",
            "devices": "key",
            "tokens": "key",
            "acknowledgements": "id",
        }.items():
            db.execute(text(f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), 100)"))


def assert_is_whole(service, card, match):
    lab = service.store.lab()
    assert (lab.devices[1].card.slug, lab.devices[1].run_count) == (card, 1)
    assert figure(service, card).rate == pytest.approx(17179869184 / 0.0151)
    assert (lab.prices, lab.matches) == ({card: 45}, {CARD: match} if match else {})
    assert [run["machine"] for run in service.get("/runs")["items"]] == ["window-desk"] * 2
    [wrong] = [
        one for one in service.get("/findings", acknowledged=True)["items"] if one["kind"] == "wrong_answer"
    ]
    assert wrong["acknowledged"]["note"] == "RMA"


@pytest.mark.parametrize(("identity", "match"), [(CARD, OTHER), (UNLISTED, None), (UNLISTED, OTHER)])
def test_a_database_of_format_1_opens_whole(database_url, tmp_path, identity, match):
    database_of_format_1(database_url, tmp_path, identity, match)
    with Service(database_url) as service:
        assert_is_whole(service, match or CARD, match)
        if identity == UNLISTED:
            assert service.store.lab().current_slug(UNLISTED) == (match or CARD)
        service.post(make_run(device="GPU-synthetic"))
        assert service.store.lab().devices[1].run_count == 2


@pytest.mark.parametrize("match", [None, OTHER])
def test_an_export_that_has_a_card_as_unlisted_loads_whole(tmp_path, gpuboard, match):
    (tmp_path / "old").mkdir()
    url = f"sqlite:///{tmp_path}/old/gpuboard.db"
    database_of_format_1(url, tmp_path / "old", UNLISTED, match)
    gpuboard(url, "export", tmp_path / "export")
    assert UNLISTED in (tmp_path / "export").read_text()
    with Service(f"sqlite:///{tmp_path}/new.db") as service:
        for _ in range(2):
            gpuboard(service.database_url, "import", tmp_path / "export")
            assert_is_whole(service, match or CARD, match)


def test_an_export_of_format_1_keeps_the_address_of_a_card_that_was_unlisted(service, gpuboard, tmp_path):
    export = (FORMAT_1 / "export.jsonl").read_text()
    (tmp_path / "export").write_text(export.replace("GTX 960M", "GTX 750 Ti"))
    gpuboard(service.database_url, "import", tmp_path / "export")
    assert service.store.lab().current_slug("geforce-gtx-750-ti-5sm") == "geforce-gtx-750-ti"


def list_acme_as(monkeypatch, slug_by_memory):
    identify = catalog.identify

    def identify_acme(device):
        return catalog.listed_cards().get(slug_by_memory.get(device.memory_bytes)) or identify(device)

    monkeypatch.setattr(catalog, "identify", identify_acme)
    monkeypatch.setattr(catalog, "digest", lambda: "another")


def test_a_price_follows_a_slug_that_splits_and_an_export_keeps_the_old_address(tmp_path, monkeypatch):
    with Store(url := f"sqlite:///{tmp_path}/lab.db") as store:
        store_runs(store, [make_run("Acme 9", machine=f"m{n}", memory_bytes=n) for n in (1, 2)])
        admin.set_price(store, "acme-9-5sm", 30)
    list_acme_as(monkeypatch, {1: CARD, 2: OTHER})
    with Store(url) as store, Store(f"sqlite:///{tmp_path}/moved.db") as moved:
        assert [store.lab().devices[key].card.slug for key in (1, 2)] == [CARD, OTHER]
        with moved.change(settings=True) as change:
            load_export(change, export_lines(store))
        for lab in (store.lab(), moved.lab()):
            assert (lab.prices, lab.current_slug("acme-9-5sm")) == ({CARD: 30, OTHER: 30}, CARD)


def test_a_sheet_is_not_imported_twice_once_its_card_is_listed(tmp_path, monkeypatch):
    sheet = b"card,workload,precision,size,implementation,seconds\nAcme 9,gemm,fp32,2048,lib,0.5\n"
    with Store(url := f"sqlite:///{tmp_path}/lab.db") as store:
        assert import_timings(store, sheet).added == 1
    list_acme_as(monkeypatch, {None: CARD})
    with Store(url) as store:
        receipt = import_timings(store, sheet.replace(b"Acme 9", b"GTX 960M"))
        assert (receipt.added, receipt.already_stored) == (0, 1)


def test_workers_that_start_together_rebuild_once_and_an_older_one_stops(database_url, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gpuboard.store")
    with Store(database_url) as older:
        store_runs(older, [make_run(machine=f"m{n}") for n in range(20)])
        before = older.lab()
        with monkeypatch.context() as patch, ThreadPoolExecutor(4) as starters:
            patch.setattr(derivation, "VERSION", derivation.VERSION + 1)
            for store in starters.map(Store, [database_url] * 4):
                with store:
                    assert contents(store.lab()) == contents(before)
                    assert store.lab().revision == before.revision + 1
        assert caplog.messages.count("Rebuilt from 20 runs.") == 1
        for action in (older.lab, lambda: store_runs(older, [make_run()])):
            with pytest.raises(Problem, match="Restart"):
                action()


KILLED_HALFWAY = """
import os, signal, sys
from gpuboard.store import Store, rebuild
rebuild.restate = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Store(sys.argv[1])
"""


def test_a_rebuild_that_is_killed_is_done_by_the_next_command(database_url, tmp_path, gpuboard):
    database_of_format_1(database_url, tmp_path, UNLISTED, None)
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY, database_url]).returncode == -signal.SIGKILL
    listed = gpuboard(database_url, "price", "list")
    assert "Rebuilt from 2 runs" in listed.err
    assert listed.out.split()[-2:] == [CARD, "45.00"]
    assert not gpuboard(database_url, "price", "list").err


def test_a_precision_and_a_backend_of_a_later_release_are_kept_by_name(any_service):
    later = make_result(precision="fp4", backend="metal", rate=1e18)
    moving = make_result("copy", precision="fp4", work=4096, rate=1e15)
    run = make_run(results=[make_result(), later, moving])
    any_service.post(run)
    rows = any_service.get("/results", precision="fp4", backend="metal")["items"]
    assert [(row["rate"], row["verdict"]) for row in rows] == [(pytest.approx(1e18), "clean")]
    assert figure(any_service).rate == pytest.approx(1e12)
    assert len(any_service.get(f"/runs/{run['id']}")["results"]) == 3
    admin.retract_runs(any_service.store, [UUID(run["id"])], retracted=True)
    assert len(any_service.get("/results", precision="fp4")["items"]) == 2
    assert any_service.client.get("/api/v1/results?precision=fp5").status_code == 404
