"""Key files, task datasets and HTTP retries."""

import httpx
import numpy as np
import pytest

from attack_client.api import ApiClient
from attack_client.errors import AttackAbortedError, AttackError
from attack_client.keys import read_key_file
from attack_client.tasks import load_task
from tests.support.images import encode_image, generate_distinct_images


def test_key_file_ignores_bom_blank_lines_comments_and_duplicates(tmp_path):
    (tmp_path / "keys").write_bytes("pw_a \r\n\r\n# spare\r\npw_b # 2\r\npw_a".encode("utf-8-sig"))
    assert list(read_key_file(tmp_path / "keys")) == ["pw_a", "pw_b"]


@pytest.mark.parametrize(
    ("text", "expected_message"), [("", "no keys"), ("pw_a\nid,key", "Line 2")]
)
def test_invalid_key_file_error_states_the_cause(tmp_path, text, expected_message):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(AttackError, match=expected_message):
        read_key_file(tmp_path / "keys")


def test_task_directory_splits_are_disjoint_and_skip_invalid_files(tmp_path):
    for index, image in enumerate(generate_distinct_images(20, side=32)):
        class_directory = tmp_path / "ab"[index % 2]
        class_directory.mkdir(exist_ok=True)
        (class_directory / f"{index}.PNG").write_bytes(encode_image(image))
    for invalid_file in ("a/._0.png", "a/notes.txt", "b/z.png"):
        (tmp_path / invalid_file).write_bytes(encode_image(image)[:200])
    task = load_task(str(tmp_path), 16, 100, 100, np.random.default_rng(0))
    assert task.classes == ["a", "b"]
    assert (len(task.train.labels), len(task.test.labels)) == (16, 4)
    assert len({image.tobytes() for image in [*task.train.images, *task.test.images]}) == 20


def test_builtin_digits_task_is_class_balanced():
    task = load_task("digits", 40, 50, 30, np.random.default_rng(0))
    assert task.train.images.shape == (50, 40, 40, 3)
    assert np.bincount(task.test.labels).tolist() == [3] * 10


def test_client_follows_retry_after_up_to_max_wait():
    def create_api_client(max_wait_seconds):
        responses = iter(
            [
                httpx.Response(429, headers={"Retry-After": "7"}),
                httpx.Response(503, headers={"Retry-After": "2"}),
                httpx.Response(201, json={"api_key": "pw_a"}),
            ]
        )
        transport = httpx.MockTransport(lambda _: next(responses))
        return ApiClient(
            httpx.Client(base_url="http://127.0.0.1", transport=transport),
            max_wait_seconds,
            delays.append,
        )

    delays = []
    assert create_api_client(9).create_account("name") == "pw_a"
    assert delays == [7, 2]
    with pytest.raises(AttackAbortedError, match="max-wait"):
        create_api_client(8).create_account("name")
