"""Connects the attack client to an in-process service."""

import sys
from collections import Counter

from attack_client.keys import generate_signup_keys
from attack_client.oracle import Oracle
from attack_client.service_connection import OracleConfig, ServiceConnection
from benchmarks.outcomes.in_process_service import InProcessService, SimulatedClock
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts


def create_undefended_service(model: ServedModel) -> InProcessService:
    return InProcessService(model, None, SimulatedClock())


def create_oracle(
    service: InProcessService,
    config: OracleConfig,
    account_count: int,
    max_queries: int = sys.maxsize,
) -> Oracle:
    """Return an oracle that signs up for at most `account_count` accounts."""
    keys = generate_signup_keys(service)
    connection = ServiceConnection(service, keys, max_queries, account_count, concurrency=1)
    return connection.create_oracle(config)


def count_attack_costs(oracle: Oracle) -> Counts:
    counts = oracle.counts
    return Counter(
        queries=counts.queries, responses=sum(counts.answers_per_account), bans=counts.detections
    )


def format_account_count(account_count: int) -> str:
    return "1 account" if account_count == 1 else f"{account_count:,} accounts"
