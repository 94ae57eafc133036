"""probewall as a proxy for KServe, and for mock servers with other encodings or with failures."""

import json
import signal
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx
import numpy as np
import pytest
import timm
import torch

from service.errors import SetupError
from service.inference.classifier import create_classifier
from service.inference.upstream.connection import UpstreamError
from service.schemas.open_inference import JSON_LENGTH
from service.settings import Settings
from tests.support.images import encode_image, load_photo, load_pixels
from tests.support.processes import ServerProgram, find_free_port, run_mock_server
from tests.support.service_client import MODEL, run_service

MANIFEST = """
labels = ["red", "green", "blue"]
size = 32
resize = 32
mean = [0, 0, 0]
std = [1, 1, 1]
activation = "softmax"
"""
INPUT_TENSOR = {"name": "x", "datatype": "FP32", "shape": [-1, 3, 32, 32]}


def test_kserve_scores_match_through_the_proxy_and_failures_have_error_codes(tmp_path):
    port, root = find_free_port(), Path(__file__).parents[2]
    arguments = [sys.executable, "-m", "tests.gateway.kserve_server", str(port)]
    with (
        ServerProgram(
            arguments, port, url := f"http://127.0.0.1:{port}/v2/models/upstream", cwd=root
        ) as upstream,
        run_service(tmp_path, upstream_url=url, upstream_timeout_seconds=3) as service,
    ):
        _, key = service.create_account(max_top_k=1000)
        config = timm.data.resolve_data_config(timm.get_pretrained_cfg(MODEL).to_dict())
        for name in ("chelsea.png", "rocket.jpg", "coffee.png"):
            data = timm.data.create_transform(**config)(load_photo(name)).ravel().tolist()
            tensor = {"name": "pixels", "datatype": "FP32", "shape": [1, 3, 224, 224], "data": data}
            direct_response = httpx.post(
                f"{url}/infer", json={"inputs": [tensor]}, trust_env=False, timeout=60
            )
            expected = torch.tensor(direct_response.json()["outputs"][0]["data"]).softmax(0)
            proxied_response = service.classify(
                key, encode_image(load_photo(name)), params={"top_k": 1000}
            ).json()
            scores = {item["index"]: item["score"] for item in proxied_response["predictions"]}
            np.testing.assert_allclose(
                [scores[index] for index in range(1000)], expected, atol=1e-6
            )
        assert service.send_probes(service.create_account()[1], 8)[-1]["code"] == "account_banned"

        upstream.process.send_signal(signal.SIGSTOP)
        timeout_response = service.classify(key, encode_image(load_photo()))
        upstream.kill()
        unavailable_response = service.classify(key, encode_image(load_photo()))
        assert [
            response.json()["code"] for response in (timeout_response, unavailable_response)
        ] == [
            "upstream_timeout",
            "upstream_unavailable",
        ]
        assert (unavailable_response.status_code, unavailable_response.headers["Retry-After"]) == (
            503,
            "1",
        )
        assert service.http.get("/readyz").status_code == 503


