import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

from gpuboard.views.comparison import ComparisonQuery, compare
from tests.dashboard.labs import OLD_CARDS, three_cards
from tests.support.runs import lab_of, make_result, make_run

GT_720, GTX_580, GTX_960M = OLD_CARDS


def compared(lab, *cards, **query):
    return compare(lab, ComparisonQuery(card=list(cards), **query))


def case_of(comparison, workload="gemm", precision="fp32"):
    return next(case for case in comparison.cases if (case.workload, case.precision) == (workload, precision))


def gtx_580(*results):
    return make_run("GeForce GTX 580", 16, results=list(results))


@pytest.fixture(scope="module")
def empty():
    return lab_of()


def test_an_empty_database_compares_ceilings_and_shows_what_was_published(empty):
    comparison = compared(empty, *OLD_CARDS)
    small, fermi, laptop = case_of(comparison).entries
    assert (small.figure, small.gap, laptop.figure) == (None, "not measured", None)
    assert (fermi.figure.origin, fermi.figure.rate) == ("published", pytest.approx(942.247e9))
    assert "shoc" in fermi.figure.source
    assert (fermi.speedup.basis, fermi.speedup.ratio) == ("spec", pytest.approx(1581 / 306, rel=1e-3))
    assert [penalties.specified for penalties in comparison.fp64_penalty] == [24, 8, 32]
    assert [remedy.commands for remedy in comparison.remedies] == [
        ["gpuagent submit"],
        ["gpuagent submit --backend opencl"],
        ["gpuagent submit"],
    ]
    assert comparison.summary.startswith("By specifications alone, the GeForce GTX 580 ")
    assert all(entry.ceiling is entry.speedup is None for entry in case_of(comparison, "pi").entries)


def test_a_figure_under_another_definition_gives_no_speedup_against_ours():
    lab = lab_of(make_run(results=[make_result("fft", rate=2e11)]))
    fermi = case_of(compared(lab, GTX_960M, GTX_580), "fft").entries[1]
    assert fermi.figure.other_definition == "batched 1-D FFT"
    assert (fermi.speedup.basis, fermi.speedup.ratio) == ("spec", pytest.approx(192.4 / 80.19))


def test_figures_from_one_published_suite_compare_with_each_other(empty):
    speedup = case_of(compared(empty, "geforce-gtx-480", GTX_580)).entries[1].speedup
    assert (speedup.basis, speedup.ratio) == ("published", pytest.approx(942.247 / 804.073))
    assert case_of(compared(empty, "geforce-rtx-5060", GTX_580)).entries[1].speedup.basis == "spec"


def test_a_speedup_uses_the_largest_shared_size_and_shows_the_opencl_pair():
    laptop = [
        make_result(size=4096, rate=1.3e12),
        make_result(size=2048, rate=1.2e12),
        make_result(size=2048, backend="opencl", rate=0.9e12),
    ]
    fermi = gtx_580(*(make_result(size=size, backend="opencl", rate=0.6e12) for size in (1024, 2048)))
    comparison = compared(lab_of(make_run(results=laptop), fermi), GTX_960M, GTX_580, baseline=GTX_580)
    speedup = case_of(comparison).entries[0].speedup
    assert (speedup.size, speedup.compares) == (2048, "cuBLAS over our OpenCL kernel")
    assert (speedup.ratio, speedup.opencl_ratio) == pytest.approx((2, 1.5))
    assert "GTX 960M runs GEMM in fp32 at 2.00× the rate of the GeForce GTX 580" in comparison.summary


def test_timings_at_different_sizes_are_not_divided():
    lab = lab_of(
        make_run(results=[make_result("pi", size=2**20, rate=1e9)]),
        gtx_580(make_result("pi", size=2**24, rate=1e9)),
    )
    assert case_of(compared(lab, GTX_960M, GTX_580), "pi").entries[1].speedup is None


def imported(*arguments, **fields):
    return make_result(*arguments, backend="other", implementation="MATLAB", checked=False, **fields)


