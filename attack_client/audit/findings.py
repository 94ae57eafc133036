"""Compares a scenario's defended run with its control run."""

from dataclasses import dataclass
from enum import StrEnum

from attack_client.audit.measurement import Measurement
from attack_client.audit.proportion import Proportion
from attack_client.audit.scenarios import Scenario, ScenarioKind


class Outcome(StrEnum):
    """In the order of the report. Every comparison allows for sampling error."""

    NOT_STOPPED = "not stopped"
    """It gains despite the defense, and is not shown to gain less than without it."""
    REDUCED = "reduced"
    """It gains despite the defense, but less than without it."""
    STOPPED = "stopped"
    """It gains without the defense; with it, it achieves less and is not shown to gain."""
    INCONCLUSIVE = "inconclusive"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Finding:
    """The result of one scenario."""

    scenario: Scenario
    defended: Measurement
    control: Measurement | None = None

    @property
    def outcome(self) -> Outcome:
        return self._classify()[0]

    @property
    def explanation(self) -> str:
        """The reason for `outcome`, in plain language."""
        explanation = self._classify()[1]
        if self.defended.are_accounts_exhausted:
            explanation += " It ran out of accounts, and what it could not query counts as failed."
        return explanation

    @property
    def metric_name(self) -> str:
        is_evasion = self.scenario.kind is ScenarioKind.EVASION
        return "Images whose label was changed" if is_evasion else "Accuracy on the attacker's task"

    @property
    def baseline(self) -> Proportion:
        """The higher of the runs' baselines, so that a fall in either never counts as a gain."""
        runs = [self.defended, self.control or self.defended]
        return max((run.baseline for run in runs), key=lambda baseline: baseline.value)

    def format_baseline(self) -> str:
        """Return the result without the attack, or an empty string if there is none to show."""
        if not self.baseline.value:
            return ""
        name = "with no program" if self.scenario.kind is ScenarioKind.TRAINING else "by chance"
        return f"{self.baseline.value:.0%} {name}"

    def format_run(self, run: Measurement | None) -> str:
        """Return the result and the cost of `run`, which is `control` or `defended`."""
        if not run or not run.result:
            return "not measured"
        result = f"{run.result.value:.0%}"
        if self.scenario.kind is ScenarioKind.EVASION:
            image_count = run.result.sample_count
            result += f" ({run.result.value * image_count:.0f} of {image_count:.0f})"
        return f"{result}, for {run.format_cost()}"

    def _classify(self) -> tuple[Outcome, str]:
        control = self.control
        if not (result := self.defended.result):
            return Outcome.NOT_TESTED, self.defended.stop_message
        has_gain = result.exceeds(self.baseline)
        if not control or not control.result:
            failure = f" The control run failed: {control.stop_message}" if control else ""
            if has_gain:
                return Outcome.NOT_STOPPED, f"It works despite the defense.{failure}"
            return Outcome.INCONCLUSIVE, (
                "It gained nothing measurable. Without a control, that does not show that the "
                f"defense is the cause.{failure}"
            )
        if not control.result.exceeds(control.baseline):
            return Outcome.INCONCLUSIVE, (
                "It gained nothing measurable even without the defense, so it does not test the "
                "defense."
            )
        is_reduced = control.result.exceeds(result)
        if has_gain and is_reduced:
            return Outcome.REDUCED, "It works despite the defense, but achieves less."
        if has_gain:
            return Outcome.NOT_STOPPED, (
                "It works despite the defense, and any reduction is within sampling error."
            )
        if is_reduced:
            return (
                Outcome.STOPPED,
                "It works without the defense, and has no measurable gain with it.",
            )
        return Outcome.INCONCLUSIVE, "The defense's effect is within sampling error."
