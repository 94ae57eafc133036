from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from defense import BALANCED, Detector
from tests.defense import traffic
from tests.support.images import quantize_levels

STREAMS_BY_SIGNAL = {
    "gradient_step": (
        traffic.generate_one_sided_nes_probes,
        [traffic.generate_averaged_noisy_copies],
    ),
    "mirrored_frames": (
        traffic.generate_antithetic_color_probes,
        [traffic.generate_moving_pastel_border, traffic.generate_pastel_kernel_shap_samples],
    ),
    "sub_level": (
        traffic.generate_sub_level_probes,
        [traffic.generate_low_noise_float_video, traffic.generate_low_noise_uniform_video],
    ),
    "antithetic_pairs": (
        traffic.generate_nes_probes,
        [traffic.generate_kernel_shap_samples, traffic.generate_noisy_camera],
    ),
    "bisection": (traffic.generate_boundary_search, [traffic.generate_easing_cross_fades]),
    "sign_step": (
        traffic.generate_sign_steps,
        [traffic.generate_tints, traffic.generate_uniform_noise_copies],
    ),
    "colour_wash": (
        traffic.generate_smooth_color_probes,
        [
            traffic.generate_distinct_smooth_borders,
            traffic.generate_distinct_confetti_borders,
            traffic.generate_upscaled_noisy_images,
            traffic.generate_pixelated_noisy_images,
        ],
    ),
    "noise_frame": (
        traffic.generate_shifted_program,
        [traffic.generate_confetti_border, traffic.generate_low_light_glare],
    ),
    "shared_program": (
        traffic.generate_inset_program,
        [
            traffic.generate_gravel_background,
            traffic.generate_fixed_pattern_noise,
            traffic.generate_low_light_texture,
            traffic.generate_multicolored_small_text,
        ],
    ),
    "buried_program": (
        traffic.generate_program_with_added_noise,
        [traffic.generate_noisy_confetti_border],
    ),
    "frame_probe": (
        traffic.generate_gray_frame_probes,
        [
            traffic.generate_vignettes,
            traffic.generate_blur_sweep,
            traffic.generate_video_with_noisier_border,
        ],
    ),
    "frame_noise": (
        traffic.generate_probes_with_new_images,
        [traffic.generate_masked_camera, traffic.generate_blurred_camera],
    ),
    "painted_frame": (
        traffic.generate_full_image_probes_of_smooth_program,
        [traffic.generate_reencoded_smooth_border],
    ),
    "colour_field": (
        traffic.generate_low_frequency_probes,
        [traffic.generate_color_jitter, traffic.generate_upscaled_video],
    ),
    "square_step": (
        traffic.generate_square_attack,
        [traffic.generate_highlights, traffic.generate_highlights_on_stripes],
    ),
    "coordinate_step": (traffic.generate_simba_pixel_steps, [traffic.generate_colored_typing]),
}


def run_until_rejected(generate_stream, profile, max_queries, seed):
    detector = Detector(bytes([seed]) * 16, profile, device="cpu")
    for levels in islice(generate_stream(np.random.default_rng(seed)), max_queries):
        verdict = detector.check(
            "user", levels if levels.dtype == np.float32 else quantize_levels(levels)
        )
        if not verdict.answer:
            return verdict
    return None


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("signal", BALANCED.signals, ids=lambda signal: signal.name)
def test_signal_alone_bans_its_attack_and_reports_figures(signal, seed):
    ban = run_until_rejected(
        STREAMS_BY_SIGNAL[signal.name][0], replace(BALANCED, signals=(signal,)), 20, seed
    )
    assert ban.action == "ban"
    assert signal.name in ban.reason
    assert {"evidence", "threshold", *signal.figure_names} <= ban.figures.keys()


@pytest.mark.parametrize(
    ("generate_stream", "signal"),
    [
        (traffic.generate_jpeg_square_attack, "square_step"),
        (traffic.generate_jpeg_simba_dct_steps, "coordinate_step"),
        (traffic.generate_resized_sign_steps, "sign_step"),
    ],
)
def test_attack_is_detected_after_jpeg_or_resizing(generate_stream, signal):
    assert signal in run_until_rejected(generate_stream, BALANCED, 40, 1).reason


@pytest.mark.parametrize("seed", range(8))
def test_embedded_image_is_distinguished_from_upscaled_noise_for_each_secret(seed):
    ban = run_until_rejected(traffic.generate_color_probes_of_blurred_images, BALANCED, 20, seed)
    assert "colour_wash" in ban.reason


def test_program_around_white_image_is_not_exempted_as_glare():
    ban = run_until_rejected(traffic.generate_program_around_white_image, BALANCED, 5, 1)
    assert "noise_frame" in ban.reason


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    "generate_stream",
    [
        generate_stream
        for _, benign_streams in STREAMS_BY_SIGNAL.values()
        for generate_stream in benign_streams
    ],
    ids=lambda generate_stream: generate_stream.__name__,
)
def test_similar_benign_traffic_adds_no_evidence(generate_stream, seed):
    profile = replace(BALANCED, ban_threshold=0.1)
    assert run_until_rejected(generate_stream, profile, 40, seed) is None
