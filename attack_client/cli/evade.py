"""`probewall-attack evade`."""

from pathlib import Path
from typing import Annotated

import typer

from attack_client.cli import options
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.flag_strategy import FlagStrategy
from attack_client.evasion.images import load_images
from attack_client.evasion.registry import ATTACKS, load_attack
from attack_client.evasion.results import write_evasion_results
from attack_client.evasion.runner import run_evasion
from attack_client.progress import create_progress_bar
from attack_client.query_encoding import QueryFormat
from attack_client.service_connection import connect_to_service

_ImagePaths = Annotated[
    list[Path], typer.Argument(metavar="IMAGE", exists=True, dir_okay=False, help="Image files.")
]
_AttackName = Annotated[str, typer.Option("--attack", help=f"One of {', '.join(ATTACKS)}.")]
_Epsilon = Annotated[
    int, typer.Option("--epsilon", min=1, max=255, help="L-infinity bound, in 8-bit levels.")
]
_MaxQueriesPerImage = Annotated[
    int,
    typer.Option("--max-queries-per-image", min=2, help="Excludes decoys and benign queries."),
]
_Format = Annotated[QueryFormat, typer.Option("--format", help="Query encoding.")]
_FlagStrategy = Annotated[
    FlagStrategy,
    typer.Option(
        "--on-flag",
        help="After a rounded or refused response: use it, discard it, or discard it and then "
        "pause or send benign queries.",
    ),
]
_MaxPauseSeconds = Annotated[
    int, typer.Option("--max-pause", min=0, help="Maximum total pause per image, in seconds.")
]


def run_evasion_attack(
    url: options.Url,
    image_paths: _ImagePaths,
    attack_name: _AttackName = "sign-hunter",
    epsilon: _Epsilon = 8,
    max_queries_per_image: _MaxQueriesPerImage = EvasionConfig.max_queries_per_image,
    key_file: options.KeyFile = None,
    max_queries: options.MaxQueries = 10_000,
    max_accounts: options.MaxAccounts = 100,
    max_wait_seconds: options.MaxWaitSeconds = 120,
    query_format: _Format = EvasionConfig.query_format,
    top_k: options.TopK = None,
    rotation_interval: options.RotationInterval = 0,
    decoys_per_probe: options.DecoysPerProbe = 0,
    noise_rms: options.NoiseRms = 0,
    flag_strategy: _FlagStrategy = EvasionConfig.flag_strategy,
    max_pause_seconds: _MaxPauseSeconds = 3600,
    seed: options.Seed = 0,
    output_directory: options.OutputDirectory = Path("evasion-output"),
) -> None:
    """Change the top label of each image with a small perturbation, switching accounts on bans."""
    config = EvasionConfig(
        attack_name,
        epsilon=epsilon,
        max_queries_per_image=max_queries_per_image,
        query_format=query_format,
        rotation_interval=rotation_interval,
        noise_rms=noise_rms,
        decoys_per_probe=decoys_per_probe,
        flag_strategy=flag_strategy,
        seed=seed,
        top_k=top_k,
        max_pause_seconds_per_image=max_pause_seconds,
    )
    load_attack(attack_name)  # Fail before an account is created.
    output_directory.mkdir(parents=True, exist_ok=True)
    with (
        connect_to_service(
            url, key_file, max_queries, max_accounts, max_wait_seconds, concurrency=1
        ) as connection,
        create_progress_bar() as progress,
    ):
        oracle = connection.create_oracle(config)
        bar_id = progress.add_task("Attacking", total=max_queries)
        oracle.on_progress = lambda counts: progress.update(bar_id, completed=counts.queries)
        report = run_evasion(config, oracle, load_images(image_paths, oracle.input_size))
    model, counts = oracle.accounts.acquired[0].model, report.counts
    write_evasion_results(output_directory, config, report, image_paths, model)
    print(
        f"Changed the top label of {report.success_count:,} of {report.image_count:,} images. "
        f"{report.stop_message}\n"
        f"Queries: {counts.queries:,} ({counts.rounded:,} rounded, {counts.refused:,} refused). "
        f"Accounts: {counts.account_count:,} ({counts.detections:,} banned).\n"
        f"Wrote report.json and the adversarial images to {output_directory}"
    )
