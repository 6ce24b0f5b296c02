"""A lab's year, held against the truth. `LAB_YEAR_SEEDS=100 pytest` runs so many more of them."""

import os
from datetime import timedelta

import pytest

from gpuboard.store import Store
from tests.findings.lab_year_checks import Year

ROUNDS = 122
PERIODS = (timedelta(days=3), timedelta(days=1), timedelta(hours=2))
# So that a change to the simulation cannot quietly leave these with nothing to check.
ALWAYS_CHECKED = {
    "a crashing card is found",
    "a drop is found",
    "a figure is the present rate",
    "a further drop is open",
    "a message has true news",
    "a relapse in speed is a new episode",
    "a removed card is no twin",
    "a repair record has each note once",
    "a restart changes nothing",
    "an acknowledged wrong answer stays so",
    "news is told after an outage",
    "only a worsening ends an acknowledgement",
}


def live(database_url, seed):
    with Store(database_url) as store:
        year = Year(store, seed, PERIODS[seed % len(PERIODS)])
        year.live(ROUNDS)
        year.record.check_records()
    return year.tally


def test_a_year(database_url):
    assert live(database_url, seed=0).keys() >= ALWAYS_CHECKED


@pytest.mark.parametrize("seed", range(2, 3 + int(os.environ.get("LAB_YEAR_SEEDS", 0))))
def test_other_years_and_schedules(tmp_path, seed):
    live(f"sqlite:///{tmp_path}/lab.db", seed)
