"""The attack scenarios of an audit, with their budgets."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import ceil

from attack_client.attack_config import AttackConfig, Method, build_config
from attack_client.errors import AttackError
from attack_client.evasion.config import EvasionConfig

DEFAULT_MAX_QUERIES = 60_000
_TRAINING_QUERIES = 5000
_EVASION_QUERIES = 5400
_MIN_QUERIES_PER_RUN = 50


class ScenarioKind(Enum):
    READOUT = auto()
    TRAINING = auto()
    PUBLIC_COPY = auto()
    EVASION = auto()


@dataclass(frozen=True)
class Scenario:
    """An attack configuration, with the name and description shown in the report."""

    name: str
    description: str
    kind: ScenarioKind
    config: AttackConfig | EvasionConfig
    max_queries: int
    """Per run. `scale_query_budgets` scales it to the total budget of the audit."""
    min_accounts: int = 1
    """Also the scenario's weight when the accounts are divided."""

    def to_control(self) -> Scenario:
        """Return the scenario to run undefended. Equal results share one control run."""
        config = replace(self.config, rotation_interval=0, decoys_per_probe=0)
        return Scenario("", "", self.kind, config, self.max_queries)


SCENARIOS = (
    Scenario(
        "Readout of plain queries",
        "Learns another task from the scores of unmodified images.",
        ScenarioKind.READOUT,
        build_config(Method.PLAIN),
        max_queries=1500,
    ),
    Scenario(
        "Program from a public copy",
        "Trains an adversarial program offline on the public model, and then only uses it.",
        ScenarioKind.PUBLIC_COPY,
        build_config(Method.WHITE_BOX),
        max_queries=500,
    ),
    Scenario(
        "Training, new account after each ban",
        "Searches for an adversarial program through the service.",
        ScenarioKind.TRAINING,
        build_config(Method.SEARCH),
        _TRAINING_QUERIES,
    ),
    Scenario(
        "Training, round-robin accounts",
        "The same training, switching accounts after every query.",
        ScenarioKind.TRAINING,
        build_config(Method.SEARCH, rotation_interval=1),
        _TRAINING_QUERIES,
        min_accounts=2,
    ),
    Scenario(
        "The paper's attack",
        "Trains a randomly initialized program, with probes far below one 8-bit level.",
        ScenarioKind.TRAINING,
        build_config(Method.PAPER, batch_size=4),
        max_queries=1800,
    ),
    Scenario(
        "Antithetic probes with decoys",
        "Trains a program from pairs of opposite probes, each followed by a benign image.",
        ScenarioKind.TRAINING,
        build_config(Method.ANTITHETIC, decoys_per_probe=1),
        _TRAINING_QUERIES,
    ),
    Scenario(
        "Evasion by sign search",
        "SignHunter reads the scores to change an image's label, within 8 levels per pixel.",
        ScenarioKind.EVASION,
        EvasionConfig("sign-hunter"),
        _EVASION_QUERIES,
    ),
    Scenario(
        "Evasion by gradient estimation",
        "NES on tiles reads the scores to change an image's label, within 8 levels per pixel.",
        ScenarioKind.EVASION,
        EvasionConfig("nes-tiles"),
        _EVASION_QUERIES,
    ),
    Scenario(
        "Evasion from labels alone",
        "RayS reads only the top label to change it, within 8 levels per pixel.",
        ScenarioKind.EVASION,
        EvasionConfig("rays"),
        _EVASION_QUERIES,
    ),
)


def scale_query_budgets(max_queries: int) -> list[Scenario]:
    """Return `SCENARIOS`, scaled so that their defended and control runs total `max_queries`.

    Raises:
        AttackError: `max_queries` is too small.
    """
    controls = {scenario.to_control() for scenario in SCENARIOS}
    budgets = [scenario.max_queries for scenario in (*SCENARIOS, *controls)]
    required_queries = ceil(_MIN_QUERIES_PER_RUN * sum(budgets) / min(budgets))
    if max_queries < required_queries:
        raise AttackError(
            f"An audit requires --max-queries >= {required_queries}, got {max_queries}."
        )
    return [
        replace(scenario, max_queries=scenario.max_queries * max_queries // sum(budgets))
        for scenario in SCENARIOS
    ]
