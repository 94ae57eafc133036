"""`probewall-attack audit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from attack_client.audit.account_allocation import load_accounts
from attack_client.audit.html_report import render_report
from attack_client.audit.scenario_attacks import AuditInputs
from attack_client.audit.scenario_runner import ScenarioRunner
from attack_client.audit.scenarios import DEFAULT_MAX_QUERIES
from attack_client.cli import options
from attack_client.evasion.images import list_bundled_photos, list_image_files
from attack_client.progress import create_progress_bar
from attack_client.service_connection import connect_to_service
from attack_client.tasks import DIGITS

_ControlKeyFile = Annotated[
    Path | None,
    typer.Option(
        "--control-keys",
        help="File with API keys of accounts whose mode is off. Each attack also runs on these.",
    ),
]
_ImageDirectory = Annotated[
    Path | None,
    typer.Option(
        "--images",
        exists=True,
        file_okay=False,
        help="Directory of images for the evasion attacks.",
        show_default="scikit-image's photos",
    ),
]


def run_audit(
    url: options.Url,
    key_file: options.KeyFile = None,
    control_key_file: _ControlKeyFile = None,
    max_queries: options.MaxQueries = DEFAULT_MAX_QUERIES,
    max_accounts: options.MaxAccounts = 100,
    max_wait_seconds: options.MaxWaitSeconds = 120,
    concurrency: options.Concurrency = 2,
    task_source: options.TaskSource = DIGITS,
    image_directory: _ImageDirectory = None,
    seed: options.Seed = 0,
    output_path: Annotated[
        Path, typer.Option("--out", dir_okay=False, help="Path of the HTML report.")
    ] = Path("audit.html"),
) -> None:
    """Measure what a fixed set of attacks achieves with and without the defense."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    image_paths = list_image_files(image_directory) if image_directory else list_bundled_photos()
    with (
        connect_to_service(
            url, None, max_queries, max_accounts, max_wait_seconds, concurrency
        ) as connection,
        create_progress_bar() as progress,
    ):
        accounts = load_accounts(connection, key_file, control_key_file)
        inputs = AuditInputs.load(accounts.model, task_source, image_paths, seed)
        runner = ScenarioRunner(replace(connection, keys=accounts.keys), accounts, inputs)
        bar_id = progress.add_task("Auditing")
        runner.on_progress = lambda description, query_count, max_count: progress.update(
            bar_id, description=description, completed=query_count, total=max_count
        )
        for verdict in runner.run_scenarios():
            output_path.write_text(render_report(verdict, url, inputs, max_queries), "utf-8")
    print(f"{verdict.format_text()}\n\nWrote {output_path}")
