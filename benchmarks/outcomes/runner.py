"""Runs jobs against every defense, in worker processes."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache, partial

from benchmarks.outcomes.cache import REPOSITORY_ROOT, ResultCache
from benchmarks.outcomes.defenses import Defense
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import InProcessService, SimulatedClock
from benchmarks.outcomes.paper_encoder import load_paper_encoder
from benchmarks.outcomes.results import Results
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel, load_classifier
from benchmarks.outcomes.trial import Counts, Job, Measurement

_RUN_SOURCE_DIRECTORIES = tuple(
    REPOSITORY_ROOT / name
    for name in ("attack_client", "benchmarks/outcomes", "service/images", "service/inference")
)


def run_groups(
    environment: Environment, groups: Sequence[RowGroup], defenses: Sequence[Defense]
) -> Results:
    """Run the jobs of `groups`, with one single-threaded worker per core."""
    # Export the model and train the encoder once, before the workers need them.
    output_directory = environment.output_directory
    preprocessing = load_classifier(environment.model_name, output_directory).metadata.preprocessing
    print("Loading the paper's encoder. The first run trains it.", file=sys.stderr, flush=True)
    load_paper_encoder(environment.dataset.directory, output_directory, preprocessing)

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    results, start_time = Results(), time.monotonic()
    stages = [[group] for group in groups if group.measures_time]
    stages.append([group for group in groups if not group.measures_time])
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for stage in stages:
            group_names = {
                pool.submit(
                    run_job, environment, job, defenses, not group.measures_time
                ): group.name
                for group in stage
                for job in group.list_jobs(environment)
            }
            for job_number, future in enumerate(as_completed(group_names), 1):
                if future.exception():
                    pool.shutdown(wait=False, cancel_futures=True)
                    future.result()
                progress = f"job {job_number} of {len(group_names)} ({group_names[future]})"
                elapsed_seconds = time.monotonic() - start_time
                print(f"{elapsed_seconds:4.0f} s: finished {progress}", file=sys.stderr, flush=True)
            for future in group_names:  # In submission order, which is the order of the rows.
                results.counts |= future.result().counts
    return results


def run_job(
    environment: Environment, job: Job, defenses: Sequence[Defense], use_cache: bool = True
) -> Results:
    """Run each trial of `job` against each defense. Runs of defenses under test are not cached."""
    model = ServedModel(load_classifier(environment.model_name, environment.output_directory))
    runs = ResultCache(environment.output_directory / "runs", _RUN_SOURCE_DIRECTORIES)

    def create_service(defense: Defense) -> InProcessService:
        clock = SimulatedClock()
        return InProcessService(model, defense.create_detector(environment, model, clock), clock)

    def measure_defense(get_measurement: Callable[[], Measurement], defense: Defense) -> Counts:
        return get_measurement()(partial(create_service, defense))

    results = Results()
    for trial in job:
        get_measurement = cache(partial(trial.prepare_measurement, environment, model))
        for defense in defenses:
            measure = partial(measure_defense, get_measurement, defense)
            if use_cache and not defense.is_under_test:
                measure = partial(runs.get_or_compute, (environment, trial, defense), measure)
            results.counts[trial, defense] = measure()
    return results
