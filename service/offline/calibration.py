"""Fits each profile's thresholds to benign traffic, and stores them."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from math import ceil
from pathlib import Path

import numpy as np

from defense.calibration import (
    CONFIDENCE,
    ThresholdFit,
    compute_min_sample_size,
    disable_thresholds,
    fit_threshold,
)
from defense.features.pixels import Floats, Pixels, to_levels
from defense.paper.calibration import calibrate_rho
from defense.profiles import BALANCED, STRICT
from service.db import shared_values
from service.db.database import Database
from service.db.repositories import Repositories
from service.db.shared_values import THRESHOLDS_PREFIX
from service.enforcement.detector_registry import get_rho_key, load_paper_encoder
from service.errors import SetupError
from service.inference.device import select_device
from service.offline.replay.outcomes import AccountOutcome, compute_outcomes
from service.offline.replay.traffic import RecordedQuery, load_traffic
from service.settings import Settings

_MAX_LISTED_ACCOUNTS = 10


def calibrate_thresholds(
    traffic_path: Path, settings: Settings, false_positive_rate: float, seed: int, dry_run: bool
) -> list[str]:
    """Fit the thresholds, store them unless `dry_run` is set, and return the lines of a report.

    Args:
        traffic_path: Benign traffic, in a format that `read_traffic` accepts.
        false_positive_rate: The target per account, or per query for the paper profile.

    Raises:
        SetupError: The traffic is invalid, or too small for the paper profile.
    """
    traffic = load_traffic(traffic_path, settings)
    with closing(Database(settings)) as database:
        values, report_lines = _fit_all_profiles(
            traffic, settings, database, false_positive_rate, seed
        )
        if not dry_run:
            _store_thresholds(values, database, settings)
    return report_lines


def _fit_all_profiles(
    traffic: Iterable[tuple[RecordedQuery, Pixels]],
    settings: Settings,
    database: Database,
    false_positive_rate: float,
    seed: int,
) -> tuple[dict[str, str], list[str]]:
    """Return the shared values to store, and the report lines. `traffic` is iterated once."""
    includes_paper = settings.profile == "paper" or settings.paper_encoder_path.is_file()
    encoder = load_paper_encoder(settings, select_device(settings)) if includes_paper else None
    embeddings: list[Floats] = []

    def iterate_and_embed() -> Iterator[tuple[RecordedQuery, Pixels]]:
        for query, image in traffic:
            if encoder:
                embeddings.append(encoder.embed(to_levels(image)))
            yield query, image

    profiles = {"balanced": disable_thresholds(BALANCED)}
    balanced_settings = settings.model_copy(update={"profile": "balanced"})
    outcomes = compute_outcomes(
        iterate_and_embed(), balanced_settings, database, profiles.keys(), profiles
    )
    values, report_lines = _fit_account_thresholds(outcomes["balanced"], false_positive_rate)
    if encoder:
        rho, paper_lines = _fit_paper_threshold(embeddings, settings, false_positive_rate, seed)
        values[get_rho_key(encoder)] = repr(rho)
        report_lines += paper_lines
    return values, report_lines


def _fit_account_thresholds(
    outcomes: Collection[AccountOutcome], false_positive_rate: float
) -> tuple[dict[str, str], list[str]]:
    """Return the shared values and the report lines for the balanced and strict profiles."""
    evidence_maxima = {outcome.account: outcome.max_evidence for outcome in outcomes}
    duplicate_maxima = {outcome.account: outcome.max_near_duplicates for outcome in outcomes}
    evidence_fit = fit_threshold(evidence_maxima, BALANCED.ban_threshold, false_positive_rate)
    duplicate_fit = fit_threshold(
        duplicate_maxima, STRICT.near_duplicate_threshold, false_positive_rate
    )
    thresholds = {"ban_evidence": evidence_fit.threshold}
    values = {
        THRESHOLDS_PREFIX + "balanced": json.dumps(thresholds),
        THRESHOLDS_PREFIX + "strict": json.dumps(
            thresholds | {"dense": ceil(duplicate_fit.threshold)}
        ),
    }
    query_count, account_count = sum(outcome.queries for outcome in outcomes), len(outcomes)
    report_lines = [
        f"Read {query_count:,} queries of {account_count:,} accounts.",
        *_format_fit("balanced and strict: evidence", evidence_fit, BALANCED.ban_threshold),
        *_format_fit("strict: near-duplicate", duplicate_fit, STRICT.near_duplicate_threshold),
    ]
    if account_count < (min_account_count := compute_min_sample_size(false_positive_rate)):
        upper_bound = 1 - (1 - CONFIDENCE) ** (1 / account_count)
        report_lines.append(
            f"The sample is too small for a rate of {_format_percent(false_positive_rate)} of "
            f"accounts, which requires {min_account_count:,}. With no ban, it shows only that the "
            f"rate is below {_format_percent(upper_bound)}."
        )
    return values, report_lines


def _fit_paper_threshold(
    embeddings: list[Floats], settings: Settings, false_positive_rate: float, seed: int
) -> tuple[float, list[str]]:
    """Return the distance threshold rho, and the report lines."""
    rng = np.random.default_rng(seed)
    try:
        rho = calibrate_rho(
            np.stack(embeddings),
            settings.history_queries,
            rng,
            false_positive_rate=false_positive_rate,
        )
    except ValueError as error:
        raise SetupError(f"The sample is too small for the paper profile: {error}.") from error
    report_lines = [f"paper: distance threshold rho = {rho:.6g}."]
    if len(embeddings) < 1 / false_positive_rate:
        report_lines.append(
            f"The sample is too small for a rate of {_format_percent(false_positive_rate)} of "
            f"queries, which requires {ceil(1 / false_positive_rate):,}. Expect more false "
            "positives from the paper profile."
        )
    return rho, report_lines


def _store_thresholds(values: Mapping[str, str], database: Database, settings: Settings) -> None:
    for name, value in values.items():
        shared_values.write_value(database, name, value)
    detail = "; ".join(f"{name[:20]} {value}" for name, value in values.items())
    repositories = Repositories(database, settings, "cli")
    repositories.audit.commit_entry("calibrated", None, detail)


def _format_fit(title: str, fitted: ThresholdFit, default: float) -> Iterator[str]:
    comparison = "the default" if fitted.threshold == default else f"raised from {default:g}"
    yield f"{title} threshold {fitted.threshold:g} ({comparison})."
    if fitted.exempted_accounts:
        names = _format_accounts(fitted.exempted_accounts)
        yield f"  Raised for {names}. Check that none is an attacker."
    if fitted.banned_accounts:
        names = _format_accounts(fitted.banned_accounts)
        yield f"  Still banned: {names}. If benign, allowlist them."


def _format_accounts(accounts: list[str]) -> str:
    omitted_count = len(accounts) - _MAX_LISTED_ACCOUNTS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, accounts[:_MAX_LISTED_ACCOUNTS])) + suffix


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
