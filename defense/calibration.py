"""Fits a threshold to the peak values observed on benign accounts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, inf, log

from scipy.stats import binom

from defense.profiles import Profile

CONFIDENCE = 0.95
_SAFETY_FACTOR = 1.25
_MAX_THRESHOLD_RATIO = 4
"""Maximum ratio of the fitted threshold to the default.

Without it, one attacker in the sample could raise the threshold enough to disable detection.
"""


@dataclass(frozen=True)
class ThresholdFit:
    """A fitted threshold and the sampled accounts that reach the default threshold."""

    threshold: float
    exempted_accounts: list[str]
    """Accounts that reach the default threshold but not the fitted one."""
    banned_accounts: list[str]
    """Accounts that also reach the fitted threshold."""


def disable_thresholds(profile: Profile) -> Profile:
    """Return a copy of `profile` that never bans, so that verdicts report uncensored peaks."""
    return replace(
        profile, ban_threshold=inf, near_duplicate_threshold=60_000, ban_near_duplicates=False
    )


def compute_min_sample_size(false_positive_rate: float) -> int:
    """Return the number of accounts needed to bound `false_positive_rate` at `CONFIDENCE`.

    A smaller sample cannot establish the bound even if it contains no ban.
    """
    return ceil(log(1 - CONFIDENCE) / log(1 - false_positive_rate))


def fit_threshold(
    peaks: Mapping[str, float], default: float, false_positive_rate: float
) -> ThresholdFit:
    """Fit a threshold that benign accounts reach with at most `false_positive_rate`.

    Args:
        peaks: The highest value of the thresholded statistic, by account.
        default: The default threshold, which is also the lower bound of the result.
        false_positive_rate: The tolerated fraction of benign accounts that are banned.
    """
    outlier_count = max(int(binom.ppf(1 - CONFIDENCE, len(peaks), false_positive_rate)) - 1, 0)
    descending_peaks = sorted(peaks.values(), reverse=True)[outlier_count:]
    max_threshold = _MAX_THRESHOLD_RATIO * default
    peak = next((peak for peak in descending_peaks if _SAFETY_FACTOR * peak <= max_threshold), 0.0)
    threshold = max(default, round(_SAFETY_FACTOR * peak, 1))
    return ThresholdFit(
        threshold,
        [account for account, peak in peaks.items() if default <= peak < threshold],
        [account for account, peak in peaks.items() if peak >= threshold],
    )
