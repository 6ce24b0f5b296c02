"""The examples on /docs work as the page would send them."""

import json

from gpuagent.report import CLOCK_HEADER
from tests.server.support import ROOT
from tests.support.runs import make_result, make_run


def operations(service):
    paths = service.client.get("/openapi.json").json()["paths"]
    return [(method, path, operation) for path in paths for method, operation in paths[path].items()]


def test_whatever_must_be_typed_has_an_example(service):
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("api.md", "findings.md"))
    for _, path, operation in operations(service):
        for parameter in operation.get("parameters", []):
            schema = parameter["schema"]
            is_chosen = "boolean" in json.dumps(schema) or schema.get("default")
            starts_empty = parameter["name"] in ("cursor", "cpu", "partition", CLOCK_HEADER)
            assert "example" in parameter or is_chosen or starts_empty, (path, parameter["name"])
        if body := operation.get("requestBody"):
            example = next(iter(body["content"].values()))["example"]
            for value in example.values() if isinstance(example, dict) else [example]:
                assert not isinstance(value, str) or value in manual, path


def test_every_example_works(any_service):
    service, failed = any_service, make_run(machine="b", results=[make_result(status="wrong")])
    # What posts the run or reads it comes before what retracts it.
    order = {"/api/v1/runs": 0, "/api/v1/imports": 1}
    listed = sorted(operations(service), key=lambda one: order.get(one[1], 3) if one[0] != "get" else 2)
    for method, path, operation in listed:
        given = {"path": {}, "query": {}}
        for parameter in operation.get("parameters", []):
            if "example" in parameter:
                given[parameter["in"]][parameter["name"]] = parameter["example"]
        if "finding_id" in given["path"]:  # Only the lab can give one.
            service.client.post("/api/v1/runs", json=failed)
            shown = service.get("/findings")["items"] or service.get("/findings", acknowledged=True)["items"]
            given["path"]["finding_id"] = shown[0]["id"]
        example = next(iter(operation.get("requestBody", {}).get("content", {}).values()), {}).get("example")
        body = {"content": example} if isinstance(example, str) else {"json": example}
        response = service.client.request(method, path.format(**given["path"]), params=given["query"], **body)
        assert response.is_success, (method, path, response.text)
        if method == "get" and path.rpartition("/")[2] in (
            "runs",
            "results",
            "history",
            "machines",
            "ranking",
        ):
            assert response.json()["items"], path
    assert service.get("/machines/lab-07")["name"] == "window-desk"
