"""Machines and devices that report one id are kept apart, and what is one stays one."""

from datetime import timedelta
from uuid import NAMESPACE_OID, uuid5

import pytest

from gpuboard.store import Store, admin
from gpuboard.store.archive import export_lines, load_export
from tests.findings.labs import NOW, found, only
from tests.server.support import contents
from tests.support.runs import lab_of, make_result, make_run, store_runs

SLOT = {"pci_address": "0000:01:00.0"}
UUIDS = [f"GPU-{uuid5(NAMESPACE_OID, str(number))}" for number in range(6)]


def in_turn(nodes, device, machine_id=None, **facts):
    """A run an hour from each of `nodes` in order. Node 3 is 30% slow."""
    runs = []
    for turn, node in enumerate(nodes):
        at, results = (
            NOW - timedelta(hours=len(nodes) - turn),
            [make_result(rate=7e11 if node == 3 else 1e12)],
        )
        runs.append(make_run(machine=f"node-{node}", device=device(node), at=at, results=results, **facts))
        if machine_id:
            runs[-1]["machine"]["id"] = machine_id
    return runs


def holdings(lab):
    return {
        machine.name: [device.run_count for device in lab.devices_of(machine.id)] for machine in lab.fleet
    }


@pytest.mark.parametrize(
    ("device", "machine_id"),
    [
        (lambda _: "0", None),
        (lambda _: "x" * 200, None),
        (UUIDS.__getitem__, "clone"),
        (lambda _: "gpu-ab12", "clone"),
    ],
    ids=["device 0", "another device id", "clones", "clones without UUIDs"],
)
def test_the_slow_one_of_six_is_named(any_service, tmp_path, device, machine_id):
    service, runs = any_service, in_turn([*range(6)] * 4, device, machine_id, **SLOT)
    service.post(*runs[:10])
    assert only(found(service, runs[10:]), "slow_twin")["machines"] == ["node-3"]
    lab = service.store.lab()
    assert holdings(lab) == {f"node-{node}": [4] for node in range(6)}
    assert "Several machines report" in service.client.get(f"/runs/{runs[3]['id']}").text
    assert service.client.post("/api/v1/runs", json=runs[3]).status_code == 200

    admin.rebuild_all(service.store)
    assert contents(service.store.lab()) == contents(lab)
    with Store(f"sqlite:///{tmp_path}/restored.db") as restored:
        store_runs(restored, runs[1:2])
        with restored.change(settings=True) as change:
            load_export(change, export_lines(service.store))
        assert contents(restored.lab()) == contents(lab)


@pytest.mark.parametrize(
    ("nodes", "device", "machine_id"), [(2, lambda _: "0", None), (3, UUIDS.__getitem__, "clone")]
)
def test_plain_cases_are_seen_in_the_first_round(nodes, device, machine_id):
    lab = lab_of(*in_turn(range(nodes), device, machine_id, **SLOT))
    assert list(holdings(lab).values()) == [[1]] * nodes


@pytest.mark.parametrize(
    ("device", "nodes"), [(UUIDS[0], [0, 1, 2, 0, 1, 2]), ("asset-17", [0, 0, 1, 1, 0, 0])]
)
def test_a_card_that_moves_is_one_card(device, nodes):
    lab = lab_of(*in_turn(nodes, lambda _: device))
    assert [count for counts in holdings(lab).values() for count in counts] == [6]


@pytest.mark.parametrize(
    ("device", "names"),
    [("0", [0, 0, 1, 1, 0, 0]), ("0", range(6)), (UUIDS[0], [0, 1, 0, 1, 0, 1])],
    ids=["renamed and back", "a container's new name each run", "an unsteady name"],
)
def test_a_renamed_machine_is_one_machine(device, names):
    assert holdings(lab_of(*in_turn(names, lambda _: device, "one", **SLOT))) == {f"node-{names[-1]}": [6]}


def test_a_rebuild_separates_what_was_stored_mixed_up(database_url, monkeypatch):
    with Store(database_url) as store:
        with monkeypatch.context() as patch:
            patch.setattr("gpuboard.store.rebuild.note_if_shared", lambda *_: False)
            store_runs(store, in_turn([0, 1] * 2, lambda _: "gpu-ab12", "clone"))
        assert holdings(store.lab()) == {"node-1": [4]}
        admin.rebuild_all(store)
        assert holdings(store.lab()) == {"node-0": [2], "node-1": [2]}