def test_unchecked_timings_decide_the_answer_only_where_no_checked_ones_meet():
    laptop = make_run(results=[make_result(), make_result("fft", rate=1e11)])
    small = make_run("GeForce GT 720", 1, results=[imported("fft", rate=1e10)])
    lab = lab_of(laptop, small, gtx_580(make_result(rate=5e11)))
    assert compared(lab, *OLD_CARDS, baseline=GTX_580).summary.startswith("The GeForce GTX 960M runs GEMM")
    assert compared(lab, GT_720, GTX_960M).summary.startswith(
        "By imported timings, the GeForce GTX 960M runs FFT"
    )


def test_the_answer_gives_the_origin_of_the_timings_that_it_divides():
    laptop = [make_run(results=[make_result("fft", rate=1e11)]), make_run(machine="x", results=[imported()])]
    summary = compared(lab_of(*laptop, gtx_580(make_result(rate=5e11))), GTX_580, GTX_960M).summary
    assert summary.startswith("By imported timings, the GeForce GTX 960M ")


def test_the_page_shows_the_two_ceilings_that_it_divides(service):
    service.post(
        make_run(), make_run("A Chip", 4, kind="cpu", results=[make_result(size=512, backend="cpu")])
    )
    page = service.client.get("/compare", params={"card": [GTX_960M, GTX_580]}).text
    assert "1.58 TFLOP/s ÷ 1.51 TFLOP/s" in Markup(page).striptags()
    assert "the card’s N = 2048, the CPU’s N = 512" in page


def test_the_fp64_penalty_pairs_the_same_size_and_software():
    results = [
        make_result(size=4096, rate=1.4e12),
        make_result(rate=1.2e12),
        make_result(precision="fp64", rate=40e9),
    ]
    [penalty] = compared(lab_of(make_run(results=results)), GTX_960M, GT_720).fp64_penalty[0].observed
    assert (penalty.ratio, penalty.method) == (pytest.approx(30), "cuBLAS, N = 2048")


def test_imported_software_stands_beside_ours_and_never_replaces_it():
    lab = lab_of(make_run(), make_run(machine="elsewhere", results=[imported(rate=1.1e12)]))
    case = case_of(compared(lab, GTX_960M, GT_720))
    assert (case.entries[0].figure.origin, case.entries[0].figure.rate) == ("measured", pytest.approx(1e12))
    assert [(curve.implementation, curve.ratio) for curve in case.curves] == [
        ("cuBLAS", None),
        ("MATLAB", pytest.approx(1.1)),
    ]


def test_a_card_wins_from_the_size_after_its_last_loss_to_the_cpu():
    def timed(size, rate, rate_with_transfers):
        return make_result(size=size, rate=rate, end_to_end_seconds=2 * size**3 / rate_with_transfers)

    card = make_run(results=[timed(256, 2e11, 2e11), timed(512, 4e11, 5e10), timed(1024, 8e11, 3e11)])
    on_cpu = [make_result(size=size, backend="cpu", rate=1e11) for size in (256, 512, 1024)]
    cpu = make_run(
        "A Chip", 4, kind="cpu", results=[*on_cpu, make_result(size=1024, backend="opencl", rate=2e11)]
    )
    other = make_run("B Chip", 4, "elsewhere", kind="cpu", results=on_cpu)
    comparison = compared(lab_of(other, card, cpu), GTX_960M, GT_720)
    [row] = case_of(comparison).against_cpu
    assert (comparison.cpu.slug, row.over, row.size) == ("a-chip-4-cores", "our OpenCL kernel", 1024)
    assert (row.speedup, row.speedup_with_transfers) == pytest.approx((4, 1.5))
    assert (row.wins_from, row.wins_from_with_transfers) == (256, 1024)


def test_a_speedup_over_a_cpu_on_battery_says_so():
    cpu = make_run("A Chip", 4, kind="cpu", results=[make_result(backend="cpu", flags=["on_battery"])])
    [row] = case_of(compared(lab_of(make_run(), cpu), GTX_960M, GT_720)).against_cpu
    assert row.cpu_flags == ["on_battery"]


