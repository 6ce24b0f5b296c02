"""Each action is tried by API and by command, and must reach a server that is already running."""

from datetime import UTC, datetime

import pytest

from tests.server.support import CARD, error_of, figure
from tests.support.runs import make_result, make_run
from tests.support.server import bearer


@pytest.fixture(params=["api", "command"])
def act(request, any_service, gpuboard):
    def perform(command, method, path, body=None):
        if request.param == "command":
            gpuboard(any_service.database_url, *command.split())
        else:
            response = any_service.client.request(method, f"/api/v1{path}", json=body)
            assert response.is_success, response.text

    return perform


def test_retracted_runs_stay_visible_and_can_be_restored(any_service, act):
    service, slow = any_service, make_run(results=[make_result(rate=2e11)])
    service.post(make_run(), slow)
    act(f"run retract {slow['id']}", "POST", f"/runs/{slow['id']}/retract")
    assert figure(service).rate == pytest.approx(1e12)
    assert [row["verdict"] for row in service.get("/results")["items"]] == ["retracted", "clean"]
    assert service.get(f"/runs/{slow['id']}")["retracted"]
    assert service.client.post("/api/v1/runs", json=slow).status_code == 200
    assert figure(service).rate == pytest.approx(1e12)
    act(f"run restore {slow['id']}", "POST", f"/runs/{slow['id']}/restore")
    assert figure(service).rate == pytest.approx(6e11)


def test_a_leaked_token_is_revoked_and_its_runs_retracted(any_service, act):
    service, leaked = any_service, bearer(any_service.token("submit", "leaked"))
    service.post(make_run())
    renaming = make_run()
    renaming["machine"]["name"] = "defaced"
    for run in (renaming, make_run("Junk", machine="junk")):
        assert service.anonymous.post("/api/v1/runs", json=run, headers=leaked).status_code == 201
    act("token revoke leaked", "POST", "/tokens/leaked/revoke")
    error_of(service.anonymous.post("/api/v1/runs", json=make_run(), headers=leaked), 401)

    act("token retract leaked", "POST", "/tokens/leaked/retract")
    lab = service.store.lab()
    assert [machine.name for machine in lab.fleet] == ["lab-07"]
    assert "junk-5sm" not in lab.cards
    assert [run["card"] for run in service.get("/runs", retracted=True)["items"]] == ["junk-5sm", CARD]
    act("token restore leaked", "POST", "/tokens/leaked/restore")
    assert [machine.name for machine in service.store.lab().fleet] == ["defaced", "junk"]


def test_a_machine_is_renamed_and_retired(any_service, act):
    service, path = any_service, "/machines/id-lab-07"
    service.post(make_run())
    act("machine rename lab-07 desk", "PATCH", path, {"name": "desk"})
    act("machine retire desk", "PATCH", path, {"retired": True})
    service.post(make_run())  # Measured before the retirement, and delivered late.
    assert [(m["name"], m["retired"]) for m in service.get("/machines")["items"]] == [("desk", True)]
    assert figure(service) is not None

    act("machine restore desk", "PATCH", path, {"retired": False})
    act("machine rename desk", "PATCH", path, {"name": None})
    assert [machine.name for machine in service.store.lab().fleet] == ["lab-07"]
    act("machine retire lab-07", "PATCH", path, {"retired": True})
    service.post(make_run(at=datetime.now(UTC)))
    assert not service.get(path)["retired"]


def test_prices_and_matches(any_service, act):
    service = any_service
    service.post(make_run("Graphics Device", results=[make_result(), make_result(size=4096, rate=9e12)]))
    act(f"price set {CARD} 45.5", "PUT", f"/prices/{CARD}", {"usd": 45.5})
    assert service.get("/prices")["items"] == [{"card": CARD, "usd": 45.5}]
    act(f"price clear {CARD}", "DELETE", f"/prices/{CARD}")
    assert service.store.lab().prices == {}

    slug = service.get("/runs")["items"][0]["card"]
    act(f"match set {slug} {CARD}", "PUT", f"/matches/{slug}", {"card": CARD})
    assert [row["verdict"] for row in service.get("/results", card=CARD)["items"]] == ["clean", "impossible"]
    assert service.post(make_run("Graphics Device", machine="b"))["card"] == CARD
    assert figure(service).count == 2
    act(f"match clear {slug}", "DELETE", f"/matches/{slug}")
    assert figure(service) is None
    assert len(service.store.lab().cards[slug].figures) == 2


