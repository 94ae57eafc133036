import base64
import json
import socket

import httpx
import numpy as np
import pytest
import timm
import torch

from tests.support.images import PHOTOS, encode_image, encode_npy, load_photo, load_pixels
from tests.support.service_client import MODEL

CAT_IMAGE = encode_image(load_photo())
BATCH_PATH = "/v1/classify/batch"


def parse_error(response):
    assert response.headers["content-type"] == "application/json"
    assert response.json().keys() == {"error", "code"}
    return response.status_code, response.json()["code"]


def test_predictions_match_timm(service, key):
    model = timm.create_model(MODEL, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for name in PHOTOS[:5]:
        with torch.inference_mode():
            scores, indexes = model(transform(load_photo(name))[None])[0].softmax(0).topk(5)
        predictions = service.classify(key, encode_image(load_photo(name))).json()["predictions"]
        assert [prediction["index"] for prediction in predictions] == indexes.tolist()
        actual_scores = [prediction["score"] for prediction in predictions]
        assert actual_scores == pytest.approx(scores.tolist(), abs=1e-5)


def test_all_body_encodings_give_the_same_response(service, key):
    expected = service.classify(key, CAT_IMAGE).json()
    assert "cat" in expected["predictions"][0]["label"]
    assert expected["scores_rounded"] is False
    base64_image = base64.b64encode(CAT_IMAGE).decode()
    form_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    for options in [
        {"content": CAT_IMAGE, "headers": form_headers},
        {"files": {"file": ("cat.png", CAT_IMAGE)}},
        {"files": {"file": (None, CAT_IMAGE)}, "data": {"note": "hello"}},
        {"json": {"image": base64_image}},
        {"json": {"image": f"data:image/png;base64,{base64_image}"}},
        {"json": {"image": base64.encodebytes(CAT_IMAGE).decode()}},
        {"json": {"image": base64.urlsafe_b64encode(CAT_IMAGE).decode().rstrip("=")}},
        {
            "content": json.dumps({"image": base64_image}).encode("utf-8-sig"),
            "headers": form_headers,
        },
    ]:
        assert service.classify(key, **options).json() == expected


def test_arrays_are_not_resized_or_cropped(service, key):
    image = load_pixels()
    expected = service.classify(
        key, encode_image(np.pad(image, [(16, 16), (16, 16), (0, 0)]))
    ).json()
    scaled = image.astype(np.float32) / 255
    for array in (image, scaled, np.asfortranarray(image), scaled.astype(">f4"), image[None]):
        response = service.classify(
            key, encode_npy(array), headers={"Content-Type": "application/x-npy"}
        )
        top_prediction = response.json()["predictions"][0]
        assert top_prediction == pytest.approx(expected["predictions"][0], abs=1e-4)


GRAY_ARRAY = np.full((224, 224, 3), 0.5, np.float32)
INVALID_REQUESTS = {
    "empty": ({"content": b""}, 400, "empty_image"),
    "text": ({"content": b"hello"}, 415, "unsupported_format"),
    "truncated": ({"content": CAT_IMAGE[:5000]}, 422, "damaged_image"),
    "nan": ({"content": encode_npy(GRAY_ARRAY * np.nan)}, 422, "not_finite"),
    "range": ({"content": encode_npy(GRAY_ARRAY * 255)}, 422, "out_of_range"),
    "dtype": ({"content": encode_npy(GRAY_ARRAY.astype(float))}, 422, "wrong_dtype"),
    "pickle": ({"content": encode_npy(np.array([{}]))}, 422, "wrong_dtype"),
    "shape": ({"content": encode_npy(GRAY_ARRAY.T)}, 422, "wrong_shape"),
    "truncated array": ({"content": encode_npy(GRAY_ARRAY)[:-9]}, 400, "invalid_array"),
    "two arrays": (
        {"content": encode_npy(np.stack([GRAY_ARRAY, GRAY_ARRAY]))},
        413,
        "too_many_images",
    ),
    "no image": ({"json": {"other": "x"}}, 400, "invalid_json"),
    "deep nesting": ({"content": b'{"a":' + b"[" * 10**6}, 400, "invalid_json"),
    "base64": ({"json": {"image": "https://example.com/cat.png"}}, 400, "invalid_base64"),
    "no file": ({"files": {"other": (None, "x")}}, 400, "missing_file"),
    "multipart": (
        {"content": b"--b\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
        400,
        "invalid_multipart",
    ),
    "top_k": ({"content": CAT_IMAGE, "params": {"top_k": 0}}, 422, "invalid_request"),
    "top_k over the limit": (
        {"content": CAT_IMAGE, "params": {"top_k": 6}},
        403,
        "top_k_not_allowed",
    ),
}


@pytest.mark.parametrize("case", INVALID_REQUESTS)
def test_invalid_input_returns_its_status_and_error_code(service, key, case):
    options, *expected = INVALID_REQUESTS[case]
    assert parse_error(service.classify(key, **options)) == tuple(expected)


def test_invalid_image_does_not_fail_its_batch(service, key):
    coffee_image = encode_image(load_photo("coffee.png"))
    files = [("file", ("name", data)) for data in (CAT_IMAGE, b"junk", coffee_image)]
    first, invalid, last = service.classify(key, path=BATCH_PATH, files=files).json()["results"]
    assert invalid["code"] == "unsupported_format"
    for result, data in ((first, CAT_IMAGE), (last, coffee_image)):
        expected = service.classify(key, data).json()["predictions"][0]
        assert result["predictions"][0] == pytest.approx(expected, abs=1e-4)


def test_oversized_batch_is_rejected(service, key):
    response = service.classify(key, path=BATCH_PATH, files=[("file", ("name", b"x"))] * 65)
    assert parse_error(response) == (413, "too_many_images")


def test_oversized_content_length_is_rejected_before_the_body_is_sent(service, key):
    url = httpx.URL(service.url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(
            f"POST /v1/classify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
            f"Content-Length: {10**9}\r\n\r\n".encode()
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_top_k_is_limited_by_the_accounts_max_top_k(service):
    for max_top_k, default_top_k in ((1, 1), (1000, 5)):
        _, key = service.create_account(max_top_k=max_top_k)
        assert len(service.classify(key, CAT_IMAGE).json()["predictions"]) == default_top_k
        assert service.call("GET", "/v1/model", key).json()["max_top_k"] == max_top_k
    predictions = service.classify(key, CAT_IMAGE, params={"top_k": 1000}).json()["predictions"]
    assert sum(prediction["score"] for prediction in predictions) == pytest.approx(1, abs=1e-4)


def test_model_route_returns_the_metadata(service, key):
    model = service.call("GET", "/v1/model", key).json()
    assert (model["name"], model["input_size"], model["max_top_k"]) == (MODEL, [224, 224], 5)
    assert model["preprocessing"]["resize"] == [256, 256]
    assert model["labels"][207] == "golden retriever"


def test_framework_errors_use_the_api_error_schema(service):
    assert parse_error(service.http.post("/v1/classify", content=CAT_IMAGE)) == (
        401,
        "unauthorized",
    )
    assert parse_error(service.classify("pw_wrong", CAT_IMAGE)) == (401, "unauthorized")
    assert parse_error(service.http.get("/nowhere")) == (404, "not_found")
    assert parse_error(service.http.get("/v1/classify")) == (405, "method_not_allowed")


def test_health_and_docs_routes_need_no_key_and_no_external_host(service):
    for path in ("/healthz", "/readyz", "/docs"):
        assert service.http.get(path).status_code == 200
    assert "://" not in service.http.get("/docs").text
    assert BATCH_PATH in service.http.get("/openapi.json").json()["paths"]
