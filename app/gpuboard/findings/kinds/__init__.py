"""The kinds of finding. Each is a module here, with a `detect` function, and a row in the table."""

from gpuboard.findings.context import Context
from gpuboard.findings.finding import Finding, FindingKind
from gpuboard.findings.kinds import change, failing, health, silent, slow_twin, wrong_answer

_GRAVEST_FIRST = (
    FindingKind("wrong_answer", "wrong answer", "wrong answers", wrong_answer.detect, is_grave=True),
    FindingKind("failing", "failure", "failing cards", failing.detect, is_grave=True),
    FindingKind(
        "health", "unhealthy card", "health readings that call for action", health.detect, is_grave=True
    ),
    FindingKind("slow_twin", "slow twin", "devices slower than their twins", slow_twin.detect),
    FindingKind("change", "change", "lasting changes", change.detect),
    FindingKind("silent", "silent machine", "machines that have gone silent", silent.detect),
)
KINDS = {kind.name: kind for kind in _GRAVEST_FIRST}


def detect(context: Context) -> list[Finding]:
    """Gravest kind first, and within a kind the worst effect, then the newest."""

    def worst_first(finding: Finding) -> tuple[float, float, str]:
        return finding.effect or 0, -finding.since.timestamp(), finding.key

    return [found for kind in KINDS.values() for found in sorted(kind.detect(kind, context), key=worst_first)]
