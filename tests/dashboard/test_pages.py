import json
import re

import plotly.graph_objects as go
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import escape

from gpuboard import catalog
from tests.dashboard.labs import OLD_CARDS, gpu_run, three_cards
from tests.support.runs import make_result, make_run, store_runs
from tests.support.server import Service


def page(service, path, status=200, **query):
    response = service.client.get(path, params=query or None)
    assert response.status_code == status, response.text
    return response.text


def figures(html):
    charts = map(json.loads, re.findall(r'"application/json">(.*?)</script>', html))
    return [chart["figure"] for chart in charts if chart["figure"]]  # A table's CSV has none.


def test_every_kind_of_figure_is_valid_plotly(service):
    curve = [{"at": second, "seconds": 0.02, "temperature_c": 70} for second in range(3)]
    sustained = make_run(results=[make_result(sustained={"duration": 3, "seconds": 0.02, "curve": curve})])
    store_runs(service.store, [*three_cards(), gpu_run("l40s", "big"), sustained])
    pages = [
        page(service, "/"),
        page(service, "/compare", card=[*OLD_CARDS, "l40s"]),
        page(service, "/cards/geforce-gtx-960m"),
        page(service, "/machines"),
        page(service, "/machines/id-lab-2"),
        page(service, f"/runs/{sustained['id']}"),
    ]
    assert [len(figures(html)) for html in pages] == [2, 6, 4, 0, 1, 2]
    for figure in (figure for html in pages for figure in figures(html)):
        go.Figure(figure)


def test_a_run_shows_why_cases_have_no_rate_and_that_it_was_retracted(service):
    results = [make_result(), make_result(size=8192, status="skipped", reason="predicted to take 40 s")]
    run = make_run(results=[*results, make_result("fft", status="wrong", reason="error 0.3")])
    service.post(run)
    html = page(service, f"/runs/{run['id']}")
    words = re.sub("<.*?>", "", html)
    assert "completed 1 of 3 cases, reaching 1.00\xa0TFLOP/s at GEMM in fp32; " in words
    assert "; 1 gave a wrong answer and 1 skipped." in html
    assert "predicted to take 40 s" in html
    assert service.client.post(f"/api/v1/runs/{run['id']}/retract").is_success
    assert "was retracted, and counts in no figure" in page(service, f"/runs/{run['id']}")
    assert "retracted" in page(service, "/machines/id-lab-07")


def test_an_unreachable_card_says_why(service):
    run = make_run(results=[], unreachable="the driver is not loaded")
    service.post(run)
    for path in (f"/runs/{run['id']}", "/machines/id-lab-07"):
        assert "be reached: the driver is not loaded." in page(service, path)
    assert "1 unreachable" in page(service, "/machines")


@pytest.mark.parametrize("path", ["/", "/compare"])
def test_transfers_are_shown_as_the_hosts_too(service, path):
    cards = {"card": ["h100-sxm5-80-gb", "h200-sxm-141-gb"]} if path == "/compare" else {}
    assert "between hosts" in page(service, path, workload="upload", **cards)
    assert "between hosts" not in page(service, path, workload="copy", **cards)


def test_a_workload_without_fp64_opens_in_fp32(service):
    service.post(make_run(results=[make_result("upload", rate=1e10)]))
    assert "Upload with 10.0\xa0" in page(service, "/", workload="upload", precision="fp64")


def test_a_mistyped_card_offers_the_page_that_was_meant(service):
    assert 'href="/cards/geforce-gtx-580"' in page(service, "/cards/gtx-580", 404)
    html = page(service, "/compare", 404, card=["l4", "gtx-960m"])
    assert 'href="/compare?card=l4&amp;card=geforce-gtx-960m"' in html


def test_listed_cards_of_every_kind_have_a_page(service):
    for slug, card in list(catalog.listed_cards().items())[::9]:
        assert f"<h1>{escape(card.name)}</h1>" in page(service, f"/cards/{slug}")


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    with Service(f"sqlite:///{tmp_path_factory.mktemp('pages')}/gpuboard.db") as service:
        yield service


