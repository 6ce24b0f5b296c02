import pytest

from gpuboard import text
from gpuboard.store import admin
from tests.support.runs import make_result, make_run, store_runs

GT_720, GTX_580, GTX_960M = "geforce-gt-720", "geforce-gtx-580", "geforce-gtx-960m"


@pytest.fixture
def lab(service):
    small = [
        make_result(size=1024, rate=1.1e12),
        make_result(size=2048, rate=1.0e12),
        make_result(size=2048, backend="opencl", rate=0.5e12),
    ]
    store_runs(
        service.store,
        [
            make_run(results=small),
            make_run("GeForce GTX 580", 16, results=[make_result(backend="opencl", rate=0.7e12)]),
            make_run("GeForce GT 720", 2, results=[make_result(rate=0.5e12)], memory_bytes=2**30),
        ],
    )
    return service


def measured(service, **query):
    return {row["card"]: row for row in service.get("/ranking", origin="measured", **query)["items"]}


def test_an_empty_database_ranks_what_is_known_and_labels_it(service):
    rows = service.get("/ranking")["items"]
    origins = {row["card"]: row["figure"]["origin"] for row in rows}
    assert [origins[slug] for slug in (GT_720, GTX_580, GTX_960M)] == ["spec", "published", "spec"]
    assert "measured" not in origins.values()
    groups = [row["group"] for row in rows]
    assert groups == sorted(groups, key=["timed", "published", "spec"].index)


def test_each_card_is_ranked_by_its_best_size_and_backend(lab):
    rows = measured(lab)
    assert list(rows) == [GTX_960M, GTX_580, "geforce-gt-720-2sm"]
    figure = rows[GTX_960M]["figure"]
    assert (figure["size"], figure["backend"], figure["rate"]) == (1024, "cuda", pytest.approx(1.1e12))
    assert lab.get("/ranking")["summary"].startswith(
        "In this lab, the GeForce GTX 960M leads at GEMM in fp32 with 1.10 TFLOP/s."
    )


def test_a_selector_pins_the_size_or_the_backend(lab):
    assert measured(lab, size=2048)[GTX_960M]["value"] == pytest.approx(1e12)
    assert list(measured(lab, backend="opencl")) == [GTX_580, GTX_960M]


def test_blank_parameters_mean_the_default(lab):
    assert lab.get("/ranking", size="", backend="", origin="", budget="", by="") == lab.get("/ranking")


def test_ranks_per_watt_and_by_share_of_the_ceiling(lab):
    assert measured(lab, by="watt")[GTX_580]["value"] == pytest.approx(0.7e12 / 244)
    assert measured(lab, by="ceiling")[GTX_580]["value"] == pytest.approx(0.7e12 / 1.581e12, rel=1e-3)


def test_an_asking_price_comes_before_the_price_paid_and_that_before_the_launch_price(lab):
    assert measured(lab, by="dollar")[GTX_580]["price"] == {"dollars": 499, "basis": "launch"}
    admin.set_price(lab.store, GTX_580, 100)
    assert measured(lab, by="dollar")[GTX_580]["price"] == {"dollars": 100, "basis": "paid"}
    row = measured(lab, by="dollar", price=f"{GTX_580}:25")[GTX_580]
    assert (row["price"]["basis"], row["value"]) == ("asking", pytest.approx(0.7e12 / 25))


def test_a_budget_keeps_the_cards_it_can_buy_and_lists_the_others(lab):
    ranking = lab.get("/ranking", origin="measured", budget=50, price=f"{GTX_960M}:45")
    assert [row["card"] for row in ranking["items"]] == [GTX_960M]
    assert {card["card"]: card["reason"] for card in ranking["unpriced"]} == {
        GTX_580: "launch $499",
        "geforce-gt-720-2sm": "no known price",
    }


@pytest.mark.parametrize("typed", ["gtx960m", "960M geforce", "maxwell"])
def test_search_finds_a_card_as_people_type_it(lab, typed):
    assert list(measured(lab, q=typed)) == [GTX_960M]


def test_search_does_not_join_the_end_of_one_word_to_the_next(service):
    assert [row["card"] for row in service.get("/ranking", q="580")["items"] if "h100" in row["card"]] == []
    assert {row["card"] for row in service.get("/ranking", q="sxm580gb")["items"]} == {"h100-sxm5-80-gb"}


