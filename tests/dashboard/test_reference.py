from gpuboard import catalog
from tests.support.runs import make_result, make_run

H100 = "h100-sxm5-80-gb"


def test_reference_runs_are_of_listed_cards_and_under_their_ceilings():
    runs = [run for run in catalog.reference_runs() if run.device.kind == "gpu"]
    assert H100 in {catalog.identify(run.device).slug for run in runs}
    for run in runs:
        card = catalog.identify(run.device)
        assert card.listed
        for result in filter(lambda result: result.rate, run.results):
            ceiling = catalog.ceiling(card, result.workload, result.precision, result.size) or result.rate
            # Only `fma` comes so near that the real clock's 1% of wander can carry it over.
            assert result.rate <= ceiling * (1.01 if result.workload == "fma" else 1)


def test_reference_runs_are_labelled_and_are_not_the_labs_machines(service):
    view = service.get(f"/cards/{H100}")
    assert {row["figure"]["origin"] for row in view["figures"] if row["figure"]} == {"reference", "published"}
    assert (view["card"]["devices"], service.get("/fleet")["items"]) == (0, [])
    assert "origin reference" in service.client.get(f"/runs/{view['devices'][0]['last_run']}").text


def test_the_labs_own_figure_comes_first_and_is_not_averaged_with_the_reference(service):
    before = service.get("/ranking", origin="reference")["items"]
    service.post(make_run("NVIDIA H100 80GB HBM3", 132, results=[make_result(size=4096, rate=1e13)]))
    [row] = [row for row in service.get("/ranking")["items"] if row["card"] == H100]
    assert (row["figure"]["origin"], round(row["value"])) == ("measured", 10**13)
    assert service.get("/ranking", origin="reference")["items"] == before
