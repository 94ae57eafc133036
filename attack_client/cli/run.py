"""`probewall-attack run`."""

from pathlib import Path

from attack_client.attack_config import AttackConfig, Method, build_config
from attack_client.attack_runner import StopReason
from attack_client.checkpoint import read_checkpoint_method
from attack_client.cli import options
from attack_client.cli.output import save_and_print_results
from attack_client.errors import AttackError
from attack_client.service_attack import run_attack
from attack_client.service_connection import connect_to_service
from attack_client.tasks import DIGITS


def run_black_box_attack(
    url: options.Url,
    method: options.AttackMethod = None,
    program_count: options.ProgramCount = AttackConfig.program_count,
    key_file: options.KeyFile = None,
    max_queries: options.MaxQueries = 5000,
    max_accounts: options.MaxAccounts = 100,
    max_wait_seconds: options.MaxWaitSeconds = 120,
    concurrency: options.Concurrency = 2,
    query_format: options.Format = None,
    top_k: options.TopK = None,
    task_source: options.TaskSource = DIGITS,
    train_size: options.TrainSize = AttackConfig.train_size,
    test_size: options.TestSize = AttackConfig.test_size,
    evaluation_count: options.EvaluationCount = AttackConfig.evaluation_count,
    image_size: options.ImageSize = None,
    grid_size: options.GridSize = None,
    mapping_strategy: options.Mapping = None,
    labels_per_class: options.LabelsPerClass = None,
    remap_interval: options.RemapInterval = None,
    direction_count: options.DirectionCount = None,
    probe_rms: options.ProbeRms = None,
    probe_region: options.Region = None,
    epochs: options.Epochs = None,
    batch_size: options.BatchSize = None,
    step_size: options.StepSize = None,
    surrogate_name: options.SurrogateName = None,
    surrogate_steps: options.SurrogateSteps = 0,
    guidance: options.Guidance = None,
    rotation_interval: options.RotationInterval = 0,
    decoys_per_probe: options.DecoysPerProbe = 0,
    pair_distinct_images: options.PairDistinctImages = False,
    max_shift: options.MaxShift = 0,
    max_brightness_change: options.MaxBrightnessChange = 0,
    noise_rms: options.NoiseRms = 0,
    bit_depth: options.BitDepth = 0,
    search_noise: options.SearchNoise = False,
    seed: options.Seed = 0,
    output_directory: options.OutputDirectory = Path("attack-output"),
    resume: options.Resume = False,
) -> None:
    """Reprogram the served model for another task, and measure the accuracy obtained through it."""
    descent_options = {
        "grid_size": grid_size,
        "mapping_strategy": mapping_strategy,
        "labels_per_class": labels_per_class,
        "remap_interval": remap_interval,
        "direction_count": direction_count,
        "probe_rms": probe_rms,
        "probe_region": probe_region,
        "epochs": epochs,
        "batch_size": batch_size,
        "step_size": step_size,
        "guidance": guidance,
        "pair_distinct_images": pair_distinct_images or None,
    }
    uses_descent = any(value is not None for value in descent_options.values())
    if resume:
        method = method or read_checkpoint_method(output_directory)
    if method is Method.SEARCH and uses_descent:
        raise AttackError(
            "--method search takes neither --new-images nor an option that --help lists under "
            "Gradient descent. Remove them, or use --method antithetic."
        )
    config = build_config(
        method or (Method.ANTITHETIC if uses_descent else Method.SEARCH),
        **descent_options,
        query_format=query_format,
        top_k=top_k,
        program_count=program_count,
        image_size=image_size,
        surrogate_name=surrogate_name,
        surrogate_steps=surrogate_steps,
        rotation_interval=rotation_interval,
        decoys_per_probe=decoys_per_probe,
        max_shift=max_shift,
        max_brightness_change=max_brightness_change,
        noise_rms=noise_rms,
        bit_depth=bit_depth,
        search_noise=search_noise,
        train_size=train_size,
        test_size=test_size,
        evaluation_count=evaluation_count,
        seed=seed,
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    with connect_to_service(
        url, key_file, max_queries, max_accounts, max_wait_seconds, concurrency
    ) as connection:
        oracle = connection.create_oracle(config)
        runner = run_attack(config, oracle, task_source, output_directory, resume)
    save_and_print_results(runner, output_directory)
    if runner.stop_reason is StopReason.INTERRUPTED and runner.state:
        print("To continue, repeat the command with --resume.")