def test_the_answer_names_a_published_figures_own_definition(service):
    summary = service.get("/ranking", workload="fft", q="gtx 580")["summary"]
    assert summary.endswith("leads at batched 1-D FFT in fp32 with 490 GFLOP/s.")


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"status": "wrong"}, "wrong"),
        ({"flags": ["contended"]}, "contended"),
        ({"rate": 1e14}, "impossible"),
        ({"checked": False}, "not measured"),
    ],
)
def test_a_doubtful_result_is_not_ranked_and_the_card_says_why(service, result, reason):
    service.post(make_run(results=[make_result(**result), make_result("pi", size=2**20, rate=1e9)]))
    ranking = service.get("/ranking")
    groups = [row["group"] for row in ranking["items"] if row["card"] == GTX_960M]
    assert groups == (["spec"] if reason == "not measured" else [])
    assert ranking["unranked"][0]["reason"].startswith(reason)


def test_imported_timings_rank_only_when_asked_for(service):
    service.post(make_run(results=[make_result(backend="other", implementation="MATLAB", checked=False)]))
    [row] = service.get("/ranking", origin="imported")["items"]
    assert (row["card"], row["figure"]["implementation"]) == (GTX_960M, "MATLAB")


def test_own_workloads_and_later_versions_rank_apart(service):
    own = "parity@0123456789ab"
    service.post(
        make_run(results=[make_result(), make_result(version=2, rate=5e11), make_result(own, rate=7e6)])
    )
    assert measured(service)[GTX_960M]["value"] == pytest.approx(1e12)
    assert measured(service, workload="gemm.v2")[GTX_960M]["value"] == pytest.approx(5e11)
    assert service.get("/ranking", workload=own)["summary"].endswith(
        "parity (012345) in fp32 with 7.00 M item/s."
    )


def test_the_scorecard_leads_with_the_lab_and_shows_the_rankings_own_figures(lab):
    ranking = lab.get("/ranking", precision="fp32")
    card, ranked = ranking["scorecard"], {row["card"]: row["figure"] for row in ranking["items"]}
    assert [section["shelf"] for section in card["sections"]] == ["lab", "elsewhere", "spec"]
    for row in (row for section in card["sections"] for row in section["rows"]):
        assert row["scores"][card["sorted_by"]]["figure"] == ranked[row["card"]]
    assert card["sections"][0]["rows"][0]["machines"] == ["lab-07"]


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ({"precision": "fp8"}, "gemm:fp32 gemm:fp64 gemm:bf16 gemm:fp8 fft:fp32 fft:fp64 pi:fp32 pi:fp64"),
        ({"workload": "fma"}, "fma:fp32 fma:fp64 gemm:fp32 gemm:fp64 gemm:bf16"),
    ],
)
def test_the_scorecard_makes_room_for_what_it_ranks_by(service, query, columns):
    shown = service.get("/ranking", **query)["scorecard"]["columns"]
    assert [f"{column['workload']}:{column['precision']}" for column in shown] == columns.split()


def test_vendor_and_memory_narrow_the_catalogue(service):
    found = {row["card"] for row in service.get("/ranking", vendor="amd", memory=24)["items"]}
    specs = [card["specs"] for card in service.get("/cards")["items"] if card["slug"] in found]
    assert "radeon-rx-7900-xtx" in found
    assert all(one["vendor"] == "AMD" and one["memory_gb"] >= 24 for one in specs)


def test_a_card_is_on_the_frontier_unless_a_cheaper_one_of_its_kind_is_as_fast(service):
    rows = [row for row in service.get("/ranking", origin="spec")["items"] if row["price"]]
    points = [(row["price"]["dollars"], row["value"] * row["gpus_per_board"]) for row in rows]
    best = {point for point, row in zip(points, rows, strict=True) if row["on_frontier"]}
    unbeaten = {p for p in points if not any(o != p and o[0] <= p[0] and o[1] >= p[1] for o in points)}
    assert best == unbeaten


def test_the_versions_of_a_workload_stand_side_by_side_oldest_first(service):
    old, new = "spmv@ffffffffffff", "spmv@000000000000"
    service.post(
        make_run(results=[make_result(old, rate=4e6)]), make_run(results=[make_result(new, rate=5e6)])
    )
    ranking = service.get("/ranking", workload="spmv")
    assert ranking["workload"] == new
    assert [column["workload"] for column in ranking["scorecard"]["columns"]] == [old, new]
    before, after = ranking["scorecard"]["sections"][0]["rows"][0]["scores"]
    assert (before["figure"]["rate"], after["change"]) == pytest.approx((4e6, 1.25))
    assert (before["share"], after["share"]) == pytest.approx((0.8, 1))
    card = service.get(f"/cards/{GTX_960M}", workload="spmv")
    assert (card["workload"], card["figures"][-1]["change"]) == (new, pytest.approx(1.25))
    assert service.client.get("/", params={"workload": "spmv"}).text.count('<option value="spmv') == 1
    cases = service.get("/compare", card=[GTX_960M, GTX_580], workload="spmv")["cases"]
    assert [case["workload"] for case in cases][-2:] == [old, new]


