"""What a report says, whichever format it is written in."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from gpuagent import report
from gpuboard import catalog, text
from gpuboard.errors import Problem
from gpuboard.figures import Verdict
from gpuboard.lab import DeviceRecord, Lab
from gpuboard.reports.anonymity import anonymous
from gpuboard.reports.evidence import ReportInput
from gpuboard.tasks import Task
from gpuboard.views.comparison import MAX_CARDS, CardComparison, ComparisonQuery, compare
from gpuboard.views.profiles import Profile, profile_of, tasks_of
from gpuboard.views.ranking import Ranking, rank
from gpuboard.views.ranking_rows import RankingQuery
from gpuboard.views.scorecard import ScoreRow
from gpuboard.views.shown_rate import ORIGINS, TIMED, Rate
from gpuboard.views.verification import NodeVerification, node_verification

# Every report has these words, so that a later one may replace it.
SIGNATURE = "Made by gpuboard report"
_FAULTS: dict[Verdict, str] = {
    "wrong": "gave a wrong answer",
    "failed": "failed",
    "impossible": "claimed a rate beyond the card",
    "contended": "shared the device with other work",
}


@dataclass(frozen=True)
class CardSource:
    """What one card's own figures rest on. `machines` is empty unless names are shown."""

    name: str
    runs: str
    dates: str
    software: str
    machines: list[str]


@dataclass(frozen=True)
class CardsPart:
    title: str
    ranking: Ranking
    comparison: CardComparison
    notes: list[str]
    sources: list[CardSource]

    @property
    def summary(self) -> str:
        return self.comparison.summary if len(self.comparison.cards) > 1 else ""

    @property
    def rows(self) -> list[ScoreRow]:
        return self.ranking.scorecard.sections[0].rows

    @property
    def published(self) -> list[Rate]:
        """One figure of each source, with its note and licence."""
        scored = (score.figure for row in self.rows for score in row.scores)
        compared = (entry.figure for case in self.comparison.cases for entry in case.entries)
        return list(
            {(rate.source, rate.note): rate for rate in (*scored, *compared) if rate and rate.source}.values()
        )


@dataclass(frozen=True)
class AcceptedNode:
    name: str
    verification: NodeVerification
    runs: list[report.Run]


@dataclass(frozen=True)
class ReportContents:
    cards: CardsPart | None
    nodes: list[AcceptedNode]
    shows_names: bool

    @property
    def title(self) -> str:
        return self.cards.title if self.cards else "Acceptance report"

    @property
    def signature(self) -> str:
        return f"{SIGNATURE} {version('gpuboard')} on {text.day(datetime.now(UTC))}."


def report_contents(evidence: ReportInput, wanted: Sequence[str], *, names: bool) -> ReportContents:
    evidence = evidence if names else anonymous(evidence)
    nodes = [
        AcceptedNode(_machine_text(runs[0].machine.name, runs[0].machine.labels), node, runs)
        for runs in evidence.verifications
        if (node := node_verification(list(enumerate(runs)), min(run.started_at for run in runs)))
    ]
    slugs = _chosen(evidence, wanted)
    if not (slugs or nodes):
        raise Problem(404, "The lab has no benchmark results yet. Give files, --card or --machine.")
    return ReportContents(_cards(evidence, slugs, bool(wanted), names) if slugs else None, nodes, names)


def _chosen(evidence: ReportInput, wanted: Sequence[str]) -> list[str]:
    """Cards that no file holds are set beside the files' cards, rather than in their place."""
    named = [name if name in evidence.cards else _slug(evidence.lab, name) for name in wanted]
    if not named or (evidence.file_count and evidence.cards.keys().isdisjoint(named)):
        named = [*evidence.cards, *named]
    return [row for slug in dict.fromkeys(named) for row in evidence.cards.get(slug, [slug])]


def _slug(lab: Lab, name: str) -> str:
    """Without a server there is no page to look a slug up on, so a card's name will do."""
    known = (device.card for device in lab.devices.values())
    try:
        found = catalog.CardFinder(known).find(name).slug
    except ValueError as error:
        raise Problem(422, f"{error}.", field="card") from None
    return profile_of(lab, found if found in lab.slugs and name not in lab.slugs else name).card.slug