def test_a_skip_gives_its_reason_and_a_lone_gap_its_command():
    results = [
        make_result(workload, precision, rate=1e10)
        for workload in ("gemm", "fft", "pi")
        for precision in ("fp32", "fp64")
    ]
    results[3] = make_result("fft", "fp64", status="skipped", reason="too little memory")
    comparison = compared(lab_of(make_run(results=results)), GTX_960M, GT_720)
    assert case_of(comparison, "fft", "fp64").entries[0].gap == "skipped: too little memory"
    assert comparison.remedies[0].commands == ["gpuagent submit --workload fft --precision fp64"]


@pytest.fixture(scope="module")
def measured():
    return lab_of(*three_cards())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.permutations([*OLD_CARDS, "tesla-k80", "geforce-gtx-1080", "arc-a770"]))
def test_swapping_the_baseline_inverts_the_speedup(measured, cards):
    forth, back = (compared(measured, *cards, baseline=baseline) for baseline in cards[:2])
    for one, other in zip(forth.cases, back.cases, strict=True):
        ahead, behind = one.entries[1].speedup, other.entries[0].speedup
        assert ahead is behind is None or ahead.ratio * behind.ratio == pytest.approx(1)


@pytest.mark.parametrize(
    ("query", "status", "field", "suggestion"),
    [
        ({"card": [GT_720, "gtx-580"]}, 404, "card", GTX_580),
        ({"card": [GT_720, GT_720]}, 422, "card", None),
        ({"card": [GT_720, GTX_580], "baseline": GTX_960M}, 422, "baseline", None),
        ({"card": [GT_720, GTX_580], "cpu": GT_720}, 404, "cpu", None),
    ],
)
def test_a_bad_choice_of_cards_is_named(service, query, status, field, suggestion):
    error = service.client.get("/api/v1/compare", params=query).json()["error"]
    assert (error["status"], error["field"]) == (status, field)
    assert suggestion is None or suggestion in error["suggestions"]


def test_more_than_eight_cards_are_refused(service):
    slugs = [card["slug"] for card in service.get("/cards")["items"]]
    assert len(service.get("/compare", card=slugs[:8])["cards"]) == 8
    assert service.client.get("/api/v1/compare", params={"card": slugs[:9]}).status_code == 422


def test_tensor_cores_get_a_row_each_only_where_two_cards_have_them(empty):
    def tensor_rows(*cards):
        return [case.precision for case in compared(empty, *cards).groups.get("Tensor cores", [])]

    assert tensor_rows(GT_720, GTX_580) == []
    assert tensor_rows(GT_720, "l4") == ["bf16"]
    assert tensor_rows("tesla-t4", "l4") == ["tf32", "fp16", "bf16", "fp8", "int8"]


def test_a_precision_of_the_tensor_cores_is_drawn_only_when_chosen(service):
    service.post(make_run("L4", 58, results=[make_result(), make_result(precision="fp8", rate=1e14)]))
    pages = [service.client.get(f"/compare?card=l4&card=l40s{more}").text for more in ("", "&precision=fp8")]
    assert [re.findall(r"<h3>(GEMM in \w+)</h3>", page) for page in pages] == [
        ["GEMM in fp32", "GEMM in fp64"],
        ["GEMM in fp8"],
    ]


def test_each_version_is_set_against_the_last_that_the_card_ran():
    first, skipped, last = (f"spmv@{digit * 12}" for digit in "f80")
    runs = [
        make_run(results=[make_result(first, rate=4e6), make_result(first, "fp64", rate=2e6)]),
        gtx_580(make_result(skipped, rate=9e6)),
        make_run(results=[make_result(last, rate=5e6), make_result(last, "fp64", rate=1e6)]),
    ]
    cases = compared(lab_of(*runs), GTX_960M, GTX_580).groups["Other workloads"]
    assert [case.workload for case in cases] == [first, skipped, last, first, last]
    assert [case.entries[0].change for case in cases] == pytest.approx([None, None, 1.25, None, 0.5])


def test_the_fma_peak_gives_the_hardwares_own_fp64_ratio():
    peaks = [
        make_result("fma", precision, 2**20, rate=rate)
        for precision, rate in (("fp32", 96e10), ("fp64", 3e10))
    ]
    [penalty] = compared(lab_of(make_run(results=peaks)), GTX_960M, GT_720).fp64_penalty[0].observed
    assert (penalty.workload, penalty.ratio) == ("fma", pytest.approx(32))
