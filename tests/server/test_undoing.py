"""An admin's action undoes no other, and an import undoes none either."""

import gzip
import json
import sqlite3
from contextlib import closing
from uuid import UUID

import pytest

from gpuboard import catalog
from gpuboard.store import Store, admin, tokens
from gpuboard.store.archive import export_lines, load_export
from tests.findings.labs import acknowledge, daily, found
from tests.server.support import CARD, ROOT, error_of
from tests.support.runs import make_result, make_run, store_runs
from tests.support.server import bearer

CHIP, RADEON, OTHER_CARD = "gfx1030-80sm", "radeon-rx-6900-xt", "geforce-gtx-580"
GFX = {"name": "gfx1030", "sm_count": 80}


def load(store, lines):
    with store.change(settings=True) as change:
        return load_export(change, lines)


def retracted(store):
    records = (json.loads(line).get("run") for line in export_lines(store))
    return [bool(run["retracted_at"]) for run in records if run]


def test_price_acknowledgements_and_address_follow_a_match(any_service):
    service = any_service
    upgraded = daily("upgraded", [1] * 5 + [0.9] * 3, driver=["1"] * 5 + ["2"] * 3, **GFX)
    findings = found(service, upgraded, daily("wrong", [[make_result(status="wrong")]], **GFX))
    assert [finding["kind"] for finding in findings] == ["wrong_answer", "change"]
    notes = {one["id"]: acknowledge(service, one, note=one["kind"])["acknowledged"] for one in findings}
    admin.set_price(service.store, CHIP, 400)

    for card in (RADEON, OTHER_CARD, None, RADEON):
        admin.set_match(service.store, CHIP, card)
        now = card or CHIP
        assert service.store.lab().prices == {now: 400}
        facts = service.get(f"/cards/{CHIP}")["card"]
        assert (facts["slug"], facts["price"]) == (now, {"dollars": 400, "basis": "paid"})
        assert service.get("/findings")["items"] == []
        acknowledged = service.get("/findings", acknowledged=True, card=CHIP)["items"]
        assert {one["id"]: one["acknowledged"] for one in acknowledged} == notes

    for path in ("/runs", "/results", "/machines"):
        assert service.get(path, card=CHIP)["items"] == service.get(path, card=RADEON)["items"] != []
    assert service.get("/compare", card=[CARD, CHIP], baseline=CHIP)["baseline"] == RADEON
    assert service.get("/ranking", price=f"{CHIP}:9", budget=10)["items"][0]["card"] == RADEON
    for page in (
        f"/cards/{CHIP}",
        f"/compare?card={CHIP}&card={CARD}",
        f"/findings?acknowledged=1&card={CHIP}",
    ):
        assert "Radeon RX 6900 XT" in service.client.get(page).text


def test_a_price_stays_with_the_devices_that_it_was_set_for(database_url):
    with Store(database_url) as store:
        store_runs(store, [make_run(**GFX), make_run()])
        admin.set_match(store, CHIP, RADEON)
        for typed, usd in ((RADEON, 300), (CHIP, 400)):
            assert admin.set_price(store, typed, usd) == RADEON
            assert store.lab().prices == {RADEON: usd}
        admin.set_price(store, CARD, 45)
        admin.set_match(store, CHIP, CARD)
        assert store.lab().prices == {CARD: 45}
        admin.set_match(store, CHIP, None)
        assert store.lab().prices == {CARD: 45, CHIP: 400}
        admin.set_match(store, CHIP, CARD)
        admin.set_price(store, CARD, None)
        assert store.lab().prices == {}


def test_a_card_with_only_published_figures_takes_a_price(any_service):
    slug = min({figure.card.slug for figure in catalog.published_figures()} - catalog.listed_cards().keys())
    assert any_service.client.put(f"/api/v1/prices/{slug}", json={"usd": 30}).status_code == 204
    assert any_service.get(f"/cards/{slug}")["card"]["price"] == {"dollars": 30, "basis": "paid"}


def test_restoring_a_token_leaves_single_retractions_alone(database_url, tmp_path):
    runs = before, during, restored, _ = [make_run() for _ in range(4)]
    with Store(database_url) as store, Store(f"sqlite:///{tmp_path}/moved.db") as moved:
        tokens.create_token(store, "agent", "submit")
        store_runs(store, runs, token=1)
        admin.retract_runs(store, [UUID(before["id"])], retracted=True)
        assert admin.retract_token_runs(store, "agent", retracted=True) == 3
        admin.retract_runs(store, [UUID(during["id"])], retracted=True)
        admin.retract_runs(store, [UUID(restored["id"])], retracted=False)
        assert retracted(store) == [True, True, False, True]
        load(moved, export_lines(store))
        for one in (store, moved):
            assert admin.retract_token_runs(one, "agent", retracted=False) == 1
            assert retracted(one) == [True, True, False, False]