def test_token_create_prints_the_token_alone(service, gpuboard):
    url = service.database_url
    first = gpuboard(url, "token", "create", "[/x] lab", "--scope", "read").out
    assert service.anonymous.get("/api/v1/runs", headers=bearer(first.removesuffix("\n"))).status_code == 200
    assert "exists" in gpuboard(url, "token", "create", "[/x] lab", "--scope", "read", code=1).err
    gpuboard(url, "token", "create", "[/x] lab", "--scope", "read", "--replace")
    error_of(service.anonymous.get("/api/v1/runs", headers=bearer(first.strip())), 401)
    assert gpuboard(url, "token", "list").out.count("[/x] lab") == 2


def test_mistakes_in_commands_get_one_clear_line(service, gpuboard, tmp_path, monkeypatch):
    twin = make_run(machine="other")
    twin["machine"]["name"] = "lab-07"
    service.post(make_run(), twin)
    url, text_file = service.database_url, tmp_path / "notes.txt"
    text_file.write_text("not a database" * 100)
    for database, command, code, message in [
        (url, "machine retire lab-7", 1, "Did you mean lab-07?"),
        (url, "machine retire lab-07", 1, "id-lab-07, id-other"),
        (url, "price set gtx-960m 5", 1, CARD),
        (url, f"price set {CARD} nan", 2, "a price is from"),
        (url, "token revoke nobody", 1, "There is no token"),
        (url, "token create \x1b --scope read", 2, "one line"),
        (url, f"backup {text_file}", 1, "exists"),
        (f"sqlite:///{tmp_path}/typo.db", "export", 1, "There is no gpuboard database"),
        (f"sqlite:///{text_file}", "token list", 1, "not a database"),
        ("lab.db", "token list", 1, "must be sqlite:///FILE"),
    ]:
        assert message in gpuboard(database, *command.split(), code=code).err
    monkeypatch.setenv("GPUBOARD_PORT", "many")
    assert "GPUBOARD_PORT" in gpuboard(url, "token", "list", code=1).err


def test_the_list_of_machines_leaves_out_a_replaced_card(service, gpuboard):
    slot = {"pci_address": "0000:01:00.0"}
    service.post(make_run(**slot), make_run("GeForce GTX 580", 16, **slot))
    listed = gpuboard(service.database_url, "machine", "list").out
    assert ("gtx-580" in listed, "gtx-960m" in listed) == (True, False)


def test_a_device_is_retired_by_key_or_id_and_stays_so_in_an_export(any_service, gpuboard, tmp_path):
    url, copy = any_service.database_url, f"sqlite:///{tmp_path}/copy.db"
    any_service.post(make_run(device="asset-1"), make_run(device="asset-2", machine="b"))
    assert "asset-1" in gpuboard(url, "device", "retire", "asset1", code=1).err
    assert "in b." in gpuboard(url, "device", "retire", "2").err
    gpuboard(url, "rebuild")
    export = gpuboard(url, "export").out.encode()
    gpuboard(copy, "import", "-", stdin=export)
    _, first, second = gpuboard(copy, "device", "list").out.splitlines()
    assert ("asset-2" in first, first.split()[-1], second.split()[-1]) == (True, "retired", "place")

    gpuboard(url, "device", "restore", "asset-2")
    assert "in place" in gpuboard(url, "device", "list", "--machine", "b").out
    told = gpuboard(copy, "import", "-", stdin=gpuboard(url, "export").out.encode()).err
    assert "retirement of device asset-2" in told
