import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

from defense.hardening.training import (
    TrainingSchedule,
    build_adversarial_objective,
    train_parameters,
)


@pytest.fixture(autouse=True)
def _seed_and_limit_threads():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def digits():
    """Return scikit-learn's digits as Nx3x16x16 uint8 images, and their labels."""
    data = load_digits()
    levels = torch.from_numpy(data.images * (255 / 16)).to(torch.uint8)
    upscaled = levels.repeat_interleave(2, 1).repeat_interleave(2, 2)
    return upscaled[:, None].repeat(1, 3, 1, 1), torch.from_numpy(data.target)


@pytest.fixture(scope="session")
def test_set(digits):
    return digits[0][-100:] / 255, digits[1][-100:]


@pytest.fixture(scope="session")
def dataset_directory(digits, tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    class_names = {0: "zero", 1: 'Eins "1"', 7: "sept, é"}
    for index, (levels, label) in enumerate(zip(*digits, strict=True)):
        if name := class_names.get(int(label)):
            (root / name).mkdir(exist_ok=True)
            Image.fromarray(np.array(levels[0].numpy())).save(root / name / f"{index}.png")
    (root / ".DS_Store").write_bytes(b"\0")
    (root / "notes.txt").write_text("not an image")
    return root


@pytest.fixture(scope="session")
def train_network(digits):
    def train_on_digits(epsilon=0.1, steps=5, clean_weight=1.0):
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Conv2d(3, 8, 4, 2, 1), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(512, 10)
        )
        objective = build_adversarial_objective(network, epsilon, steps, clean_weight)
        levels, labels = (tensor[:-100] for tensor in digits)
        list(
            train_parameters(
                network.parameters(), objective, levels, labels, TrainingSchedule(6, 64, 0.01)
            )
        )
        return network.eval()

    return train_on_digits


@pytest.fixture(scope="session")
def standard_network(train_network):
    return train_network()
