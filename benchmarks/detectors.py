"""How often the detectors find planted faults, and how often they accuse a healthy device.

    python -m benchmarks.detectors [--seed S] [--labs N] [--only TEXT]

Every lab is synthetic: see `detectors_lab.py`. The thresholds were chosen on seeds below 1,000,000.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.detectors_lab import Fault, Recipe, findings_of, make_devices

HELD_OUT_SEED = 1_000_000


@dataclass(frozen=True)
class Scenario:
    name: str
    recipe: Recipe
    fault: Fault | None = None


@dataclass(frozen=True)
class Score:
    labs: int
    found: int
    healthy: int
    false: Counter[str]  # Findings on healthy devices, by kind.
    repeats: int  # Further findings on a faulty device.

    @property
    def false_per_100(self) -> float:
        return 100 * self.false.total() / self.healthy


def scenarios() -> list[Scenario]:
    slow, drop, rise = Fault("slow_twin", 0.90), Fault("change", 0.95), Fault("change", 1.05)
    one, full = Recipe(), Recipe(shape="agent")
    rows = []
    for shape, recipe in (("one result a run", one), ("agent's runs", full)):
        rows += [
            Scenario(f"10% slow among {n}; {shape}", replace(recipe, devices=n), slow) for n in (5, 20, 3, 2)
        ]
        rows += [
            Scenario(f"5% drop; {shape}", recipe, drop),
            Scenario(f"5% rise; {shape}", recipe, rise),
            Scenario(f"5% drop at a new driver; {shape}", recipe, replace(drop, upgrade=True)),
            Scenario(f"5% drop among 2; {shape}", replace(recipe, devices=2), drop),
            Scenario(f"5% drop among 3; {shape}", replace(recipe, devices=3), drop),
            Scenario(f"Healthy, 60 to 84 runs; {shape}", replace(recipe, runs=(60, 84))),
            Scenario(f"Healthy, alone with a reference; {shape}", replace(recipe, devices=1, reference=True)),
            Scenario(
                f"15% below the reference; {shape}",
                replace(recipe, devices=1, reference=True),
                Fault("slow_twin", 0.85),
            ),
        ]
    for part in ("fft", "opencl", "fp64"):
        rows.append(Scenario(f"10% slow among 5, {part} only; agent's runs", full, replace(slow, only=part)))
        rows.append(Scenario(f"5% drop, {part} only; agent's runs", full, replace(drop, only=part)))
    rows += [
        Scenario("Healthy, 3% noise; one result a run", replace(one, noise=0.03)),
        Scenario("Healthy, 3% noise; agent's runs", replace(full, noise=0.03)),
        Scenario("Healthy, 15% one-off slow runs; one result a run", replace(one, one_offs=0.15)),
        Scenario("10% slow among 5; six independent results a run", Recipe(shape="independent"), slow),
        Scenario("5% drop; six independent results a run", Recipe(shape="independent"), drop),
    ]
    return rows


def score(scenario: Scenario, seeds: Sequence[int]) -> Score:
    """The first device of each lab has the fault, if there is one."""
    found = repeats = 0
    false = Counter[str]()
    for seed in seeds:
        random = np.random.default_rng([seed, *scenario.name.encode()])
        kinds = []
        for finding in findings_of(*make_devices(random, scenario.recipe, scenario.fault)):
            accused = {machine.id for machine in finding.machines}
            if scenario.fault and "machine-0" in accused:
                accused.remove("machine-0")
                kinds.append(finding.kind.name)
            false[finding.kind.name] += len(accused)
        hit = bool(scenario.fault and scenario.fault.kind in kinds)
        found += hit
        repeats += len(kinds) - hit
    return Score(
        len(seeds), found, len(seeds) * (scenario.recipe.devices - bool(scenario.fault)), +false, repeats
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=HELD_OUT_SEED, help="the first seed")
    parser.add_argument("--labs", type=int, default=500, help="labs a row")
    parser.add_argument("--only", default="", help="only the rows whose name holds this")
    options = parser.parse_args()
    print("| Lab | Faults found | False findings for 100 healthy devices | Repeats |")
    print("|---|---|---|---|")
    for scenario in scenarios():
        if options.only in scenario.name:
            result = score(scenario, range(options.seed, options.seed + options.labs))
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(result.false.items())) or "0"
            cells = (
                scenario.name,
                f"{result.found / result.labs:.1%}" if scenario.fault else "",
                f"{result.false_per_100:.2f} ({kinds} in {result.healthy:,})" if result.healthy else "",
                str(result.repeats) if scenario.fault else "",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
