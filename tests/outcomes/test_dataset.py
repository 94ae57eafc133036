from dataclasses import replace

import numpy as np
import pytest

from benchmarks.outcomes.dataset import Dataset, Split
from tests.support.dataset_directory import IMAGE_COUNTS, write_dataset_directory


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory = write_dataset_directory(tmp_path_factory.mktemp("data"))
    return Dataset(Split.DEVELOPMENT, directory), Dataset(Split.HELD_OUT, directory)


def test_splits_partition_the_files_whichever_ancestor_is_listed(datasets):
    subdirectories = [*IMAGE_COUNTS, "photos", "tasks", "tasks/ham10000", "honest"]
    development, held_out = (
        {path for subdirectory in subdirectories for path in dataset.list_files(subdirectory)}
        for dataset in datasets
    )
    assert not development & held_out
    assert len(development) == len(held_out) == sum(IMAGE_COUNTS.values()) // 2


def test_a_clip_is_split_into_consecutive_halves(datasets):
    stems = [[path.stem for path in dataset.list_files("honest/film")] for dataset in datasets]
    assert stems == [["0", "1", "2"], ["3", "4", "5"]]


def test_identical_files_are_in_the_same_split(tmp_path):
    (tmp_path / "photos").mkdir()
    for stem, content in {"0": b"a", "1": b"a", "2": b"b", "3": b"c"}.items():
        (tmp_path / "photos" / f"{stem}.jpg").write_bytes(content)
    assert [path.stem for path in Dataset(Split.HELD_OUT, tmp_path).list_files("photos")] == ["3"]


def test_a_missing_subdirectory_is_named_in_the_error(datasets):
    with pytest.raises(FileNotFoundError, match=r"development split in .*photos/missing"):
        datasets[0].list_files("photos/missing")


@pytest.mark.parametrize(("count", "expected_count"), [(2, 2), (100, 4)])
def test_sampled_images_are_distinct(datasets, count, expected_count):
    images = datasets[0].sample_images("photos", count, np.random.default_rng(0))
    assert len(images) == len({image.tobytes() for image in images}) == expected_count


def test_secrets_and_rngs_depend_on_the_split_the_seed_and_the_label(datasets):
    development, held_out = datasets
    reseeded = replace(development, seed=1)
    inputs = [(development, "a"), (development, "b"), (held_out, "a"), (reseeded, "a")] * 2
    assert len({dataset.derive_secret(label) for dataset, label in inputs}) == 4
    assert len({dataset.create_rng(label).random() for dataset, label in inputs}) == 4
