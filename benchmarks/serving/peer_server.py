"""Runs LitServe or mosec, undefended: python -m benchmarks.serving.peer_server PORT CONFIG_JSON"""

import io
import json
import sys
from collections.abc import Callable, Sequence

import litserve
import mosec
import torch
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform

from benchmarks.serving.peer_config import PeerConfig
from service.inference.classifier import Classifier
from service.inference.engines.factory import create_engine
from service.inference.models.loading import load_model
from service.schemas.predictions import ClassificationResult, build_result
from service.settings import Settings

_BATCH_TIMEOUT_MS = 5


def create_predictor(config: PeerConfig) -> Callable[[Sequence[bytes]], list[ClassificationResult]]:
    """Return a function that classifies a batch of image files.

    It decodes with Pillow and timm's transform. Inference uses torch in channels-last layout,
    its fastest in eager mode, or probewall's engine.
    """
    torch.set_num_threads(config.thread_count)
    settings = Settings(threads=config.thread_count)
    source = load_model(settings.model)
    uses_torch = config.engine == "torch"
    transform = create_transform(**resolve_model_data_config(source.network), normalize=uses_torch)
    if uses_torch:
        assert isinstance(source.network, torch.nn.Module)
        network = source.network.to(memory_format=torch.channels_last)
    else:
        classifier = Classifier(
            source.metadata, create_engine(source, settings, torch.device("cpu"))
        )

    @torch.inference_mode()
    def predict_batch(files: Sequence[bytes]) -> list[ClassificationResult]:
        images = [transform(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
        if uses_torch:
            batch = torch.stack(images).contiguous(memory_format=torch.channels_last)
            scores = network(batch).softmax(1).numpy()
        else:
            scores = [classifier.compute_scores(image.permute(1, 2, 0).numpy()) for image in images]
        return [build_result(row, source.metadata.labels, 5, False) for row in scores]

    return predict_batch


class LitServeApi(litserve.LitAPI):
    def __init__(self, config: PeerConfig) -> None:
        batch_timeout = _BATCH_TIMEOUT_MS / 1000 if config.batch_size > 1 else 0
        super().__init__(max_batch_size=config.batch_size, batch_timeout=batch_timeout)
        self._peer_config = config

    def setup(self, device: str) -> None:
        self._predict_batch = create_predictor(self._peer_config)

    # `request` has no annotation, because LitServe would parse the body as that type.
    def decode_request(self, request):
        return request["file"].file.read()

    def predict(
        self, files: bytes | list[bytes]
    ) -> ClassificationResult | list[ClassificationResult]:
        if isinstance(files, list):
            return self._predict_batch(files)
        return self._predict_batch([files])[0]


class MosecWorker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        # mosec constructs workers without arguments, in child processes.
        self._predict_batch = create_predictor(PeerConfig(**json.loads(sys.argv[2])))

    def deserialize(self, data: bytes) -> bytes:
        return bytes(data)

    def forward(
        self, files: bytes | list[bytes]
    ) -> ClassificationResult | list[ClassificationResult]:
        if isinstance(files, list):
            return self._predict_batch(files)
        return self._predict_batch([files])[0]


def main(port: str, config: PeerConfig) -> None:
    """Serve on `port` of loopback until terminated."""
    if config.framework == "LitServe":
        api = LitServeApi(config)
        litserve_server = litserve.LitServer(api, "cpu", 1, config.worker_count, timeout=False)
        litserve_server.run("127.0.0.1", port, 1, "warning", generate_client_file=False)
        return
    sys.argv += ["--address", "127.0.0.1", "--port", port, "--timeout", "120000"]
    sys.argv += ["--log-level", "error"]
    mosec_server = mosec.Server()
    mosec_server.append_worker(
        MosecWorker, config.worker_count, config.batch_size, _BATCH_TIMEOUT_MS
    )
    mosec_server.run()


if __name__ == "__main__":
    main(sys.argv[1], PeerConfig(**json.loads(sys.argv[2])))
