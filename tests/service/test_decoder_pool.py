from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
from PIL import Image

from service.admission.capacity_pool import CapacityPool
from service.admission.decoder_pool import DecoderPool
from service.errors import ApiError
from service.images.files import FORMATS, decode_file
from service.inference.models.loading import load_preprocessing
from service.settings import MIB, Settings
from tests.support.image_files import build_blank_webp, repeat_last_scan
from tests.support.images import encode_image, load_photo
from tests.support.processes import wait_until

PREPROCESSING = load_preprocessing("resnet50.a1_in1k")
SMALL_FILE = encode_image(load_photo())


@contextmanager
def open_decoder(budget_mb=1024, **settings):
    memory_pool = CapacityPool(budget_mb * MIB)
    with closing(DecoderPool(PREPROCESSING, Settings(**settings))) as pool:

        def decode(data):
            with memory_pool.lease("account") as lease:
                return pool.decode(data, lease)

        yield decode
    assert memory_pool.used == 0


def test_subprocess_and_in_process_decoding_match_for_every_format():
    with open_decoder() as decode:
        for image_format in FORMATS:
            data = encode_image(
                load_photo().resize((1200, 900)),
                image_format,
                speed=10,
                enc_params={"preset": "ultrafast"},
            )
            np.testing.assert_array_equal(decode(data), decode_file(data, PREPROCESSING, 1e9))


def test_file_over_the_cpu_limit_is_rejected_and_the_next_file_is_decoded():
    with open_decoder(max_decode_seconds=0.2) as decode:
        with pytest.raises(ApiError, match=r"limit of 0\.2 seconds") as exc_info:
            decode(repeat_last_scan((7000, 7000), 85))
        assert (exc_info.value.status, exc_info.value.code) == (413, "image_too_complex")
        assert decode(SMALL_FILE).shape == (224, 224, 3)


@pytest.mark.parametrize(
    "data",
    [
        build_blank_webp(4000),
        encode_image(Image.new("RGB", (5000, 5000)), compress_level=1),
        repeat_last_scan((5000, 5000), 0),
    ],
    ids=["webp", "png", "progressive-jpeg"],
)
def test_file_is_decoded_only_within_the_memory_budget(data):
    with open_decoder(budget_mb=64) as decode, pytest.raises(ApiError, match="limit of 51 MB"):
        decode(data)
    with open_decoder(budget_mb=400) as decode, ThreadPoolExecutor(3) as executor:
        assert [image.shape for image in executor.map(decode, [data] * 3)] == [(224, 224, 3)] * 3


def test_killed_decoder_process_is_replaced():
    existing_children = set(psutil.Process().children())
    with open_decoder() as decode:
        expected = decode(SMALL_FILE)
        [child] = set(psutil.Process().children()) - existing_children
        child.kill()
        wait_until(lambda: child.status() == psutil.STATUS_ZOMBIE)
        np.testing.assert_array_equal(decode(SMALL_FILE), expected)
