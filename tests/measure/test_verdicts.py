"""The verdict on simulated cards' runs: each fault, each source of a baseline, and what must not fail."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.baselines import Model
from gpuagent.devices import LocalDevice
from gpuagent.errors import AgentError, Exit
from gpuagent.report import Baseline, Device, LoadPoint, read_run
from gpuagent.runner import verification
from gpuagent.runner.baseline_sources import BaselineFile
from gpuagent.runner.device_run import Assignment
from gpuagent.runner.verification import Criteria, exit_code, judge
from tests.measure.simulated_node import card_facts
from tests.support.runs import make_result, make_run

READINGS = 20


def slot(number=0, speed=1.0, link=1.0, slowed=0, reason="thermal", product=None, health=None, **facts):
    results = [
        make_result("check-copy", rate=50e9 * link, implementation="driver"),
        make_result("check-copy", rate=3e12),
        make_result("check-gemm", rate=600e12 * speed, **{"precision": "fp16"} | (product or {})),
    ]
    device = card_facts(number, **facts).model_dump()
    fields = make_run(results=[] if device["unreachable"] else results) | {"device": device, "health": health}
    run = read_run(json.dumps(fields))
    throttles = [["power_cap", reason] if index < slowed else ["power_cap"] for index in range(READINGS)]
    # A link is narrow until the load wakes it.
    curve = [
        LoadPoint(at=at, rate=1, throttle=each, pcie_width=16 if at else 1)
        for at, each in enumerate(throttles)
    ]
    return verification.tested_slot(run, {result.key: curve for result in run.results[2:]}, Criteria(5))


def verdicts(*slots, server=None, tolerance=5, **criteria):
    return [run.verification for run in judge(slots, Criteria(tolerance, **criteria), server or {})]


def kinds(verifications):
    return [[fault.kind for fault in each.faults] for each in verifications]


@pytest.fixture
def file_of(tmp_path):
    def save(*slots, lasting=1, used_for=1, partial=False):
        path = tmp_path / "good.jsonl"
        runs = judge(slots, Criteria(5, minutes=lasting, partial=partial), {})
        path.write_text("\n".join(run.to_json() for run in runs))
        return BaselineFile.read(path, used_for)

    return save


def test_a_lone_card_at_its_power_limit_passes_and_its_speed_is_not_judged():
    [alone] = verdicts(slot(speed=0.1))
    assert (alone.verdict, alone.baseline, exit_code([alone])) == ("pass", None, Exit.DONE)


@pytest.mark.parametrize(
    ("speed", "tolerance", "code"), [(0.951, 5, 0), (0.949, 5, 6), (0.92, 10, 0), (2, 0, 0)]
)
def test_a_rate_fails_beyond_the_tolerance(file_of, speed, tolerance, code):
    judged = verdicts(slot(speed=speed), baseline_file=file_of(slot()), tolerance=tolerance)
    assert (exit_code(judged), judged[0].baseline) == (code, "the file good.jsonl")


def test_the_file_comes_before_the_server_and_the_server_before_the_node(file_of):
    node = slot(0), slot(1)
    server = {Model.of(card_facts(0)): Baseline(name="the server's", loads=slot(speed=1.2).loads)}
    sources = {"baseline_file": file_of(slot(7, speed=1.1)), "server": server}
    for name, rate in (
        ("the file good.jsonl", 660e12),
        ("the server's", 720e12),
        ("the node's other card", 600e12),
    ):
        first, _ = verdicts(*node, **sources)
        assert (first.baseline, first.loads[-1].baseline_rate) == (name, pytest.approx(rate))
        sources = dict(list(sources.items())[1:])


def test_a_card_is_held_to_its_own_earlier_rate_and_a_stranger_to_the_models(file_of):
    file = file_of(slot(0, speed=0.97), slot(1), slot(2, speed=1.01), slot(3, speed=0.5))
    judged = verdicts(slot(0), slot(3), slot(9), baseline_file=file)
    assert [each.loads[-1].baseline_rate / 600e12 for each in judged] == pytest.approx([0.97, 1, 1])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(0.96, 1), min_size=1, max_size=4), st.lists(st.floats(0.1, 0.9), max_size=4))
def test_the_node_finds_exactly_its_slow_cards_while_they_are_no_majority(sound, slow):
    slow = slow[: len(sound)]
    judged = verdicts(*(slot(number, speed) for number, speed in enumerate(sound + slow)))
    assert kinds(judged) == [[]] * len(sound) + [["slow"]] * len(slow)


def test_a_card_with_a_narrow_link_still_shows_that_its_twin_is_slow():
    assert kinds(verdicts(slot(0, pcie_max_width=32), slot(1, speed=0.8))) == [["link"], ["slow"]]


@pytest.mark.parametrize("other", [{"name": "Other"}, {"sm_count": 9}, {"product": {"precision": "fp32"}}])
def test_only_like_is_compared_with_like(other):
    assert [each.baseline for each in verdicts(slot(0), slot(1, speed=0.5, **other))] == [None, None]


@pytest.mark.parametrize("product", [{"precision": "fp32"}, {"flags": ["on_battery"]}])
def test_a_file_that_could_not_be_applied_is_no_pass(file_of, product):
    assert exit_code(verdicts(slot(product=product), baseline_file=file_of(slot()))) == Exit.INCOMPLETE


def test_transfers_are_judged_loosely_and_only_by_a_file(file_of):
    assert kinds(verdicts(slot(0), slot(1, link=0.2))) == [[], []]
    assert kinds(verdicts(slot(0, link=0.6), slot(1, link=0.4), baseline_file=file_of(slot()))) == [
        [],
        ["slow"],
    ]


def test_a_lowered_power_limit_is_named_as_the_cause():
    _, slow = verdicts(slot(0), slot(1, speed=0.8, power_limit_watts=400, default_power_limit_watts=700))
    assert "--power-limit=700" in slow.faults[0].advice


@pytest.mark.parametrize("reason", ["thermal", "hardware", "power_brake"])
def test_a_slowdown_fails_unless_it_is_a_blip(reason):
    assert kinds(verdicts(slot(0, slowed=2, reason=reason), slot(1, slowed=3, reason=reason))) == [
        [],
        ["slowdown"],
    ]


@pytest.mark.parametrize(
    ("card", "expected_gpus", "code"),
    [
        ({}, 2, Exit.DONE),
        ({}, 3, Exit.UNFIT),
        ({"pcie_max_width": 32}, 0, Exit.UNFIT),
        ({"health": {"remap_pending": True}}, 0, Exit.UNFIT),
        ({"unreachable": "no driver"}, 0, Exit.INCOMPLETE),
        ({"unreachable": "no driver"}, 2, Exit.UNFIT),
        ({"product": {"status": "skipped"}}, 2, Exit.INCOMPLETE),
        ({"product": {"flags": ["contended"]}}, 2, Exit.INCOMPLETE),
        ({"product": {"status": "failed"}, "health": {"xids": [79]}}, 0, Exit.UNFIT),
        ({"product": {"status": "wrong"}}, 3, Exit.WRONG),
    ],
)
def test_the_gravest_fault_gives_the_exit_code_and_spares_the_other_card(card, expected_gpus, code):
    judged = verdicts(slot(0), slot(1, **card), expected_gpus=expected_gpus)
    assert (exit_code(judged), judged[0].verdict) == (code, "pass")


@pytest.mark.parametrize(
    ("text", "complaint"), [(json.dumps(make_run()), "no verification"), ("{", "not JSON")]
)
def test_a_file_that_is_no_baseline_is_refused(tmp_path, text, complaint):
    (tmp_path / "file").write_text(text)
    with pytest.raises(AgentError, match=complaint) as refusal:
        BaselineFile.read(tmp_path / "file", minutes=1)
    assert refusal.value.code == Exit.USAGE


def test_a_test_too_short_to_settle_is_a_baseline_only_for_one_as_short(file_of):
    for lasting, used_for in ((0.05, 0.05), (1, 0.05), (0.25, 60)):
        assert file_of(slot(), lasting=lasting, used_for=used_for).baseline(card_facts(0))
    with pytest.raises(AgentError, match=r"--minutes 0\.25"):
        file_of(slot(), lasting=0.05, used_for=1)


@pytest.mark.parametrize("partial", [True, False])
def test_a_file_of_some_cards_and_one_of_a_whole_node_are_kept_apart(file_of, partial):
    file = file_of(slot(), partial=partial)
    assert file.like(partial=partial).baseline(card_facts(0))
    with pytest.raises(AgentError, match="same --device"):
        file.like(partial=not partial)


@pytest.mark.parametrize(
    ("cards", "loaded", "excluded", "partial"),
    [(1, 1, [], False), (2, 2, [], False), (2, 1, [], True), (2, 1, ["GPU-1"], False)],
)
def test_a_test_is_partial_if_it_leaves_a_usable_card_idle(cards, loaded, excluded, partial):
    found = [LocalDevice(card_facts(number), {"cuda": str(number)}) for number in range(cards)]
    assignments = [Assignment(card, ["cuda"], set()) for card in found[:loaded]]
    assert verification._leaves_a_card_idle(assignments, found, excluded) == partial


@pytest.mark.parametrize("saved", [{"name": "Other"}, {"slowed": READINGS}])
def test_a_file_without_a_sound_card_of_the_node_is_refused(file_of, saved):
    with pytest.raises(AgentError, match="no rates of a sound"):
        file_of(slot(**saved)).require_any_of([card_facts(0)])


@pytest.mark.parametrize(
    ("excluded", "used"), [((), [["cuda"]]), (["cuda"], [["opencl"]]), (["cuda", "opencl"], [])]
)
def test_a_card_is_loaded_through_its_first_backend_that_is_not_excluded(excluded, used):
    card = LocalDevice(card_facts(0), {"cuda": "0", "opencl": "0:0"})
    assignment = Assignment(card, ["cuda", "opencl"], set(excluded))
    assert [each.backends for each in verification._one_backend_each([assignment])] == used


@pytest.mark.parametrize("name", ["NVIDIA H100 80GB HBM3", "NVIDIA H200"])
def test_the_example_file_is_a_baseline_for_any_card_of_its_models(request, name):
    file = BaselineFile.read(request.config.rootpath / "examples/verify-baseline.jsonl", minutes=1)
    baseline = file.baseline(Device(id="GPU-1", kind="gpu", name=name, sm_count=132))
    assert {load.name for load in baseline.loads} == {"arithmetic", "memory", "transfers"}
