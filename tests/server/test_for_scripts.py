import csv
import json

from tests.server.support import error_of
from tests.support.runs import make_result, make_run

AWKWARD = 'Küche "1" 100%\\'


def labelled(machine, driver="580.95", **labels):
    run = make_run(machine=machine, driver=driver)
    run["machine"]["labels"] = labels
    return run


def test_a_result_says_where_and_how_it_was_measured(any_service):
    run = labelled("a", room=AWKWARD)
    run["device"] |= {"id": "GPU-1", "pci_address": "0000:01:00.0"}
    run["software"] = {"cupy": "14.0"}
    run["results"] = [make_result(telemetry={"temperature_c": 0, "clock_mhz": 1176}), make_result(size=512)]
    any_service.post(run)
    shared = {"device_id": "GPU-1", "pci_address": "0000:01:00.0"}
    mappings = {"labels": {"room": AWKWARD}, "software": {"cupy": "14.0"}}
    read, unread = any_service.get("/results")["items"]
    assert read.items() >= (shared | mappings | {"temperature_c": 0, "clock_mhz": 1176}).items()
    assert (unread["temperature_c"], unread["clock_mhz"]) == (None, None)
    row, _ = csv.DictReader(any_service.client.get("/api/v1/results.csv").text.splitlines())
    assert row.items() >= (shared | {"temperature_c": "0.0", "clock_mhz": "1176.0"}).items()
    assert {name: json.loads(row[name]) for name in mappings} == mappings


def test_runs_and_results_are_filtered_by_the_labels_and_driver_of_their_time(any_service):
    service = any_service
    runs = [
        labelled("a", room="1", rack="x"),
        labelled("a", "590.1", room="2", rack="x"),
        labelled("b", room="2", rack="X"),
        labelled("c", room=AWKWARD),
    ]
    service.post(*runs)
    ids = [run["id"] for run in runs]

    def found(**query):
        listed = [run["id"] for run in service.get("/runs", **query)["items"]]
        assert [result["run"] for result in service.get("/results", **query)["items"]] == listed
        lines = service.client.get("/api/v1/results.csv", params=query).text.splitlines()
        assert [row["run"] for row in csv.DictReader(lines)] == listed
        return sorted(map(ids.index, listed))

    assert found(label="rack=x") == [0, 1]
    assert found(label=["room=1", f"room={AWKWARD}"]) == [0, 3]
    assert found(label=["room=2", "rack=x"]) == found(driver="590.1") == [1]
    assert found(label="room=2", driver="580.95") == [2]
    assert found(label=["room=1", "rack=X"]) == found(label="room=1", origin="reference") == []
    assert found(driver="590.1", origin="reference") == []
    assert "580.95" in error_of(service.client.get("/api/v1/results?driver=580"), 404)["suggestions"]
    assert "rack=x" in error_of(service.client.get("/api/v1/results.csv?label=rack"), 404)["suggestions"]


def test_so_many_sets_of_labels_that_they_cannot_be_bound(any_service):
    any_service.post(*(labelled("a", room="o'clock %s :x", job=str(job)) for job in range(51)))
    assert len(any_service.get("/runs", label="room=o'clock %s :x")["items"]) == 51