class JsonOnlyHandler(BaseHTTPRequestHandler):
    """Rejects binary tensors, as MLServer does. Returns the channel means as scores."""

    def do_GET(self):
        self.send_json(200, self.server.metadata)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.error_response or JSON_LENGTH in self.headers:
            return self.send_json(*self.server.error_response or (400, {"error": "not JSON"}))
        [tensor] = json.loads(body)["inputs"]
        self.server.last_tensor = tensor
        self.server.last_authorization = self.headers["Authorization"]
        values = np.reshape(tensor["data"], tensor["shape"]).squeeze()
        means = values.mean((1, 2) if len(values) == 3 else (0, 1))
        return self.send_json(200, {"outputs": [{"name": "y", "data": [means.tolist()]}]})

    def send_json(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream(tmp_path):
    with run_mock_server(JsonOnlyHandler) as server:

        def connect_classifier(metadata, extra_manifest=""):
            server.metadata, server.error_response = metadata, None
            (manifest := tmp_path / "colors.toml").write_text(MANIFEST + extra_manifest)
            url = f"http://127.0.0.1:{server.server_port}/v2/models/m/versions/2/"
            settings = Settings(
                model=str(manifest), upstream_url=url, upstream_token="upstream-token"
            )
            return create_classifier(settings, torch.device("cpu"))

        server.connect_classifier = connect_classifier
        yield server


@pytest.mark.parametrize(
    ("inputs", "extra_manifest", "shape", "scale"),
    [
        ([INPUT_TENSOR], "", [1, 3, 32, 32], 255),
        ([], 'input = "x"', [1, 3, 32, 32], 255),
        (
            [{"name": "x", "datatype": "UINT8", "shape": [32, 32, 3]}],
            'layout = "NHWC"',
            [32, 32, 3],
            1,
        ),
    ],
)
def test_input_tensor_follows_the_model_metadata(upstream, inputs, extra_manifest, shape, scale):
    engine, image = (
        upstream.connect_classifier({"inputs": inputs}, extra_manifest).engine,
        load_pixels(side=32),
    )
    np.testing.assert_allclose(engine.compute_outputs(image), image.mean((0, 1)) / scale, 1e-5)
    assert (upstream.last_tensor["name"], upstream.last_tensor["shape"]) == ("x", shape)
    assert upstream.last_authorization == "Bearer upstream-token"


@pytest.mark.parametrize(
    ("metadata", "extra_manifest", "message"),
    [
        ({}, "", "must set `input`"),
        ("a page", "", "not valid model metadata"),
        ({"inputs": [INPUT_TENSOR]}, 'layout = "NHWC"', "`size` and `layout`"),
        ({"inputs": [INPUT_TENSOR | {"datatype": "BYTES"}]}, "", "input datatype is BYTES"),
        (
            {"inputs": [INPUT_TENSOR], "outputs": [{"name": "y"}, {"name": "z"}]},
            "",
            "`output` must be",
        ),
        ({"inputs": [INPUT_TENSOR]}, 'output = "z"', r"one of \['y'\]"),
    ],
)
def test_metadata_that_conflicts_with_the_manifest_fails_startup(
    upstream, metadata, extra_manifest, message
):
    with pytest.raises(SetupError, match=message):
        upstream.connect_classifier(metadata, extra_manifest)


@pytest.mark.parametrize(
    ("error_response", "code"),
    [
        ((500, {"error": "a secret path"}), "upstream_failed"),
        ((503, {}), "upstream_unavailable"),
        ((200, "a page"), "upstream_failed"),
        ((200, {"outputs": [{"name": "y", "data": [1, 2]}]}), "upstream_failed"),
        ((200, {"outputs": [{"name": "y", "data": [1, None, 2]}]}), "upstream_failed"),
    ],
)
def test_invalid_response_raises_upstream_error(upstream, error_response, code):
    classifier = upstream.connect_classifier({"inputs": [INPUT_TENSOR]})
    upstream.error_response = error_response
    with pytest.raises(UpstreamError) as exc_info:
        classifier.compute_scores(load_pixels(side=32))
    assert exc_info.value.code == code
    assert "secret" not in str(exc_info.value.to_json())


class BinaryFloat16Handler(JsonOnlyHandler):
    """Sends FP16 only as binary, as Triton does. Initially returns `server.startup_statuses`."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.startup_statuses:
            return self.send_json(self.server.startup_statuses.pop(), {})
        length = int(self.headers.get(JSON_LENGTH, len(body)))
        if not json.loads(body[:length]).get("parameters", {}).get("binary_data_output"):
            return self.send_json(400, {"error": "sending FP16 data via JSON is not supported"})
        means = np.frombuffer(body[length:], "<f4").reshape(3, -1).mean(1).astype("<f2")
        outputs = [
            {"name": name, "datatype": "FP16", "parameters": {"binary_data_size": size}}
            for name, size in (("features", 10), ("y", 6))
        ]
        json_body = json.dumps({"outputs": outputs}).encode()
        self.send_response(200)
        self.send_header(JSON_LENGTH, len(json_body))
        self.end_headers()
        return self.wfile.write(json_body + bytes(10) + means.tobytes())


@pytest.mark.parametrize("startup_statuses", [[], [503], [500], [500, 500]])
def test_binary_encoding_is_selected_despite_transient_startup_errors(upstream, startup_statuses):
    upstream.RequestHandlerClass, upstream.startup_statuses = (
        BinaryFloat16Handler,
        list(startup_statuses),
    )
    engine, image = (
        upstream.connect_classifier({"inputs": [INPUT_TENSOR]}, 'output = "y"').engine,
        load_pixels(side=32),
    )
    assert engine.name == "upstream, in binary"
    np.testing.assert_allclose(engine.compute_outputs(image), image.mean((0, 1)) / 255, 1e-3)


class CloseAfterErrorHandler(JsonOnlyHandler):
    """Closes a keep-alive connection after an error response, as MLServer does."""

    protocol_version = "HTTP/1.1"
    has_failed = False

    def do_POST(self):
        if self.has_failed:
            self.close_connection = True
            return None
        return super().do_POST()

    def send_json(self, status, content):
        self.has_failed, body = status != 200, json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def test_connection_closed_after_the_binary_request_is_reopened(upstream):
    upstream.RequestHandlerClass = CloseAfterErrorHandler
    engine = upstream.connect_classifier({"inputs": [INPUT_TENSOR]}).engine
    with closing(engine._connection._client):
        assert engine.name == "upstream, in JSON"