def _cards(evidence: ReportInput, slugs: list[str], by_choice: bool, names: bool) -> CardsPart:
    lab = evidence.lab
    profiles = {slug: profile_of(lab, slug) for slug in slugs}
    task = _commonest_task(profiles.values())
    ranking = rank(lab, RankingQuery(**task._asdict(), origin=list(ORIGINS)), slugs)
    # A run file brings its host's CPU along, which has its own section.
    rivals = [slug for slug in slugs if profiles[slug].card.kind == "gpu"]
    rivals = slugs if len(rivals) < 2 or (by_choice and len(slugs) <= MAX_CARDS) else rivals
    rows = ranking.scorecard.sections[0].rows
    ranked = [row.card for row in rows if row.card in rivals]
    compared = rivals if len(rivals) <= MAX_CARDS else ranked[:MAX_CARDS]
    baseline = None if by_choice else _slowest(ranking, compared)
    workload = _commonest_task([profiles[slug] for slug in compared]).workload
    comparison = compare(lab, ComparisonQuery(card=compared, baseline=baseline, workload=workload), fewest=1)
    own = {
        row.name: devices
        for row in rows
        if (devices := [device for device in profiles[row.card].devices if device.origin != "reference"])
    }
    notes = [note for name, devices in own.items() if (note := _fault_note(name, devices, evidence))]
    if len(compared) < len(rivals):
        notes.append(
            f"The comparison takes the first {MAX_CARDS} of {len(rivals)} cards. Choose others with --card."
        )
    is_short = len(rivals) < 4
    title = " vs ".join(comparison.names.values()) if is_short else f"{len(rivals)} cards compared"
    sources = [_source(lab, name, devices, names) for name, devices in own.items()]
    return CardsPart(title, ranking, comparison, notes, sources)


def _slowest(ranking: Ranking, slugs: list[str]) -> str | None:
    """Speed-ups read best over the slowest card. An imported one has too few cases to be preferred."""
    timed = [row for row in ranking.items if row.card in slugs and row.group == "timed"]
    slowest = min(timed, key=lambda row: (row.figure.origin == "imported", row.value), default=None)
    return slowest.card if slowest else None


def _commonest_task(profiles: Collection[Profile]) -> Task:
    """GEMM in fp32, unless more cards were timed on another: a clpeak log, for one, has no GEMM."""
    return max(tasks_of(profiles), key=lambda task: sum(bool(each.best(task, TIMED)) for each in profiles))


def _fault_note(name: str, devices: list[DeviceRecord], evidence: ReportInput) -> str | None:
    """A card may have a figure at one size and a fault at another, which no table would show."""
    counts = sum((evidence.verdicts[device.key] for device in devices), Counter[Verdict]())
    found = [
        f"{text.counted(counts[each], 'result')} {words}" for each, words in _FAULTS.items() if counts[each]
    ]
    found += ["no backend reached it"] * any(device.facts.unreachable for device in devices)
    return f"{name}: {text.listing(found)}." if found else None


def _source(lab: Lab, name: str, devices: list[DeviceRecord], names: bool) -> CardSource:
    measured = [device for device in devices if device.origin == "measured"]
    runs = ["imported timings"] * (len(measured) < len(devices))
    days = []
    if measured:  # A sheet may have no dates.
        count = sum(device.run_count for device in measured)
        runs.insert(0, f"{text.counted(count, 'run')} of {text.counted(len(measured), 'device')}")
        days = [
            min(device.first_run_at for device in measured),
            max(device.last_run_at for device in measured),
        ]
    drivers = [f"driver {device.facts.driver}" for device in devices if device.facts.driver]
    agents = [f"gpuagent {agent}" for device in devices if (agent := device.software.get("gpuagent"))]
    imported = (series for device in devices for series in device.figures if series.origin == "imported")
    others = [series.implementation.partition(",")[0] for series in imported]
    machines = [
        _machine_text(machine.name, machine.labels)
        + (f": {device.id}" if device.origin == "measured" else "")
        for device in (devices if names else ())
        for machine in [lab.machines[device.machine_id]]
    ]
    return CardSource(
        name=name,
        runs=text.listing(runs),
        dates=" to ".join(dict.fromkeys(map(text.day, days))),
        software="; ".join(filter(None, map(text.listed, (drivers, agents, others)))),
        machines=sorted(set(machines)),
    )


def _machine_text(name: str, labels: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{key}={value}" for key, value in labels.items())
    return f"{name} ({pairs})" if pairs else name
