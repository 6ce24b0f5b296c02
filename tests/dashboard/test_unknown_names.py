"""A newer agent may name precisions and backends that this server's tables lack."""

import pytest

from tests.support.runs import make_result, make_run

CARD, RIVAL = "geforce-gtx-960m", "geforce-gtx-580"


def results():
    return [
        make_result(rate=1e12),
        make_result(backend="vulkan", rate=5e11),
        *(make_result("gemm", "fp4", size, "vulkan", rate=9e13) for size in (1024, 2048)),
        make_result("heat", "fp4", backend="vulkan", implementation="shaders", work=1e9),
    ]


def test_they_are_shown_by_name_on_every_page_and_route(service):
    run = make_run(results=results())
    service.post(run, make_run("GeForce GTX 580", 16, "lab-08", results=results()))
    for page, route in {
        "/?precision=fp4&backend=vulkan": "/ranking?precision=fp4&backend=vulkan",
        f"/compare?card={CARD}&card={RIVAL}": f"/compare?card={CARD}&card={RIVAL}",
        f"/cards/{CARD}?precision=fp4": f"/cards/{CARD}?precision=fp4",
        "/machines/lab-07?precision=fp4&backend=vulkan": "/fleet/lab-07?precision=fp4&backend=vulkan",
        f"/runs/{run['id']}": "/machines/lab-07",
    }.items():
        for path in (page, f"/api/v1{route}"):
            response = service.client.get(path)
            assert response.status_code == 200, path
            assert "fp4" in response.text, path
            assert "vulkan" in response.text, path


def test_they_take_no_ceiling_or_rank_of_a_known_one(service):
    service.post(make_run(results=results()))
    [row] = service.get("/ranking", precision="fp4")["items"]
    assert (row["figure"]["rate"], row["ceiling"]) == (pytest.approx(9e13), None)
    [row] = service.get("/ranking", backend="vulkan")["items"]
    assert row["figure"]["rate"] == pytest.approx(5e11)
    doubles = service.get("/ranking", precision="fp64")["items"]
    assert "measured" not in {row["figure"]["origin"] for row in doubles}


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [("precision", "FP64", "fp64"), ("backend", "opncl", "opencl"), ("backend", "vulcan", "vulkan")],
)
def test_a_mistyped_one_is_an_error_with_near_matches(service, field, typed, meant):
    service.post(make_run(results=results()))
    for route in ("/api/v1/ranking", "/api/v1/fleet/lab-07"):
        response = service.client.get(route, params={field: typed})
        error = response.json()["error"]
        assert (response.status_code, error["field"], error["suggestions"][0]) == (422, field, meant)
    assert f'href="/?{field}={meant}"' in service.client.get("/", params={field: typed}).text
