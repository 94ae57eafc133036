import numpy as np
import pytest
import torch

from defense import PaperDetector, SiameseEncoder
from defense.features.pixels import to_levels
from defense.paper.calibration import calibrate_rho
from defense.paper.detector import compute_mean_distance, compute_sigma_star, count_detections
from defense.paper.training import (
    contrastive_loss,
    fit_encoder,
    measure_pair_accuracy,
    sample_pairs,
)
from tests.support.images import PHOTOS, generate_distinct_images, load_pixels

CPU = torch.device("cpu")


class BrightnessEncoder:
    """Embeds a uniform image as its level, so that distances can be computed by hand."""

    dimensions, device, digest = 1, CPU, "brightness"

    def embed(self, levels):
        return levels[0, 0, :1]


def create_uniform_image(level):
    return np.full((16, 16, 3), level, np.uint8)


def test_worked_example_of_section_3_1(store):
    """Ten queries, k = 3: the first check is at d, a detection clears the buffer, and D <= 2."""
    detector = PaperDetector(BrightnessEncoder(), rho=5, k=3, store=store)
    flagged = []
    for name, level in zip("abcdefghij", range(10), strict=True):
        if (verdict := detector.check("user", create_uniform_image(level))).action == "ban":
            flagged.append((name, verdict.figures["mean_distance"]))
            detector.forget("user")
    assert flagged == [("d", (3 + 2 + 1) / 3), ("h", (3 + 2 + 1) / 3)]
    assert count_detections(detector, map(create_uniform_image, range(10))) == 2
    assert compute_sigma_star(2, 10, k=3) == 0.8


def test_worked_example_with_distant_fourth_query(store):
    """Query e is compared with all four earlier queries, and the nearest three are averaged."""
    detector = PaperDetector(BrightnessEncoder(), rho=5, k=3, store=store)
    verdicts = [detector.check("user", create_uniform_image(level)) for level in (0, 1, 2, 200, 4)]
    assert [verdict.action for verdict in verdicts] == ["allow"] * 4 + ["ban"]
    assert verdicts[-1].figures["mean_distance"] == (4 + 3 + 2) / 3


def test_ban_applies_on_all_replicas_and_to_one_account(store):
    first_replica, second_replica = (
        PaperDetector(BrightnessEncoder(), rho=5, k=3, store=store) for _ in range(2)
    )
    for detector in (first_replica, second_replica, first_replica, second_replica):
        ban = detector.check("user", create_uniform_image(0))
    assert ban.action == "ban"
    assert first_replica.check("user", create_uniform_image(250)) == ban
    assert first_replica.check("someone else", create_uniform_image(0)).action == "allow"


def test_encoder_has_92_million_parameters_at_input_size_224():
    with torch.device("meta"):
        encoder = SiameseEncoder(224)
    assert sum(weights.numel() for weights in encoder.parameters()) // 10**6 == 92


def test_contrastive_loss_matches_equation_8():
    distances, is_different = torch.tensor([0.4, 0.4, 1.5]), torch.tensor([False, True, True])
    assert contrastive_loss(distances, is_different) == pytest.approx((0.08 + 0.18 + 0) / 3)


def test_half_of_the_pairs_share_a_class():
    rng = np.random.default_rng(0)
    classes = np.append(rng.integers(0, 30, 2000), 99)
    first, second = sample_pairs(classes, rng)
    assert sorted(first) == list(range(2001))
    assert (first != second).all()
    assert (classes[first] == classes[second]).mean() == pytest.approx(0.5, abs=0.04)


def test_trained_encoder_separates_classes_and_round_trips_through_file(tmp_path):
    torch.manual_seed(0)
    rng, encoder = np.random.default_rng(0), SiameseEncoder(16)
    images = torch.stack(
        [encoder.preprocess(to_levels(image)) for image in generate_distinct_images(240, side=32)]
    )
    classes = np.arange(240) % len(PHOTOS)
    losses = list(fit_encoder(encoder, images, classes, 60, rng))
    assert losses[-1] < 0.8 * losses[0]
    assert measure_pair_accuracy(encoder, images, classes, rng) > 0.7

    encoder.save(tmp_path / "encoder")
    loaded, image = SiameseEncoder.load(tmp_path / "encoder", "cpu"), to_levels(load_pixels())
    assert loaded.digest == encoder.digest
    np.testing.assert_array_equal(loaded.embed(image), encoder.embed(image))


def test_calibrated_rho_meets_false_positive_rate_on_held_out_queries():
    rng = np.random.default_rng(0)
    sample, held_out = rng.standard_normal((2, 6000, 8), np.float32)
    rho = calibrate_rho(sample, 200, rng)
    flagged_count = sum(
        compute_mean_distance(held_out[index], held_out[index - 200 : index], 50) < rho
        for index in range(200, 6000)
    )
    assert 1 <= flagged_count <= 18


def test_calibration_requires_more_than_k_distinct_images():
    with pytest.raises(ValueError, match="distinct images, got 1"):
        calibrate_rho(np.ones((500, 4), np.float32), 1000, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (np.zeros((3, 32, 32), np.uint8), "HxWx3"),
        (np.zeros((32, 32, 3), np.int32), "uint8 or floating"),
        (np.full((32, 32, 3), -1.0), "before normalization"),
        (np.full((32, 32, 3), np.nan), "0..1"),
    ],
)
def test_invalid_image_raises_descriptive_error(image, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        PaperDetector(BrightnessEncoder(), rho=1).check("user", image)
