"""The API, the command, the metrics and the receipt."""

import json
import random
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpuboard.findings import watcher
from tests.findings.labs import acknowledge, daily, found, only, sick_lab, twins
from tests.support.runs import make_result, store_runs
from tests.support.server import Service, bearer


def test_posted_runs_show_at_once_gravest_first(any_service):
    runs = sick_lab()
    found(any_service, [run for run in runs if run["machine"]["name"] == "gone"])
    any_service.post(*(run for run in runs if run["machine"]["name"] != "gone"))
    assert [(finding["kind"], *finding["machines"]) for finding in found(any_service)] == [
        ("wrong_answer", "wrong"),
        ("failing", "crashing"),
        ("slow_twin", "slow"),
        ("change", "upgraded"),
        ("silent", "gone"),
    ]


def test_the_order_of_arrival_and_the_worker_do_not_matter(service, tmp_path):
    runs = sick_lab()
    expected = [(finding["id"], finding["summary"]) for finding in found(service, runs)]
    random.Random(1).shuffle(runs)
    address = f"sqlite:///{tmp_path}/other.db"
    with Service(address) as writer, Service(address) as reader:
        for start in range(0, len(runs), 7):
            store_runs(writer.store, runs[start : start + 7], on_time=True)
            findings = found(reader)
        assert [(finding["id"], finding["summary"]) for finding in findings] == expected
        acknowledge(writer, findings[0])
        assert len(found(reader)) == 4
    with Service(address) as restarted:
        assert len(found(restarted)) == 4


def test_retracting_a_run_takes_its_finding_away_and_restoring_brings_it_back(any_service):
    finding = only(found(any_service, daily("a", [1, [make_result(status="wrong")]])), "wrong_answer")
    any_service.client.post(f"/api/v1/runs/{finding['run']}/retract").raise_for_status()
    assert found(any_service) == []
    any_service.client.post(f"/api/v1/runs/{finding['run']}/restore").raise_for_status()
    assert found(any_service) == [finding]


def test_filters_and_paging(service):
    everything = found(service, sick_lab())
    assert found(service, machine="slow") == found(service, kind="slow_twin") == everything[2:3]
    assert found(service, card="geforce-gtx-580") == []
    assert service.get(f"/findings/{everything[0]['id']}") == everything[0]
    first = service.get("/findings", limit=3)
    acknowledge(service, first["items"][0])
    second = service.get("/findings", cursor=first["next"])
    assert [one["id"] for one in first["items"] + second["items"]] == [one["id"] for one in everything]
    assert second["next"] is None


@pytest.mark.parametrize(
    ("query", "meant"),
    [("kind=slow-twin", "slow_twin"), ("machine=twin0", "twin-0"), ("kinds=change", "kind")],
)
def test_a_mistyped_filter_gets_near_matches(service, query, meant):
    found(service, twins(1))
    assert meant in service.client.get(f"/api/v1/findings?{query}").json()["error"]["suggestions"]


def test_only_an_admin_acknowledges(service):
    address = f"/api/v1/findings/{found(service, sick_lab())[0]['id']}/acknowledge"
    assert service.anonymous.post(address, headers=bearer(service.token("read"))).status_code == 403
    assert service.client.post("/api/v1/findings/nothing/acknowledge").status_code == 404
    assert service.client.post(address, json={"note": "a\0"}).status_code == 422
    assert len(found(service)) == 5


def test_the_command_lists_and_acknowledges(service, gpuboard):
    command = partial(gpuboard, service.database_url, "finding")
    finding = found(service, sick_lab())[0]
    listed = command("list", "--json", "--machine", "wrong", "--exit-code", code=3)
    assert json.loads(listed.out) == [finding]
    assert finding["summary"] in command("list").out
    assert "no finding 'nothing'" in command("acknowledge", finding["id"], "nothing", code=1).err
    assert len(found(service)) == 5
    command("acknowledge", finding["id"], "--note", "Sent back")
    assert only(found(service, acknowledged=True), "wrong_answer")["acknowledged"]["note"] == "Sent back"
    command("reopen", finding["id"])
    assert len(found(service)) == 5


def test_metrics_give_open_findings_and_last_contact(service):
    name = 'odd "name" \\'
    findings = found(service, sick_lab(), daily(name, [1]))
    acknowledge(service, findings[-1])
    families = {
        f.name: f.samples for f in text_string_to_metric_families(service.client.get("/metrics").text)
    }
    counts = {sample.labels["kind"]: sample.value for sample in families["gpuboard_findings"]}
    assert counts == {"wrong_answer": 1, "failing": 1, "health": 0, "slow_twin": 1, "change": 1, "silent": 0}
    assert {sample.labels["id"] for sample in families["gpuboard_finding"]} == {
        f["id"] for f in findings[:-1]
    }
    contacts = {
        s.labels["machine"]: s.value for s in families["gpuboard_machine_last_contact_timestamp_seconds"]
    }
    assert len(contacts) == 10
    assert contacts[name] > 1e9


@pytest.mark.parametrize(
    ("speed", "standing"),
    [
        ({}, "This run is within 3% of the median of 3 other GeForce GTX 960M devices."),
        (
            {"cuda": 0.8, "opencl": 0.8},
            "This run is 20% slower than the median of 3 other GeForce GTX 960M devices.",
        ),
        (
            {"fft": 0.5},
            "This run is within 3% of the median of 3 other GeForce GTX 960M devices, but 50% slower on FFT.",
        ),
        (
            [
                make_result(rate=1e10),
                make_result("fft", backend="opencl", rate=1e10),
                make_result("fft", rate=0.9e10),
            ],
            "This run is within 3% of the median of 3 other GeForce GTX 960M devices, "
            "but 10% slower on FFT (CUDA).",
        ),
        (
            [make_result(rate=8e9, flags=["cpu_busy"]), make_result("fft", rate=5e9, flags=["cpu_busy"])],
            "This run is 20% slower than the median of 3 other GeForce GTX 960M devices, "
            "and 50% slower on FFT. In most cases, other programs were using the CPU.",
        ),
        ([make_result(rate=5e9, flags=["contended"])], None),
        ([make_result(status="failed")], None),
    ],
)
def test_the_receipt_says_how_the_run_stands(service, speed, standing):
    assert service.post(*twins(1, {}, runs=1))["standing"] is None
    service.post(*twins(3, {}, runs=1)[1:])
    assert service.post(*daily("new", [speed]))["standing"] == standing


def test_only_the_device_that_reported_is_assessed_again(service, monkeypatch):
    found(service, sick_lab())
    assessed, assess = [], watcher.assess
    monkeypatch.setattr(
        watcher, "assess", lambda device, runs: assessed.append(device.machine_id) or assess(device, runs)
    )
    found(service, daily("slow", [0.8]))
    assert assessed == ["id-slow"]
