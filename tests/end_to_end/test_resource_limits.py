"""Default settings bound the memory and CPU time of each request."""

import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.image_files import build_blank_webp, repeat_last_scan
from tests.support.images import encode_image, load_pixels
from tests.support.processes import wait_until

MIB = 1 << 20
PNG_BODY = encode_image(load_pixels())
INFER_PATH = "/v2/models/default/infer"


def get_processes(service):
    server = psutil.Process(service.process.pid)
    return [server, *server.children()]


def read_peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.fixture
def measure_rss_growth(service, key):
    """Return a function that measures the peak RSS growth of the server and its decoders."""
    assert service.classify(key, PNG_BODY).is_success
    for process in get_processes(service):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets VmHWM.
    initial_peak_bytes = sum(map(read_peak_bytes, get_processes(service)))
    return lambda: sum(map(read_peak_bytes, get_processes(service))) - initial_peak_bytes


@pytest.mark.parametrize(("size_error", "expected_status"), [(0, 200), (1, 400)])
def test_decompressed_bodies_count_against_the_memory_budget(
    service, key, measure_rss_growth, size_error, expected_status
):
    tensor = {"name": "image", "datatype": "UINT8", "shape": [1, 224, 224, 3]}
    tensor["parameters"] = {"binary_data_size": load_pixels().nbytes + size_error}
    head = json.dumps({"inputs": [tensor]}).encode() + b" " * (98 * MIB)
    body = gzip.compress(head + load_pixels().tobytes(), 1)
    headers = {"Content-Encoding": "gzip", "Inference-Header-Content-Length": str(len(head))}
    with ThreadPoolExecutor(12) as pool:
        responses = pool.map(
            lambda _: service.classify(key, body, INFER_PATH, headers=headers), range(12)
        )
        assert {response.status_code for response in responses} == {expected_status}
    assert measure_rss_growth() < 300 * MIB
    assert service.read_metric("probewall_buffered_bytes") == 0


def test_small_file_with_oversized_dimensions_is_rejected(service, key, measure_rss_growth):
    response = service.classify(key, build_blank_webp(10_950))
    assert (response.status_code, response.json()["code"]) == (413, "image_too_complex")
    assert measure_rss_growth() < 100 * MIB


def test_queued_images_of_a_disconnected_client_are_not_decoded(service, key):
    account, slow_key = service.create_account()
    url = httpx.URL(service.url)
    body = repeat_last_scan((4000, 4000), 20)
    head = f"POST /v1/classify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {slow_key}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    request_count = min(100, 20 + 4 * psutil.cpu_count())
    with ExitStack() as connections:
        for _ in range(request_count):
            connection = connections.enter_context(socket.create_connection((url.host, url.port)))
            connection.sendall(request)
        wait_until(lambda: service.read_metric("probewall_pending_requests") > request_count // 2)
        assert service.classify(key, PNG_BODY).is_success
    wait_until(lambda: service.read_metric("probewall_pending_requests") == 0, 60)
    account_log_lines = [line for line in service.log.read_text().splitlines() if account in line]
    assert sum('"disconnected"' in line for line in account_log_lines) > request_count // 4


@pytest.mark.parametrize(
    ("path", "content_type", "body"),
    [
        (
            "/v1/classify",
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n\r\n' * 5000 + b"--b--\r\n",
        ),
        (
            INFER_PATH,
            "application/json",
            b'{"inputs":[{"name":"image","datatype":"FP32","shape":[%s1]}]}' % (b"999," * 10**7),
        ),
    ],
    ids=["form-fields", "shape"],
)
def test_body_with_too_many_elements_is_rejected(
    service, key, measure_rss_growth, path, content_type, body
):
    response = service.classify(key, body, path, headers={"Content-Type": content_type})
    assert re.search("limit of 1000 fields|`shape` is longer", response.json()["error"])
    assert measure_rss_growth() < 150 * MIB
