"""Recommends a configuration change for a finding."""

from attack_client.audit.findings import Finding, Outcome
from attack_client.audit.scenarios import ScenarioKind
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.registry import LABEL_ONLY_ATTACKS

_LIMIT_ACCOUNTS = (
    "Limit sign-ups with PROBEWALL_SIGNUP=closed or PROBEWALL_SIGNUPS_PER_HOUR, so that a banned "
    "account is expensive to replace."
)


def recommend_mitigation(finding: Finding, top_k: int) -> str:
    """Return advice for an attack that works, or an empty string. Accounts get `top_k` scores."""
    if finding.outcome not in (Outcome.NOT_STOPPED, Outcome.REDUCED):
        return ""
    scenario, counts = finding.scenario, finding.defended.counts
    if scenario.kind is ScenarioKind.READOUT:
        mitigation = (
            "Lower PROBEWALL_DEFAULT_MAX_TOP_K, and max_top_k of existing accounts."
            if top_k > 1
            else "Set a quota."
        )
        return f"Plain queries are indistinguishable from benign traffic. {mitigation}"
    if counts.detections:
        return _LIMIT_ACCOUNTS
    if scenario.kind is ScenarioKind.PUBLIC_COPY:
        return "Anyone can train on this model offline. Serve private weights, or set a quota."
    if not counts.flagged:
        return "The detector flagged none of its queries. A quota limits what one account gains."
    is_label_only = (
        isinstance(scenario.config, EvasionConfig) and scenario.config.attack in LABEL_ONLY_ATTACKS
    )
    cause = "Rounding does not affect top labels. " if is_label_only else ""
    return f"{cause}PROBEWALL_PROFILE=strict bans instead of rounding, but also bans benign video."
