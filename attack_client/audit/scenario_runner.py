"""Runs the audit's scenarios on control and defended accounts, within the total budgets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle

from attack_client.audit.account_allocation import AuditAccounts, allocate_accounts
from attack_client.audit.findings import Finding
from attack_client.audit.measurement import Measurement
from attack_client.audit.public_copy import has_public_copy
from attack_client.audit.scenario_attacks import AuditInputs, PreparedAttack, prepare_attack
from attack_client.audit.scenarios import Scenario, ScenarioKind, scale_query_budgets
from attack_client.audit.verdict import ControlStatus, Verdict
from attack_client.errors import AttackAbortedError, AttackError
from attack_client.service_connection import ServiceConnection


class ScenarioRunner:
    """Gives each scenario its own defended accounts. Unused accounts go to later scenarios.

    Args:
        connection: Has the audit's total query budget, and the defended keys.
        accounts: The number of defended keys, and the control keys.
        inputs: The task, images and seed.

    Raises:
        AttackError: The query budget or the number of keys is too small.
    """

    def __init__(
        self, connection: ServiceConnection, accounts: AuditAccounts, inputs: AuditInputs
    ) -> None:
        self.on_progress: Callable[[str, int, int], None] = lambda *_: None
        """Called with the run's description, its query count and its query budget."""
        self._connection = connection
        self._inputs = inputs
        self._is_model_public = has_public_copy(inputs.model)
        self._scenarios = [
            scenario
            for scenario in scale_query_budgets(connection.max_queries)
            if self._is_model_public or scenario.kind is not ScenarioKind.PUBLIC_COPY
        ]
        accounts.validate_key_count(self._scenarios)
        self._remaining_key_count = accounts.key_count
        self._control_keys = cycle(accounts.control_keys)
        self._control_status = (
            ControlStatus.VALID if accounts.control_keys else ControlStatus.MISSING
        )
        self._controls: dict[Scenario, Measurement] = {}

    def run_scenarios(self) -> Iterator[Verdict]:
        """Yield the verdict so far after each scenario. An interrupted scenario is the last."""
        findings = [
            Finding(scenario, Measurement(None, stop_message="The audit ended before this attack."))
            for scenario in self._scenarios
        ]
        for index, scenario in enumerate(self._scenarios):
            max_accounts = allocate_accounts(self._remaining_key_count, self._scenarios[index:])
            try:
                findings[index] = self._run_scenario(scenario, max_accounts)
            except KeyboardInterrupt:
                yield self._create_verdict(findings)
                return
            self._remaining_key_count -= findings[index].defended.counts.account_count
            yield self._create_verdict(findings)

    def _create_verdict(self, findings: list[Finding]) -> Verdict:
        control_queries = sum(control.counts.queries for control in self._controls.values())
        return Verdict(list(findings), self._control_status, control_queries, self._is_model_public)

    def _run_scenario(self, scenario: Scenario, max_accounts: int) -> Finding:
        self.on_progress(f"{scenario.name} (offline)", 0, scenario.max_queries)
        try:
            attack = prepare_attack(scenario, self._inputs)
        except AttackError as error:
            return Finding(scenario, Measurement(None, stop_message=str(error)))
        control = self._get_control(scenario, attack)
        connection = replace(self._connection, max_accounts=max_accounts)
        return Finding(
            scenario, self._measure(scenario, attack, connection, scenario.name), control
        )

    def _get_control(self, scenario: Scenario, attack: PreparedAttack) -> Measurement | None:
        """Return the scenario's undefended run, or None if no valid control account ran it."""
        control_scenario = scenario.to_control()
        if control_scenario not in self._controls and self._control_status is ControlStatus.VALID:
            if scenario.config.decoys_per_probe:
                attack = prepare_attack(control_scenario, self._inputs)
            keys = iter([next(self._control_keys)])
            connection = replace(self._connection, keys=keys, max_accounts=1)
            description = f"{scenario.name} (control)"
            self._controls[control_scenario] = self._measure(
                control_scenario, attack, connection, description
            )
        control = self._controls.get(control_scenario)
        if control and control.counts.flagged:
            self._control_status = ControlStatus.FLAGGED
            return None
        return control

    def _measure(
        self,
        scenario: Scenario,
        attack: PreparedAttack,
        connection: ServiceConnection,
        description: str,
    ) -> Measurement:
        # A control account must not get more scores than a defended one.
        config = replace(scenario.config, top_k=self._inputs.model.max_top_k)
        try:
            oracle = replace(connection, max_queries=scenario.max_queries).create_oracle(config)
        except AttackAbortedError as error:
            return Measurement(None, stop_message=str(error))
        oracle.on_progress = lambda counts: self.on_progress(
            description, counts.queries, scenario.max_queries
        )
        try:
            return attack(oracle)
        except AttackError as error:
            return Measurement(None, counts=oracle.counts, stop_message=str(error))
