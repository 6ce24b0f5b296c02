"""Labs whose every run is one of the H100's reference runs, and so varies as a real card's runs do.

Those runs are of one device, so the variation between devices is synthetic.
"""

import json
import math
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from benchmarks.detectors_lab import SPREAD
from gpuboard import catalog
from tests.findings.labs import found

DAYS = 10
REAL_RUNS = [run.to_json() for run in catalog.reference_runs() if "H100" in run.device.name]


def history(machine, pick, speed=lambda day, result: 1):
    device = pick.gauss(0, SPREAD * math.sqrt(0.75))
    by_workload = defaultdict(lambda: math.exp(device + pick.gauss(0, SPREAD * math.sqrt(0.25))))
    for day in range(DAYS):
        run = json.loads(pick.choice(REAL_RUNS))
        at = datetime.now(UTC) - timedelta(days=DAYS - 1 - day)
        run |= {"id": str(uuid4()), "started_at": at.isoformat(), "machine": {"id": machine, "name": machine}}
        run["device"]["id"] = machine
        for result in run["results"]:
            factor = by_workload[result["workload"]] * speed(day, result)
            result["seconds"] = [seconds / factor for seconds in result["seconds"]]
        yield run


def test_only_the_planted_faults_are_found(service):
    assert len(REAL_RUNS) >= 5
    pick = random.Random(1)
    speeds = {
        "slow": lambda day, result: 0.9,
        "narrow": lambda day, result: 0.5 if result["workload"] in ("upload", "download") else 1,
        "stepped": lambda day, result: 0.95 if day >= 6 and result["workload"] == "gemm" else 1,
    }
    sick = [list(history(name, pick, speed)) for name, speed in speeds.items()]
    healthy = [list(history(f"healthy-{number}", pick)) for number in range(25)]
    assert sorted((each["kind"], *each["machines"]) for each in found(service, *sick, *healthy)) == [
        ("change", "stepped"),
        ("slow_twin", "narrow"),
        ("slow_twin", "slow"),
    ]
