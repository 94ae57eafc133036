from itertools import islice, permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.outcomes import benign
from benchmarks.outcomes.benign import Category, list_benign_kinds
from benchmarks.outcomes.dataset import Dataset, Split
from service.images.arrays import check_array
from service.images.files import decode_file
from service.images.preprocessing import Preprocessing
from tests.support.dataset_directory import IMAGE_COUNTS, write_dataset_directory

PREPROCESSING = Preprocessing(224, 224, 0.875, "center", "bicubic", (0.5,) * 3, (0.5,) * 3)
KINDS = {kind.name: kind for split in Split for kind in list_benign_kinds(split)}
UPLOAD_COUNT = 2


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Each split in its own directory, where the other split's files cannot be decoded."""
    datasets = {}
    for split, other_split in zip(Split, reversed(Split), strict=True):
        directory = write_dataset_directory(tmp_path_factory.mktemp("data"))
        for subdirectory in IMAGE_COUNTS:
            for path in Dataset(other_split, directory).list_files(subdirectory):
                path.write_text(f"{path} is not an image")
        datasets[split] = Dataset(split, directory)
    return datasets


def generate_uploads(datasets, name, count, seed=0):
    kind = KINDS[name]
    return list(islice(kind.generate(datasets[kind.split], np.random.default_rng(seed)), count))


def decode_upload(upload):
    if isinstance(upload, bytes):
        return decode_file(upload, PREPROCESSING, max_pixels=1e6)
    return check_array(upload)


@pytest.mark.parametrize("name", KINDS)
def test_uploads_are_valid_reproducible_and_from_the_kinds_own_split(datasets, name):
    uploads = generate_uploads(datasets, name, UPLOAD_COUNT)
    repeated_uploads = generate_uploads(datasets, name, UPLOAD_COUNT)
    assert len(uploads) == UPLOAD_COUNT
    for upload, repeated_upload in zip(uploads, repeated_uploads, strict=True):
        assert np.array_equal(upload, repeated_upload)
        assert isinstance(upload, bytes) or upload.dtype in (np.uint8, np.float32)
        pixels = decode_upload(upload)
        assert pixels.shape == (224, 224, 3)
        assert pixels.min() < pixels.max()


def test_names_are_unique_across_splits():
    assert len(KINDS) == sum(len(list_benign_kinds(split)) for split in Split)


def test_splits_share_no_generator_module():
    """Variants of one generator in both splits would leak the held-out kinds."""
    directory = Path(benign.__file__).parent
    for package, other_package in permutations(("development", "held_out")):
        paths = list((directory / package).glob("*.py"))
        assert paths
        assert [path for path in paths if f"benign.{other_package}" in path.read_text()] == []


@pytest.mark.parametrize("split", Split)
def test_each_split_covers_every_category(split):
    assert {kind.category for kind in list_benign_kinds(split)} == set(Category)


def test_torchvision_augmentations_use_only_the_given_rng(datasets):
    initial_state = torch.get_rng_state()
    uploads = generate_uploads(datasets, "torchvision augmentations", 8)
    assert torch.equal(torch.get_rng_state(), initial_state)
    assert len({upload.tobytes() for upload in uploads}) > 1


@pytest.mark.parametrize(("variant", "is_repeated"), [("fixed seed", True), ("fresh seeds", False)])
def test_imagenet_c_repeats_its_noise_only_with_a_fixed_seed(tmp_path, variant, is_repeated):
    (tmp_path / "photos").mkdir()
    for index in range(2):
        Image.new("RGB", (8, 8), "gray").save(tmp_path / "photos" / f"{index}.png")
    datasets = {Split.DEVELOPMENT: Dataset(Split.DEVELOPMENT, tmp_path)}
    uploads = generate_uploads(datasets, f"ImageNet-C noise, {variant}", 40)
    assert len({upload.tobytes() for upload in uploads}) == (20 if is_repeated else 40)
