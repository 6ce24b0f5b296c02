"""A run of hundreds of sizes, or of things that the server does not know, hides nothing."""

import pytest

from tests.findings.labs import daily, found, only, twins
from tests.support.runs import make_result

SWEEP = [make_result(size=16 * n, rate=1e9, implementation="my kernel") for n in range(1, 301)]


@pytest.mark.parametrize("sweeper", ["laptop", "twin-0", "sick"])
@pytest.mark.parametrize("days_ago", [0.5, 2.5])
def test_a_sweep_does_not_hide_a_slow_twin(service, sweeper, days_ago):
    sweep = daily(sweeper, [SWEEP], until=days_ago)
    finding = only(found(service, sweep, twins(4), daily("sick", [0.7] * 5, until=1)), "slow_twin")
    assert finding["machines"] == ["sick"]
    assert finding["effect"] == pytest.approx(-0.3, abs=0.01)


def test_a_sweep_does_not_hide_the_slower_of_a_pair(service):
    sweeps = daily("laptop", [SWEEP] * 3) + daily("desktop", [SWEEP])
    assert only(found(service, sweeps, twins(1), daily("sick", [0.7] * 3)), "slow_twin")["machines"] == [
        "sick"
    ]


@pytest.mark.parametrize("days_ago", [0, 1.5, 6.5])
def test_a_devices_own_sweep_does_not_hide_its_step(service, days_ago):
    runs = daily("sick", [1] * 6 + [0.9] * 3, until=0.25), daily("sick", [SWEEP], until=days_ago)
    assert only(found(service, *runs), "change")["effect"] == pytest.approx(-0.1, abs=0.01)


@pytest.mark.parametrize("field", ["precision", "backend"])
def test_an_unknown_precision_or_backend_is_named_and_judged_apart(service, field):
    def results(speed):
        unknown = {"novel": 1e9 * speed, "rare": 1e7}
        return [
            make_result(rate=1e11),
            *(make_result(rate=r, **{field: name}) for name, r in unknown.items()),
        ]

    sick = daily("sick", [results(0.5)] * 3)
    finding = only(found(service, twins(3, results(1)), sick), "slow_twin")
    assert finding["summary"].endswith("50% slower than its 3 twins on novel.")
    assert "slower" in service.post(*daily("new", [results(0.1)]))["standing"]

    wrong = daily("wrong", [[make_result(status="wrong", **{field: "novel"})]])
    assert "novel" in only(found(service, wrong, kind="wrong_answer"), "wrong_answer")["summary"]
