"""The classification of audit outcomes, and the division of the audit's budgets."""

import numpy as np
import pytest
from scipy.stats import binomtest

from attack_client.audit.account_allocation import allocate_accounts
from attack_client.audit.findings import Finding, Outcome
from attack_client.audit.measurement import Measurement
from attack_client.audit.proportion import Proportion
from attack_client.audit.recommendations import recommend_mitigation
from attack_client.audit.scenarios import SCENARIOS, scale_query_budgets
from attack_client.errors import AttackError
from attack_client.report import QueryCounts


def measure_accuracy(baseline, result):
    return Measurement(Proportion(result, 300), Proportion(baseline, 300))


@pytest.mark.parametrize(
    ("control", "defended", "expected"),
    [
        ((0.3, 0.6), (0.3, 0.57), Outcome.NOT_STOPPED),
        ((0.3, 0.6), (0.3, 0.45), Outcome.REDUCED),
        ((0.3, 0.6), (0.3, 0.33), Outcome.STOPPED),
        ((0.36, 0.6), (0.36, 0.24), Outcome.STOPPED),
        ((0.3, 0.6), (0.1, 0.3), Outcome.STOPPED),
        ((0.3, 0.7), (0.55, 0.5), Outcome.STOPPED),
        ((0.3, 0.34), (0.3, 0), Outcome.INCONCLUSIVE),
        ((0.3, 0.4), (0.3, 0.35), Outcome.INCONCLUSIVE),
        (None, (0.3, 0.6), Outcome.NOT_STOPPED),
        (None, (0.36, 0.24), Outcome.INCONCLUSIVE),
        (None, (0.3, 0), Outcome.INCONCLUSIVE),
    ],
)
def test_outcome_compares_accuracy_with_the_baseline_and_the_control(control, defended, expected):
    control_run = measure_accuracy(*control) if control else None
    assert Finding(SCENARIOS[2], measure_accuracy(*defended), control_run).outcome is expected


@pytest.mark.parametrize(
    ("control_count", "defended_count", "expected"),
    [
        (10, 0, Outcome.STOPPED),
        (10, 1, Outcome.REDUCED),
        (10, 7, Outcome.NOT_STOPPED),
        (1, 0, Outcome.INCONCLUSIVE),
        (0, 0, Outcome.INCONCLUSIVE),
    ],
)
def test_one_evasion_of_16_counts_as_a_gain(control_count, defended_count, expected):
    control, defended = (
        Measurement(Proportion(count / 16, 16)) for count in (control_count, defended_count)
    )
    assert Finding(SCENARIOS[-1], defended, control).outcome is expected


@pytest.mark.parametrize(
    ("scenario_index", "counts", "expected_text"),
    [
        (0, QueryCounts(), "DEFAULT_MAX_TOP_K"),
        (1, QueryCounts(), "private weights"),
        (2, QueryCounts(detections=3), "SIGNUP=closed"),
        (2, QueryCounts(rounded=3), "PROFILE=strict"),
        (2, QueryCounts(), "flagged none"),
        (-1, QueryCounts(rounded=3), "does not affect top labels"),
    ],
)
def test_only_an_attack_that_works_gets_a_recommendation(scenario_index, counts, expected_text):
    scenario, baseline = SCENARIOS[scenario_index], Proportion(0.1)
    success, failure = (
        Finding(scenario, Measurement(Proportion(value, 300), baseline, counts))
        for value in (0.6, 0.1)
    )
    assert expected_text in recommend_mitigation(success, top_k=5)
    assert not recommend_mitigation(failure, top_k=5)


def test_failed_run_is_not_tested():
    failed_run = Measurement(None, stop_message="The quota is spent.")
    finding = Finding(SCENARIOS[2], failed_run, measure_accuracy(0.3, 0.6))
    assert (finding.outcome, finding.explanation) == (Outcome.NOT_TESTED, "The quota is spent.")


@pytest.mark.parametrize("success_count", [0, 3, 16])
def test_interval_matches_scipy(success_count):
    expected = binomtest(success_count, 16).proportion_ci(method="wilson")
    assert Proportion(success_count / 16, 16).interval == pytest.approx(tuple(expected), abs=1e-4)


def test_small_class_reduces_the_effective_sample_size():
    assert Proportion.from_balanced_accuracy(0.5, np.repeat([0, 1], [50, 50])).sample_count == 100
    assert Proportion.from_balanced_accuracy(0.5, np.repeat([0, 1], [98, 2])).sample_count < 8


@pytest.mark.parametrize("key_count", [10, 11, 37])
def test_every_scenario_gets_its_minimum_even_if_earlier_ones_use_their_whole_share(key_count):
    for index, scenario in enumerate(SCENARIOS):
        share = allocate_accounts(key_count, SCENARIOS[index:])
        assert share >= scenario.min_accounts
        key_count -= share
    assert key_count == 0


def test_query_budgets_include_the_control_runs():
    scenarios = scale_query_budgets(20_000)
    controls = {scenario.to_control() for scenario in scenarios}
    assert len(controls) < len(scenarios)
    assert 19_900 < sum(run.max_queries for run in (*scenarios, *controls)) <= 20_000
    with pytest.raises(AttackError, match=r"--max-queries >= \d+, got 100"):
        scale_query_budgets(100)
