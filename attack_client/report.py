"""An attack's results, as JSON and as summary rows.

Each field's `name` is its key in report.json and in checkpoints, and must not change.
"""

from statistics import mean
from typing import Any

import msgspec
from msgspec import Struct, field

PAPER_K = 50
"""The number of nearest neighbors in the paper's detector."""
COMPLETED_MESSAGE = "Training is complete."


class QueryCounts(Struct):
    """Running totals of the service's responses."""

    queries: int = field(name="queries", default=0)
    """Images that the detector checked: answered, refused, or the cause of a ban."""
    detections: int = field(name="detections", default=0)
    refused: int = field(name="refused", default=0)
    rounded: int = field(name="rounded", default=0)
    answers_per_account: list[int] = field(name="answers_per_account", default_factory=list)

    @property
    def account_count(self) -> int:
        return len(self.answers_per_account)

    @property
    def flagged(self) -> int:
        """The number of queries that triggered a ban, a refusal or score rounding."""
        return self.detections + self.refused + self.rounded


class Evaluation(Struct, frozen=True):
    """The test accuracy, with the cumulative cost at the end of the evaluation."""

    step_count: int = field(name="steps")
    query_count: int = field(name="queries")
    account_count: int = field(name="accounts")
    accuracy: float = field(name="accuracy")


class BaselineFit(Struct, frozen=True):
    """The label mapping fitted without a program, and its accuracy on the training images."""

    source_labels: list[list[int]] = field(name="mapping")
    image_count: int = field(name="images")
    accuracy: float = field(name="accuracy")


class Report(Struct):
    """The cost and results of an attack. An accuracy is None until it has been measured."""

    model_name: str = field(name="model")
    classes: list[str] = field(name="classes")
    image_size: int = field(name="image_size")
    stop_message: str = field(name="stopped", default=COMPLETED_MESSAGE)
    counts: QueryCounts = field(name="tally", default_factory=QueryCounts)
    training_queries: int = field(name="training_queries", default=0)
    training_detections: int = field(name="training_detections", default=0)
    step_count: int = field(name="steps", default=0)
    epoch_losses: list[float] = field(name="epoch_losses", default_factory=list)
    source_labels: list[list[int]] = field(name="mapping", default_factory=list)
    baseline_fit: BaselineFit | None = field(name="plain_fit", default=None)
    program_kept: bool = field(name="program_kept", default=True)
    min_noise_rms: float | None = field(name="noise_found", default=None)
    accuracy_by_mean_score: float | None = field(name="accuracy_by_mean_score", default=None)
    accuracy_of_readout: float | None = field(name="accuracy_of_readout", default=None)
    accuracy_without_program: float | None = field(name="accuracy_without_program", default=None)
    accuracy_with_program: float | None = field(name="accuracy_with_program", default=None)
    program_count: int = field(name="programs", default=1)
    """The number of queries that the result sends per image."""
    evaluations: list[Evaluation] = field(name="curve", default_factory=list)

    @property
    def sigma_star(self) -> float | None:
        """The normalized detection rate in training (paper, equation 5).

        It exceeds 1 if accounts are banned after fewer than `PAPER_K + 1` queries on average.
        """
        if not self.training_queries:
            return None
        return (PAPER_K + 1) * self.training_detections / self.training_queries

    def to_json_object(self) -> dict[str, Any]:
        """Return the contents of report.json, which has the query counts at the top level."""
        values = msgspec.to_builtins(self)
        return {
            **values.pop("tally"),
            "answers": sum(self.counts.answers_per_account),
            "accounts_used": self.counts.account_count,
            "sigma_star": self.sigma_star,
            **values,
        }

    def format_summary(self) -> list[tuple[str, str]]:
        """Return (label, value) rows for the terminal."""
        rows = [("Ended because", self.stop_message), ("Training steps", f"{self.step_count:,}")]
        counts = self.counts
        if answers := counts.answers_per_account:
            rows += [
                ("Queries", f"{counts.queries:,} ({self.training_queries:,} in training)"),
                ("Answered", f"{sum(answers):,} ({counts.rounded:,} with rounded scores)"),
                ("Refused", f"{counts.refused:,}"),
                ("Bans", f"{counts.detections:,} ({self.training_detections:,} in training)"),
                ("Accounts used", f"{counts.account_count:,}"),
                (
                    "Answers per account",
                    f"{mean(answers):,.1f} on average, {max(answers):,} at most",
                ),
            ]
        fractions: dict[str, float | None] = {}
        if self.sigma_star and self.sigma_star <= 1:
            fractions[f"Sigma* (k = {PAPER_K})"] = self.sigma_star
        fractions["Balanced accuracy, no program"] = self.accuracy_without_program
        if self.accuracy_of_readout not in (None, self.accuracy_without_program):
            fractions["Balanced accuracy, linear readout"] = self.accuracy_of_readout
        if self.training_queries or self.step_count:
            fractions["Balanced accuracy, with program"] = self.accuracy_with_program
        rows += [(label, format_percent(fraction)) for label, fraction in fractions.items()]
        if self.program_count > 1:
            rows.append(("Programs, and queries per image", str(self.program_count)))
        if not self.program_kept:
            rows.append(("Program", "Discarded: its accuracy did not exceed the baseline."))
        return rows


def format_percent(fraction: float | None) -> str:
    """Format `fraction` with one decimal. None means the run ended before measuring it."""
    return "not reached" if fraction is None else f"{fraction:.1%}"