_EXTREME = st.sampled_from([1e-12, 1e-3, 1e7])
_RESULTS = st.lists(
    st.builds(
        make_result,
        workload=st.sampled_from(["gemm", "fft", "heat", "copy", "own@0123456789ab", "check-copy"]),
        precision=st.sampled_from(["fp32", "fp64"]),
        size=st.sampled_from([2, 2048, 2**30]),
        backend=st.sampled_from(["cuda", "opencl", "cpu", "other"]),
        version=st.sampled_from([1, 1, 2]),
        checked=st.booleans(),
        seconds=st.lists(_EXTREME, min_size=1, max_size=2),
        end_to_end_seconds=st.none() | _EXTREME,
        flags=st.lists(st.sampled_from(["noisy", "contended", "novel"]), max_size=1),
    )
    | st.builds(make_result, status=st.sampled_from(["skipped", "failed", "wrong"])),
    min_size=1,
    max_size=8,
    unique_by=lambda result: tuple(
        result[key] for key in ("workload", "version", "precision", "size", "backend")
    ),
)
_READING = st.sampled_from([None, 0, 1e-300, 1500, 1e15])
_RUNS = st.builds(
    make_run,
    name=st.sampled_from(["GeForce GT 720", "<i>odd</i>", "Graphics Device"]),
    sm_count=st.sampled_from([None, 1, 10**6]),
    machine=st.sampled_from(["a", "b/c?d#e %", "<i>odd</i>"]),
    kind=st.sampled_from(["gpu", "cpu"]),
    compute_capability=st.sampled_from([None, "3.5", "99.9"]),
    clock_mhz=_READING,
    memory_bandwidth=_READING,
    memory_bytes=_READING,
    results=_RESULTS,
)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(_RUNS)
def test_no_accepted_run_breaks_a_page_or_its_json(shared_service, run):
    service, result = shared_service, run["results"][0]
    card = service.post(run)["card"]
    cards = list(dict.fromkeys([card, "l4", *list(service.store.lab().cards)[:6]]))
    workloads = service.get("/ranking")["choices"]["workloads"]
    task = {
        "workload": result["workload"] if result["workload"] in workloads else "gemm",
        "precision": result["precision"],
    }
    machine = re.search(r'href="(/machines/[^"]+)"', page(service, f"/runs/{run['id']}"))[1]
    for path, api, query in [
        ("/", "/ranking", task | {"by": "ceiling", "origin": ["measured", "imported"]}),
        ("/compare", "/compare", {"card": cards}),
        (f"/cards/{card}", f"/cards/{card}", task),
        ("/machines", "/fleet", {}),
        (machine, machine.replace("machines", "fleet"), {}),
    ]:
        assert "<i>" not in page(service, path, **query)
        assert service.get(api, **query)
    for case in service.get("/compare", card=cards)["cases"]:
        if (case["workload"], case["precision"]) == tuple(task.values()):
            page(service, "/compare", card=cards, workload=case["workload"])


def test_an_imported_curve_is_named_as_such_and_a_transfer_meets_no_cpu(service):
    imported = make_result(backend="other", implementation="MATLAB", checked=False)
    own = make_run(results=[make_result(), make_result(size=4096), make_result("upload", rate=1e10)])
    store_runs(service.store, [own, make_run(machine="elsewhere", results=[imported])])
    cards = ["geforce-gtx-960m", "l4"]
    gemm = page(service, "/compare", card=cards)
    names = [trace.get("name") for figure in figures(gemm) for trace in figure["data"]]
    assert "GeForce GTX 960M, MATLAB (imported)" in names
    assert "worth it?" in gemm
    assert "worth it?" not in page(service, "/compare", card=cards, workload="upload")


def test_a_buyer_sees_an_upper_bound_for_the_whole_board(service):
    html = page(service, "/", precision="fp64", origin="spec", by="dollar", price="tesla-k80:60")
    assert "≤ 48.5 G</b><small>the board’s 2 GPUs" in html
    assert "each of 2 GPUs" in html


def test_rate_against_size_needs_two_sizes(service):
    card = "geforce-gtx-960m"
    paths = [f"/cards/{card}?workload=upload", f"/compare?card={card}&card=geforce-gt-720&workload=upload"]
    for size, drawn in ((4096, False), (8192, True)):
        service.post(make_run(results=[make_result("upload", size=size, rate=1e9)]))
        assert ["ate against size" in page(service, path) for path in paths] == [drawn, drawn]


@pytest.mark.parametrize("path", ["/", "/?workload=pi", "/?by=watt"])
def test_a_headline_keeps_each_number_with_its_unit(service, path):
    [headline] = re.findall(r'class="answer">(.*)</p>', page(service, path))
    words = [word for word in re.sub("<.*?>", "", headline).split(" ") if "/s" in word]
    assert words
    assert all(word[0].isdigit() for word in words)
    assert " per W" not in headline


def test_plotly_arrives_compressed_and_may_be_kept(service):
    [address] = re.findall(r'src="(/static/plotly[^"]+)"', page(service, "/"))
    response = service.anonymous.get(address)
    assert response.headers["Content-Encoding"] == "gzip"
    assert response.headers["Content-Type"].startswith("text/javascript")
    assert "immutable" in response.headers["Cache-Control"]
    assert service.anonymous.get("/static/absent.js").status_code == 404
