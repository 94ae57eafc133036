"""Runs an evasion attack on each of a set of images."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from attack_client.api import QueryResult
from attack_client.attack_runner import StopReason
from attack_client.errors import AttackAbortedError, AttackError
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.flag_strategy import Backoff, FlagStrategy
from attack_client.evasion.images import Pixels, create_benign_sampler, to_float
from attack_client.evasion.registry import load_attack
from attack_client.evasion.report import EvasionReport, ImageResult
from attack_client.evasion.target import ImageFinishedError, ImageTarget
from attack_client.oracle import DecoyQueries, Oracle
from attack_client.program import FloatArray

__all__ = ["EvasionConfig", "EvasionReport", "FlagStrategy", "run_evasion"]


def run_evasion(
    config: EvasionConfig,
    oracle: Oracle,
    images: Pixels,
    sleep: Callable[[float], None] = time.sleep,
    sample_benign_image: Callable[[], FloatArray] | None = None,
) -> EvasionReport:
    """Attack `images` in order. If the run is aborted or interrupted, the remaining ones fail.

    An image succeeds when a query within `config.epsilon` of it gets a different top label.

    Args:
        config: The attack's parameters.
        oracle: The target service, with the total query and account budgets.
        images: NxHxWx3, at the model's input size.
        sleep: Blocks for a number of seconds, for `FlagStrategy.PAUSE`.
        sample_benign_image: Returns an HxWx3 image in -1..1, for decoys and
            `FlagStrategy.SIT_OUT`. The default crops scikit-image's photos.

    Raises:
        AttackError: The attack is unknown or not installed, or `images` has the wrong shape.
    """
    attack = load_attack(config.attack)
    if images.shape[1:] != (image_shape := (*oracle.input_size, 3)) or images.dtype != np.uint8:
        raise AttackError(
            f"Expected uint8 images of shape {image_shape}, got {images.dtype} {images.shape[1:]}."
        )
    sample_benign_image = sample_benign_image or create_benign_sampler(
        oracle.input_size, np.random.default_rng([config.seed, 0])
    )
    decoys = DecoyQueries(config.decoys_per_probe, sample_benign_image)

    def send_query(image: Pixels) -> QueryResult:
        return oracle.query_images(to_float(image)[None], decoys)[0]

    def send_benign_queries(query_count: int) -> None:
        for _ in range(query_count):
            oracle.query_images(sample_benign_image()[None])

    results: list[ImageResult] = []
    stop_reason, stop_message = StopReason.COMPLETED, "Every image was attacked."
    try:
        for index, image in enumerate(images):
            attack_rng, noise_rng = np.random.default_rng([config.seed, 1, index]).spawn(2)
            backoff = _create_backoff(config, sleep, send_benign_queries)
            target = ImageTarget(config, image, send_query, backoff, noise_rng)
            try:
                with suppress(ImageFinishedError):
                    target.query_original()
                    attack(target, attack_rng)
            finally:
                results.append(_get_result(target))
    except AttackAbortedError as error:
        stop_reason, stop_message = StopReason.ABORTED, str(error)
    except KeyboardInterrupt:
        stop_reason, stop_message = StopReason.INTERRUPTED, "Interrupted."
    results += [ImageResult()] * (len(images) - len(results))
    return EvasionReport(results, oracle.counts, stop_reason, stop_message)


def _create_backoff(
    config: EvasionConfig,
    sleep: Callable[[float], None],
    send_benign_queries: Callable[[int], None],
) -> Backoff | None:
    if config.flag_strategy is FlagStrategy.PAUSE:
        return Backoff(sleep, config.initial_pause_seconds, config.max_pause_seconds_per_image)
    if config.flag_strategy is FlagStrategy.SIT_OUT:
        return Backoff(
            send_benign_queries, config.initial_benign_queries, config.max_benign_queries_per_image
        )
    return None


def _get_result(target: ImageTarget) -> ImageResult:
    return ImageResult(
        target.query_count,
        target.original_label,
        target.adversarial_label,
        target.adversarial_image,
    )