def test_a_workload_without_a_figure_says_why(service):
    service.post(make_run(results=[make_result("spmv@ffffffffffff", flags=["contended"])]))
    tried, mistyped = (service.client.get("/", params={"workload": name}) for name in ("spmv", "smpv"))
    assert (tried.status_code, "contended" in tried.text) == (404, True)
    assert (mistyped.status_code, "contended" in mistyped.text) == (404, False)


def test_a_card_is_not_missed_in_a_precision_that_it_never_had(lab):
    lab.post(make_run("L4", 58, results=[make_result(precision="bf16", rate=5e13)]))
    ranking = lab.get("/ranking", precision="bf16")
    assert [row["card"] for row in ranking["scorecard"]["sections"][0]["rows"]] == ["l4"]
    assert ranking["unranked"] == []
    assert "bf16" not in {row["precision"] for row in lab.get(f"/cards/{GTX_580}")["figures"]}


def test_the_roofline_takes_measured_roofs_and_places_the_workloads(service):
    roofs = [make_result("fma", size=2**20, rate=1.4e12), make_result("copy", size=8192, rate=6e10)]
    service.post(make_run(results=[*roofs, make_result(size=3072), make_result("fft", rate=1e11)]))
    roofline = service.get(f"/cards/{GTX_960M}")["roofline"]
    assert roofline["bandwidth"]["rate"] == pytest.approx(6e10)
    assert [(r["precision"], r["figure"]["origin"]) for r in roofline["roofs"]] == [
        ("fp32", "measured"),
        ("fp64", "spec"),
    ]
    assert {p["workload"]: p["intensity"] for p in roofline["points"]} == {"gemm": 512, "fft": 5 * 22 / 16}


def test_a_card_that_nobody_timed_has_its_ceilings_on_its_roofline(service):
    points = service.get("/cards/geforce-rtx-3070")["roofline"]["points"]
    assert {point["figure"]["origin"] for point in points} == {"spec"}
    assert {(point["workload"], point["precision"]) for point in points} > {("fft", "fp32"), ("gemm", "bf16")}


def test_a_measured_copy_bounds_the_stencil(service):
    service.post(
        make_run(results=[make_result("copy", size=8192, rate=60e9), make_result("heat", rate=54e9)])
    )
    row = measured(service, workload="heat")[GTX_960M]
    assert (row["ceiling"]["origin"], row["share_of_ceiling"]) == ("measured", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("query", "field", "suggestion"),
    [
        ("workload=gem", "workload", "gemm"),
        ("price=geforce-gtx-58:20", "card", GTX_580),
        (f"price={GTX_580}:nan", "price", None),
        (f"price={GTX_580}:1,200", "price", None),
        ("budget=0", "budget", None),
    ],
)
def test_a_mistyped_parameter_is_named(service, query, field, suggestion):
    error = service.client.get(f"/api/v1/ranking?{query}").json()["error"]
    assert error["field"] == field
    assert suggestion is None or suggestion in error["suggestions"]


@pytest.mark.parametrize(
    ("value", "written"), [(1, "1.00"), (0.01234, "0.0123"), (99.96, "100"), (24.0, "24.0"), (5294, "5,290")]
)
def test_numbers_have_three_significant_digits(value, written):
    assert text.digits(value) == written


def test_a_ratio_keeps_its_one_on_the_slower_side():
    assert [text.fraction(penalty) for penalty in (24.0, 1.6, 0.8)] == ["1:24", "1:1.60", "1.25:1"]


def test_a_transfer_has_no_precision():
    assert [text.task_title(name, "fp32") for name in ("upload", "fft")] == ["Upload", "FFT in fp32"]


def test_the_first_page_says_why_a_device_was_skipped(service):
    busy = {"backend": "cpu", "status": "skipped", "reason": "it was <busy>; run again"}
    cpu = {"name": "Some CPU", "kind": "cpu"}
    store_runs(service.store, [make_run(results=[make_result(**busy), make_result("fft", **busy)], **cpu)])
    assert "skipped</span> it was &lt;busy&gt;; run again</td>" in service.client.get("/").text
    store_runs(service.store, [make_run(results=[make_result(backend="cpu", rate=1e10)], **cpu)])
    page = service.client.get("/").text
    assert (page.count("run again"), page.count('run again">skipped<')) == (1, 1)
