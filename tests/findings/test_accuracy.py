"""The detectors on synthetic labs, and on any history at all."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.detectors import HELD_OUT_SEED, Scenario, score
from benchmarks.detectors_lab import Fault, Recipe
from gpuboard.figures import columns
from gpuboard.findings import twins
from gpuboard.findings.watcher import Watcher
from gpuboard.http.responses import json_response
from gpuboard.store import Store
from tests.findings.labs import daily
from tests.support.runs import make_result, store_runs

# Apart from the seeds that the thresholds were chosen on, and from those of the published figures.
FRESH_SEED = 2 * HELD_OUT_SEED


@pytest.mark.parametrize(("shape", "labs"), [("one", 400), ("agent", 100)])
@pytest.mark.parametrize(
    "fault", [Fault("slow_twin", 0.9), Fault("change", 0.95)], ids=lambda fault: fault.kind
)
def test_planted_faults_are_found_and_healthy_devices_left_alone(shape, labs, fault):
    result = score(Scenario("test", Recipe(shape), fault), range(FRESH_SEED, FRESH_SEED + labs))
    assert result.found >= 0.95 * labs
    assert result.false_per_100 <= 1
    assert result.repeats <= 0.02 * labs


tables = st.lists(
    st.lists(st.sampled_from([np.nan, 1, 2, 2.5, 7]), min_size=3, max_size=3), min_size=2, max_size=7
)


@settings(derandomize=True, deadline=None)
@given(tables)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_column_statistics_agree_with_numpy(rows):
    table = np.array(rows, dtype=float)
    np.testing.assert_allclose(columns.quantile(table, 0.84), np.nanquantile(table, 0.84, axis=0))
    expected = np.array([np.nanmedian(np.delete(table, row, axis=0), axis=0) for row in range(len(table))])
    np.testing.assert_allclose(twins.gaps_to_twins(table), table - expected)


results = st.builds(
    make_result,
    workload=st.sampled_from(["upload", "own", "check-copy"]),
    size=st.sampled_from([1, 64]),
    backend=st.sampled_from(["cuda", "other"]),
    rate=st.sampled_from([1e-2, 1e6, 1.1e6, 1e11]),
    status=st.sampled_from(["ok"] * 6 + ["skipped", "failed", "wrong"]),
    flags=st.sampled_from([[], [], ["contended"]]),
    telemetry=st.sampled_from([None, {"pcie_width": 1, "throttle": ["thermal"]}, {"clock_mhz": 0}]),
)
runs = st.lists(results, min_size=1, max_size=4, unique_by=lambda r: (r["workload"], r["size"], r["backend"]))
histories = st.lists(st.tuples(runs, st.integers(1, 5)), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(histories, min_size=1, max_size=3))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_history_gives_findings_that_can_be_shown(new_sqlite, tmp_path_factory, devices):
    with Store(new_sqlite(tmp_path_factory.mktemp("lab"))) as store:
        for number, stretches in enumerate(devices):
            speeds = [run for run, repeats in stretches for _ in range(repeats)]
            drivers = [str(index // 4) for index in range(len(speeds))]
            store_runs(
                store, daily(f"m{number // 2}", speeds, number * 9, device=str(number), driver=drivers)
            )
        findings = Watcher(store).current().findings
    assert len({finding.id for finding in findings}) == len(findings)
    for finding in findings:
        assert "nan" not in finding.summary
        assert b"null" not in json_response(finding.evidence()).body
