"""What the server does with verifications, on both databases."""

import re

from gpuagent.baselines import Model
from gpuagent.home.settings import load_settings
from gpuagent.runner.baseline_sources import ask_server
from tests.support.runs import make_run, store_runs
from tests.support.server import bearer
from tests.support.verifications import NAME, SM_COUNT, make_fault, make_verification

SLOW = {"rate": 300e12, "faults": [make_fault()]}


def arithmetic(service, **model):
    query = {"name": NAME, "sm_count": SM_COUNT} | model
    answer = service.anonymous.get("/api/v1/baseline", params=query, headers=bearer(service.token("submit")))
    assert "node-" not in answer.text
    return [load["rate"] for load in answer.json()["loads"] if load["name"] == "arithmetic"]


def test_the_baseline_counts_each_sound_card_of_the_model_once(any_service):
    service = any_service
    store_runs(service.store, make_verification({"rate": 690e12}, machine="node-briefly", minutes=0.05))
    store_runs(service.store, make_verification({"rate": 690e12}, {}, machine="node-partly", only=[0]))
    assert arithmetic(service) == []
    for _ in range(4):
        store_runs(service.store, make_verification({"rate": 590e12}, machine="node-often"))
    best = make_verification({"rate": 610e12}, {"rate": 620e12}, SLOW, SLOW, machine="node-once")
    store_runs(service.store, [*best, *make_verification({}, machine="node-cut", sm_count=114)])
    assert arithmetic(service) == arithmetic(service, name=NAME.removeprefix("NVIDIA ")) == [610e12]
    assert arithmetic(service, sm_count=114) == [600e12]
    assert arithmetic(service, partition="1g.10gb") == []
    assert service.client.post(f"/api/v1/runs/{best[0]['id']}/retract").is_success
    assert arithmetic(service) == [620e12]


def test_the_agent_gets_the_baseline_or_goes_on_without(server, monkeypatch, tmp_path):
    server.post(*make_verification({}))
    model = Model.named(NAME, SM_COUNT, None)
    variables = {
        "HOME": str(tmp_path),
        "MACHINE_ID": "m",
        "SERVER": server.url,
        "TOKEN": server.token("submit"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"GPUAGENT_{name}", value)
    assert [load.rate for load in ask_server(load_settings(), [model])[model].loads] == [3e12, 600e12]
    server.stop()
    assert ask_server(load_settings(), [model]) == {}


def test_a_machine_shows_its_latest_verification_whole(any_service):
    service = any_service
    service.post(make_run(machine="node-1"))
    assert service.get("/verification/node-1") is None
    earlier, later = (
        make_verification({}, {}),
        make_verification({}, SLOW, node_faults=[make_fault("missing")]),
    )
    assert service.post(later[1], *earlier)["slot"] == "0000:01:00.0"
    assert "1 more" in service.get("/verification/node-1")["summary"]
    service.post(later[0])
    shown = service.get("/verification/node-1")
    assert (shown["verdict"], [fault["kind"] for fault in shown["faults"]]) == ("fail", ["missing"])
    assert [(slot["slot"], slot["verdict"], slot["load_watts"]) for slot in shown["slots"]] == [
        ("0000:00:00.0", "pass", 600),
        ("0000:01:00.0", "fail", 610),
    ]
    for path in ("/machines/node-1", f"/runs/{later[1]['id']}"):
        page = service.client.get(path).text
        assert "&lt;b&gt;slow&lt;/b&gt;" in page
        assert "&lt;b&gt;missing&lt;/b&gt;" in page
    for run in later:
        service.client.post(f"/api/v1/runs/{run['id']}/retract")
    assert service.get("/verification/node-1")["verdict"] == "pass"


def test_a_node_that_lacks_a_card_is_shown_as_failed_though_every_slot_passed(service):
    store_runs(service.store, make_verification({}, {}, node_faults=[make_fault("missing")]))
    page = service.client.get("/machines/node-1").text
    assert "The machine failed its verification." in page
    assert "&lt;b&gt;missing&lt;/b&gt;" in page
    assert page.partition('id="runs"')[2].count("node: fail") == 2

    store_runs(service.store, make_verification(*[{}] * 5, machine="a-sound-one"))
    store_runs(service.store, [make_run(machine=f"lab-{number}") for number in range(34)])
    fleet = service.get("/fleet")
    assert fleet["summary"].endswith("node-1 failed its verification.")
    assert [each["name"] for each in fleet["items"] if each["failed_verification"]] == ["node-1"]
    assert (fleet["counts"]["failing"], any(row["problem"] for row in fleet["devices"])) == (1, False)
    page = service.client.get("/machines").text
    assert (page.count('data-tip="node-1" class="t3"'), page.count(">failed verification<")) == (1, 1)


def test_only_a_test_as_wide_lifts_a_failure(any_service):
    service = any_service

    def after(*slots, **options):
        """The machine's verdict, whether the fleet marks it, and how many of its devices."""
        store_runs(service.store, make_verification(*slots, **options))
        fleet = service.get("/fleet")
        marked = sum(bool(row["concerns"]) for row in fleet["devices"])
        return (
            service.get("/verification/node-1")["verdict"],
            fleet["items"][0]["failed_verification"],
            marked,
        )

    assert after(SLOW, {}) == after({}, {}, only=[0]) == ("fail", True, 1)
    assert after({}, {}) == ("pass", False, 0)
    assert after(SLOW, {}, only=[0]) == after({}, {}, only=[1]) == ("fail", True, 1)
    assert after({}, {}, only=[0]) == ("pass", False, 0)
    assert after({}, {}, node_faults=[make_fault("missing")]) == after({}, {}, only=[0]) == ("fail", True, 0)
    assert after({}, {}, {}) == ("pass", False, 0)


def test_the_list_of_runs_marks_verifications(service):
    runs = [make_run(machine="node-1"), *make_verification({}, SLOW), *make_verification({}, {}, only=[1])]
    store_runs(service.store, runs)
    listed = [run["verification"] for run in service.get("/runs")["items"]]
    assert [each and each["verdict"] for each in listed] == ["pass", "fail", "pass", None]
    rows = service.client.get("/machines/node-1").text.partition('id="runs"')[2]
    assert re.findall(r">([a-z ]+: [a-z]+)<", rows) == [
        "partial verification: pass",
        "verification: fail",
        "verification: pass",
    ]


def test_its_rates_make_no_figure_and_no_slow_twin_but_a_wrong_answer_is_a_finding(service):
    for _ in range(4):
        store_runs(service.store, make_verification({}, {}, {}, SLOW))
    assert [len(device["figures"]) for device in service.get("/machines/node-1")["devices"]] == [0] * 4
    assert service.get("/findings")["items"] == []
    receipt = service.post(*make_verification({"status": "wrong", "faults": [make_fault("wrong_answer")]}))
    assert receipt["standing"] is None
    [finding] = service.get("/findings")["items"]
    assert (finding["kind"], "0000:00:00.0" in finding["summary"]) == ("wrong_answer", True)


def test_a_large_nodes_page_stays_small(service):
    store_runs(service.store, make_verification(*[{}] * 16, points=200))
    assert len(service.client.get("/machines/node-1").content) < 300_000