@pytest.mark.parametrize("by_token", [False, True])
def test_the_retractions_of_format_1_keep_their_cause(tmp_path, database_url, by_token):
    """Of the two runs, one was retracted singly. A token's retraction gave both the same time."""
    folder, file = ROOT / "tests/server/format_1", tmp_path / "old.db"
    file.write_bytes(gzip.decompress((folder / "gpuboard.db.gz").read_bytes()))
    records = [json.loads(line) for line in (folder / "export.jsonl").read_bytes().splitlines()]
    if by_token:
        with closing(sqlite3.connect(file)) as db, db:
            db.execute("UPDATE runs SET retracted_at = '2027-01-01 00:00:00.000000'")
        for record in records:
            record.get("run", {})["retracted_at"] = "2027-01-01T00:00:00+00:00"
    with Store(f"sqlite:///{file}") as migrated, Store(database_url) as loaded:
        load(loaded, map(json.dumps, records))
        for store in (migrated, loaded):
            assert admin.retract_token_runs(store, "lab-07", retracted=False) == 2 * by_token


def test_a_name_in_use_is_refused(any_service, gpuboard):
    service, url = any_service, any_service.database_url
    service.post(make_run(machine="a"), make_run(machine="b"))
    for taken in ("b", "B", "id-b"):
        assert (
            error_of(service.client.patch("/api/v1/machines/a", json={"name": taken}), 409)["field"] == "name"
        )
    for command in ("a desk", "desk desk", "b a"):
        gpuboard(url, "machine", "rename", *command.split())
    assert "id-b is called 'a'" in gpuboard(url, "machine", "rename", "desk", code=1).err
    assert [machine.name for machine in service.store.lab().fleet] == ["a", "desk"]


def test_a_newer_export_revokes_and_says_what_else_differs(any_service, tmp_path, gpuboard):
    service, run = any_service, make_run(**GFX)
    with Store(f"sqlite:///{tmp_path}/newer.db") as newer:
        leaked = bearer(tokens.create_token(newer, "leaked", "read"))
        store_runs(newer, [run])
        admin.set_price(newer, CARD, 45)
        admin.set_match(newer, CHIP, RADEON)
        admin.rename_machine(newer, "id-lab-07", "desk")
        older = list(export_lines(newer))
        assert load(service.store, older).notes == []
        assert service.anonymous.get("/api/v1/runs", headers=leaked).status_code == 200
        tokens.revoke_token(newer, "leaked")
        admin.set_price(newer, CARD, 50)
        admin.set_match(newer, CHIP, None)
        admin.rename_machine(newer, "id-lab-07", "window")
        admin.retract_runs(newer, [UUID(run["id"])], retracted=True)
        export = b"".join(export_lines(newer))

    said = gpuboard(service.database_url, "import", "-", stdin=export).err
    for fact in ("revokes the token 'leaked'", "$45.00 here", "$50.00 in", RADEON, "'window'", run["id"]):
        assert fact in said
    error_of(service.anonymous.get("/api/v1/runs", headers=leaked), 401)
    [note] = load(service.store, older).notes
    assert "'leaked' stays revoked" in note
    error_of(service.anonymous.get("/api/v1/runs", headers=leaked), 401)


def test_runs_are_listed_so_that_a_sheet_can_be_corrected(any_service, gpuboard):
    url, measured = any_service.database_url, make_run()
    sheet = [make_run(machine=name, results=[make_result(checked=False)], **GFX) for name in "ab"]
    any_service.post(measured, *sheet)
    first, a, b = (run["id"] for run in (measured, *sheet))

    def listed(*options):
        return [line.split()[0] for line in gpuboard(url, "run", "list", *options).out.splitlines()[1:]]

    assert listed() == [b, a, first]
    assert listed("--imported") == listed("--card", CHIP) == listed("--limit", 2) == [b, a]
    assert listed("--machine", "a") == [a]
    assert "Did you mean lab-07" in gpuboard(url, "run", "list", "--machine", "lab-7", code=1).err
    gpuboard(url, "run", "retract", a, UUID(int=1), code=1)
    assert listed("--retracted") == []
    gpuboard(url, "run", "retract", *listed("--imported"))
    assert listed("--retracted") == [b, a]
