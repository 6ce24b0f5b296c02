"""One card keeps one slug, with its price and its links, as the lab learns more of it."""

import pytest

from gpuboard.importers.storing import import_timings
from gpuboard.store import Store, admin
from gpuboard.store.archive import export_lines, load_export
from tests.support.runs import make_run, store_runs

SHEET = "card,workload,precision,size,implementation,seconds\n{},gemm,fp32,2048,lib,0.5\n"


def labs(store, tmp_path):
    """As it is, after a rebuild, and moved through an export."""
    yield store.lab()
    admin.rebuild_all(store)
    yield store.lab()
    with Store(f"sqlite:///{tmp_path}/moved.db") as moved:
        with moved.change(settings=True) as change:
            load_export(change, export_lines(store))
        yield moved.lab()


def test_timings_imported_before_the_agent_reports_join_its_card(database_url, tmp_path):
    sheet = SHEET.format("Quadro X1").encode()
    with Store(database_url) as store:
        import_timings(store, sheet)
        admin.set_price(store, "quadro-x1", 30)
        store_runs(store, [make_run("NVIDIA Quadro X1", 4)])
        assert import_timings(store, sheet).already_stored == 1
        for lab in labs(store, tmp_path):
            assert [device.origin for device in lab.cards["quadro-x1-4sm"].devices] == [
                "imported",
                "measured",
            ]
            assert (lab.prices, lab.current_slug("quadro-x1")) == ({"quadro-x1-4sm": 30}, "quadro-x1-4sm")


@pytest.mark.parametrize(
    ("name", "sm_count", "pci_id", "slug"),
    [
        ("GeForce GTX 1050 Ti", 6, "10de:1c8c", "geforce-gtx-1050-ti-laptop"),
        ("Intel(R) UHD Graphics", 24, "8086:9bca", "intel-uhd-graphics-0x9bca-24sm"),
    ],
)
def test_a_device_keeps_its_history_when_its_agent_learns_the_pci_id(tmp_path, name, sm_count, pci_id, slug):
    with Store(f"sqlite:///{tmp_path}/lab.db") as store:
        store_runs(store, [make_run(name, sm_count)])
        admin.set_price(store, store.lab().devices[1].card.slug, 30)
        store_runs(store, [make_run(name, sm_count, pci_id=pci_id)])
        for lab in labs(store, tmp_path):
            [device] = [device for device in lab.devices.values() if device.origin == "measured"]
            assert (device.key, device.card.slug, device.run_count, lab.prices[slug]) == (1, slug, 2, 30)


def test_an_export_that_spells_a_card_as_its_virtual_machine_did_keeps_the_price(tmp_path):
    with Store(f"sqlite:///{tmp_path}/lab.db") as store, Store(f"sqlite:///{tmp_path}/moved.db") as moved:
        store_runs(store, [make_run("AMD Instinct MI300X VF", 304)])
        admin.set_price(store, "radeon-instinct-mi300x", 30)
        old = [
            line.replace(b"radeon-instinct-mi300x", b"instinct-mi300x-vf-304sm")
            for line in export_lines(store)
        ]
        with moved.change(settings=True) as change:
            load_export(change, old)
        assert moved.lab().prices == {"radeon-instinct-mi300x": 30}


def test_an_import_names_the_version_that_it_chose(service):
    [note] = service.client.post("/api/v1/imports", content=SHEET.format("GT 720")).json()["chosen_versions"]
    assert all(fact in note for fact in ("1 SM", "14.4 GB/s", "geforce-gt-720-gddr5"))
