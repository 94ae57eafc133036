import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from service.settings import Settings
from tests.support.images import load_pixels

MANIFEST = """
labels = ["ant", "bee", "Käfer"]
size = 64
resize = 73
mean = [0.4, 0.5, 0.6]
std = [0.2, 0.3, 0.4]
activation = "softmax"
architecture = "test_resnet"
version = 7
"""


@pytest.fixture(scope="session")
def network():
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3, zero_init_last=False)
    network(torch.randn(8, 3, 64, 64))  # Gives batch normalization non-default running statistics.
    return network.eval()


@pytest.fixture
def image():
    return load_pixels(side=64)


@pytest.fixture
def expected_logits(network, image):
    normalized = ((image / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).astype(np.float32)
    with torch.inference_mode():
        return network(torch.from_numpy(normalized).permute(2, 0, 1)[None])[0]


@pytest.fixture
def write_model(tmp_path, network):
    """Return a function that writes a model and its manifest, and returns settings to serve it."""

    def write_files(
        suffix="safetensors", replacement=("", ""), model=network, shape=(1, 3, 64, 64), **settings
    ):
        path, example = tmp_path / f"my insects.{suffix}", (torch.zeros(shape),)
        manifest = MANIFEST.replace(*replacement)
        path.with_suffix(".toml").write_text(manifest, "utf-8-sig", newline="\r\n")
        if suffix == "safetensors":
            save_file(model.state_dict(), path)
        elif suffix == "pt2":
            shapes = ({0: torch.export.Dim.DYNAMIC},) if shape[0] > 1 else None
            torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), path)
        else:
            torch.onnx.export(model, example, path, verbose=False)
        return Settings(model=str(path), data_dir=tmp_path / "data", **settings)

    return write_files
