"""What rankings and comparisons claim where a close call or a price could mislead a buyer."""

import pytest

from gpuboard.views.comparison import ComparisonQuery, compare
from gpuboard.views.ranking import rank
from gpuboard.views.ranking_rows import RankingQuery
from tests.server.support import CARD
from tests.support.runs import lab_of, make_result, make_run


def against_a_gtx_580(*results):
    rival = make_run("GeForce GTX 580", 16, results=[make_result(w, rate=1e11) for w in ("gemm", "fft")])
    lab = lab_of(make_run(results=list(results)), rival)
    return compare(lab, ComparisonQuery(card=[CARD, "geforce-gtx-580"]))


@pytest.mark.parametrize(("rate", "is_level"), [(1.01e11, True), (0.99e11, True), (1.05e11, False)])
def test_a_lead_within_the_noise_is_no_win(rate, is_level):
    assert ("level" in against_a_gtx_580(make_result(rate=rate)).summary) == is_level


@pytest.mark.parametrize("opencl_fp32", [0.99e12, 1.01e12])
def test_the_fp64_penalty_does_not_turn_on_which_api_wins_by_a_hair(opencl_fp32):
    comparison = against_a_gtx_580(
        make_result(rate=1e12),
        make_result(precision="fp64", rate=4e10),
        make_result(backend="opencl", rate=opencl_fp32),
        make_result(precision="fp64", backend="opencl", rate=2e10),
    )
    [penalty] = comparison.fp64_penalty[0].observed
    assert penalty.ratio == pytest.approx(25)


def test_a_price_buys_every_gpu_on_the_board():
    lab = lab_of(make_run("Tesla K80", 13, results=[make_result(rate=3e12)]))
    ranking = rank(lab, RankingQuery(by="dollar", price=["tesla-k80:60"], origin=["measured"]))
    assert [row.value for row in ranking.items] == pytest.approx([2 * 3e12 / 60])
    assert "counting the board’s 2 GPUs" in ranking.summary
    assert not rank(lab, RankingQuery(price=["tesla-k80:60"], budget=50, origin=["measured"])).items


def test_a_cpu_is_not_missed_in_a_ranking_of_transfers():
    lab = lab_of(make_run(), make_run("Xeon", 4, kind="cpu", results=[make_result(backend="cpu", rate=1e10)]))
    assert [card.card for card in rank(lab, RankingQuery(workload="upload")).unranked] == [CARD]
