from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from service.inference.engines.batching import BatchingEngine
from service.inference.engines.eager import EagerEngine
from service.inference.engines.factory import create_engine
from service.inference.models.loading import load_model
from tests.support.images import generate_distinct_images

IMAGES = [
    image if index % 2 else image.astype(np.float32) / 255
    for index, image in enumerate(generate_distinct_images(80, side=64))
]
MODEL_FORMATS = [("safetensors", 1), ("pt2", 1), ("pt2", 2)]


def infer_concurrently(engine):
    with ThreadPoolExecutor(64) as executor:
        return np.stack(list(executor.map(engine.compute_outputs, IMAGES)))


@pytest.mark.parametrize(("suffix", "batch_size"), MODEL_FORMATS)
def test_batched_outputs_match_unbatched_outputs(write_model, suffix, batch_size):
    engine = EagerEngine(load_model(write_model(suffix, shape=(batch_size, 3, 64, 64)).model))
    expected = [engine.compute_outputs(image) for image in IMAGES]
    batch_sizes, run_batch = [], engine.compute_batch_outputs
    engine.compute_batch_outputs = lambda batch: batch_sizes.append(len(batch)) or run_batch(batch)
    np.testing.assert_allclose(infer_concurrently(BatchingEngine(engine)), expected, atol=1e-5)
    assert (max(batch_sizes) > 1) == ((suffix, batch_size) != ("pt2", 1))


def test_data_dependent_scalar_is_not_a_dynamic_batch_axis(write_model):
    class DataDependentModel(torch.nn.Module):
        def forward(self, images):
            return images.mean((2, 3)) * images.max().item()

    assert not load_model(write_model("pt2", model=DataDependentModel()).model).supports_batching


def test_engine_recovers_after_a_failed_batch(write_model):
    engine = BatchingEngine(EagerEngine(load_model(write_model().model)))
    with pytest.raises(ValueError, match=r"0\.\.1"):
        engine.compute_outputs(IMAGES[0] + 1)
    assert engine.compute_outputs(IMAGES[0]).shape == (3,)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(("suffix", "batch_size"), MODEL_FORMATS)
@pytest.mark.parametrize(("precision", "tolerance"), [("exact", 1e-4), ("fast", 0.05)])
def test_gpu_outputs_match_cpu_outputs(write_model, suffix, batch_size, precision, tolerance):
    settings = write_model(suffix, shape=(batch_size, 3, 64, 64), precision=precision)
    expected = infer_concurrently(EagerEngine(load_model(settings.model)))
    engine = create_engine(load_model(settings.model), settings, torch.device("cuda"))
    assert engine.name == "torch on cuda"
    np.testing.assert_allclose(infer_concurrently(engine), expected, atol=tolerance)
