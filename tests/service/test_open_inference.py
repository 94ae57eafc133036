"""The Open Inference Protocol, tested with the tritonclient and KServe clients."""

import asyncio
import base64
import gzip
import json
from contextlib import closing

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput
from tritonclient.utils import InferenceServerException

from service.api.open_inference.request import ResponseOptions
from service.api.open_inference.response import build_response
from service.inference.models.metadata import ModelMetadata
from service.schemas.predictions import build_result
from tests.support.images import (
    PHOTOS,
    encode_image,
    encode_npy,
    generate_probes,
    load_photo,
    load_pixels,
)
from tests.support.service_client import MODEL

INFER_PATH = "/v2/models/default/infer"
FILES = [encode_image(load_photo(name), "JPEG") for name in PHOTOS[:2]]
ARRAYS = np.stack([load_pixels(name) for name in PHOTOS[:2]])
INPUTS = {
    "BYTES": np.array(FILES, object),
    "UINT8": ARRAYS,
    "FP32": ARRAYS.astype(np.float32) / 255,
}


@pytest.fixture
def auth_headers(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def client(service):
    with closing(triton.InferenceServerClient(service.url.removeprefix("http://"))) as client:
        yield client


def build_input(datatype, values=None, binary=True):
    values = INPUTS[datatype] if values is None else values
    return triton.InferInput("image", values.shape, datatype).set_data_from_numpy(values, binary)


def get_v1_scores(service, datatype):
    _, key = service.create_account()
    scores = np.zeros((2, 1000), np.float32)
    for row, image in zip(scores, INPUTS[datatype], strict=True):
        content = image if datatype == "BYTES" else encode_npy(image)
        for prediction in service.classify(key, content).json()["predictions"]:
            row[prediction["index"]] = prediction["score"]
    assert np.count_nonzero(scores) == 10
    return scores


def test_tritonclient_reads_health_and_metadata(client, auth_headers):
    assert client.is_server_live() and client.is_server_ready()
    assert "classification" in client.get_server_metadata()["extensions"]
    assert client.is_model_ready("default") and client.is_model_ready(MODEL, "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("default", "2")
    assert client.get_model_metadata(MODEL, headers=auth_headers)["outputs"][0]["shape"] == [
        -1,
        1000,
    ]


@pytest.mark.parametrize(
    ("datatype", "binary", "compression"),
    [
        ("BYTES", True, None),
        ("UINT8", True, "gzip"),
        ("FP32", True, "deflate"),
        ("UINT8", False, None),
        ("FP32", False, "gzip"),
    ],
)
def test_tritonclient_scores_match_v1(service, client, auth_headers, datatype, binary, compression):
    result = client.infer(
        "default",
        [build_input(datatype, binary=binary)],
        request_id="request-1",
        headers=auth_headers,
        request_compression_algorithm=compression,
    )
    np.testing.assert_allclose(
        result.as_numpy("scores"), get_v1_scores(service, datatype), atol=1e-5
    )
    assert result.get_response()["id"] == "request-1"


@pytest.mark.parametrize("binary", [True, False])
def test_class_count_is_limited_by_the_accounts_max_top_k(client, auth_headers, binary):
    def infer_classes(class_count):
        output = triton.InferRequestedOutput("scores", binary, class_count=class_count)
        return client.infer(MODEL, [build_input("BYTES")], "1", [output], headers=auth_headers)

    classifications = infer_classes(3).as_numpy("scores")
    score, index, label = (
        classifications[0, 0].decode() if binary else classifications[0, 0]
    ).split(":")
    assert classifications.shape == (2, 3)
    assert 0 < float(score) < 1 and 280 < int(index) < 286 and "cat" in label
    with pytest.raises(InferenceServerException, match="at most 5 scores"):
        infer_classes(6)


def test_probing_account_is_banned_on_the_infer_route(client, auth_headers):
    for values in (np.stack(generate_probes(12, seed=31)), ARRAYS):
        with pytest.raises(InferenceServerException, match=r"banned|refused"):
            client.infer("default", [build_input("UINT8", values)], headers=auth_headers)
    with pytest.raises(InferenceServerException, match="Bearer"):
        client.infer("default", [build_input("UINT8")])


@pytest.mark.parametrize("datatype", INPUTS)
@pytest.mark.parametrize("binary", [True, False])
def test_kserve_client_scores_match_v1(service, auth_headers, datatype, binary):
    values = INPUTS[datatype]
    if datatype == "BYTES" and not binary:
        values = np.array([base64.b64encode(file) for file in FILES], object)
    image = InferInput("image", list(values.shape), datatype)
    image.set_data_from_numpy(values, binary)
    outputs = [RequestedOutput("scores", {"binary_data": binary})]
    request = InferRequest("default", [image], request_outputs=outputs)

    async def run_inference():
        async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
            assert await client.is_server_live(service.url)
            assert await client.is_server_ready(service.url)
            assert await client.is_model_ready(service.url, "default")
            with pytest.raises(httpx.HTTPStatusError, match="Use `default`"):
                await client.infer(service.url, request, "other", dict(auth_headers))
            return await client.infer(service.url, request, "default", dict(auth_headers))

    scores = asyncio.run(run_inference()).outputs[0].as_numpy()
    np.testing.assert_allclose(scores, get_v1_scores(service, datatype), atol=1e-5)


def build_request(datatype="UINT8", shape=(1, 224, 224, 3), binary=None, **fields):
    image = {"name": "image", "datatype": datatype, "shape": shape, **fields}
    if binary is None:
        return {"content": json.dumps({"inputs": [image]})}
    image.setdefault("parameters", {"binary_data_size": len(binary)})
    json_header = json.dumps({"inputs": [image]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(json_header))}
    return {"content": json_header + binary, "headers": headers}


def test_nested_and_binary_data_give_the_same_outputs(service, key):
    nested = service.classify(
        key, path=INFER_PATH, **build_request(data=ARRAYS[:1].tolist())
    ).json()
    flat = service.classify(
        key, path=INFER_PATH, **build_request(binary=ARRAYS[0].tobytes())
    ).json()
    assert nested["outputs"] == flat["outputs"]


GZIP_HEADERS = {"Content-Encoding": "gzip"}
INVALID_REQUESTS = {
    "name": (build_request(name="input", data=[]), "invalid_json"),
    "datatype": (build_request("INT64", data=[]), "invalid_json"),
    "deep nesting": ({"content": '{"a":' + "[" * 10**6}, "invalid_json"),
    "header length": (
        {"content": "{}", "headers": {"Inference-Header-Content-Length": "9"}},
        "invalid_json",
    ),
    "no data": (build_request(), "invalid_tensor"),
    "too few values": (build_request(data=[1, 2]), "invalid_tensor"),
    "uint8 overflow": (build_request(data=[256] * 150528), "invalid_tensor"),
    "truncated binary": (build_request(binary=b"abc"), "invalid_tensor"),
    "size mismatch": (
        build_request(binary=b"abc", parameters={"binary_data_size": 2}),
        "invalid_tensor",
    ),
    "length prefix": (build_request("BYTES", [1], b"\xff\xff\xff\xffabc"), "invalid_tensor"),
    "channels first": (build_request(shape=(1, 3, 224, 224), binary=b""), "wrong_shape"),
    "empty batch": (build_request("BYTES", [0], b""), "wrong_shape"),
    "oversized batch": (build_request("BYTES", [10**9], b""), "too_many_images"),
    "normalized": (build_request("FP32", binary=(INPUTS["FP32"][0] - 1).tobytes()), "out_of_range"),
    "not an image": (build_request("BYTES", [1], data=["aGVsbG8="]), "unsupported_format"),
    "gzip bomb": (
        {"content": gzip.compress(bytes(101 << 20), 1), "headers": GZIP_HEADERS},
        "body_too_large",
    ),
    "not gzip": ({"content": b"{}", "headers": GZIP_HEADERS}, "invalid_encoding"),
    "truncated gzip": (
        {"content": gzip.compress(b"{}")[:-4], "headers": GZIP_HEADERS},
        "invalid_encoding",
    ),
    "brotli": ({"content": b"{}", "headers": {"Content-Encoding": "br"}}, "unsupported_encoding"),
}


@pytest.mark.parametrize("case", INVALID_REQUESTS)
def test_invalid_request_returns_its_error_code(service, key, case):
    options, code = INVALID_REQUESTS[case]
    assert service.classify(key, path=INFER_PATH, **options).json()["code"] == code


def test_argmax_of_rounded_scores_is_the_top_label():
    metadata = ModelMetadata("m", ["a", "b", "c"], None)
    result = build_result(np.array([0.495, 0.505, 0], np.float32), metadata.labels, 2, rounded=True)
    content = json.loads(
        build_response([result], ResponseOptions(None, False, 0), "m", metadata).body
    )
    assert content["outputs"][0]["data"] == pytest.approx([0.5, 0.5, 0], abs=1e-5)
    assert np.argmax(content["outputs"][0]["data"]) == 1
    assert content["parameters"] == {"scores_rounded": True}
