"""The audit's overall conclusion, and its limits."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from attack_client.audit.findings import Finding, Outcome

_CONTROL_INSTRUCTIONS = (
    "Create a control account with `probewall accounts create control --mode off > control.txt`, "
    "and pass `--control-keys control.txt`."
)
_OUTCOME_PHRASES = {
    Outcome.NOT_STOPPED: "not stopped",
    Outcome.REDUCED: "reduced but still working",
    Outcome.STOPPED: "stopped by the defense",
    Outcome.INCONCLUSIVE: "inconclusive",
    Outcome.NOT_TESTED: "not tested",
}


class ControlStatus(Enum):
    VALID = auto()
    MISSING = auto()
    FLAGGED = auto()
    """The defense rounded, refused or banned a control account's query."""


@dataclass(frozen=True)
class Verdict:
    """The findings of an audit, in the order of its scenarios."""

    findings: list[Finding]
    control_status: ControlStatus
    control_query_count: int
    is_model_public: bool

    @property
    def ranked_findings(self) -> list[Finding]:
        """The findings, with the attacks that work first."""
        return sorted(self.findings, key=lambda finding: list(Outcome).index(finding.outcome))

    @property
    def headline(self) -> str:
        counts = Counter(finding.outcome for finding in self.findings)
        parts = [f"{counts[key]} {text}" for key, text in _OUTCOME_PHRASES.items() if counts[key]]
        return f"Of {len(self.findings)} attacks: {', '.join(parts)}."

    @property
    def caveats(self) -> list[str]:
        """What the audit cannot conclude, and signs that it was set up incorrectly."""
        caveats = []
        if self.control_status is ControlStatus.MISSING:
            caveats.append(
                "There was no control account. This audit shows which attacks work despite the "
                "defense, but cannot conclude that the defense stopped or reduced any: they might "
                f"fail without it too. {_CONTROL_INSTRUCTIONS}"
            )
        if self.control_status is ControlStatus.FLAGGED:
            caveats.append(
                "The defense flagged or banned a control account, so it is not a valid control. "
                f"That run was discarded, and no further control was run. {_CONTROL_INSTRUCTIONS}"
            )
        defended_counts = [finding.defended.counts for finding in self.findings]
        if not any(counts.flagged for counts in defended_counts):
            caveats.append(
                "No query of a defended account was flagged. Check that `probewall mode` prints "
                "enforce, and that these accounts are not allowlisted."
            )
        if not self.is_model_public:
            caveats.append(
                "The served model is not one of timm's, so no program was trained on a public "
                "copy. If its weights are public, that attack remains possible."
            )
        return caveats

    def format_text(self) -> str:
        """Return the verdict for the terminal."""
        paragraphs = [f"Verdict. {self.headline}", *self.caveats]
        for finding in self.ranked_findings:
            lines = [f"{finding.scenario.name}: {finding.outcome}. {finding.explanation}"]
            if finding.outcome is not Outcome.NOT_TESTED:
                baseline = finding.format_baseline()
                lines += [
                    f"  {finding.metric_name}{f' ({baseline})' if baseline else ''}",
                    f"    Without the defense: {finding.format_run(finding.control)}",
                    f"    With the defense:    {finding.format_run(finding.defended)}",
                ]
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)
