"""Decoding applies the sample range and color space that a file declares, as viewers do."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from service.errors import ApiError
from service.images.files import decode_file
from service.inference.models.loading import load_preprocessing
from tests.support.image_files import (
    add_png_chunk,
    build_gray_profile,
    build_gray_tiff,
    repeat_last_scan,
)
from tests.support.images import encode_image, load_photo

PREPROCESSING = load_preprocessing("resnet50.a1_in1k")
PHOTO = load_photo().resize((300, 200))
GRAY = PHOTO.convert("L")
GRAY_VALUES = np.asarray(GRAY) / 255
SRGB_TO_P3 = np.array([[0.8225, 0.1774, 0], [0.0332, 0.9669, 0], [0.0171, 0.0724, 0.9108]])


def decode_pixels(data):
    return decode_file(data, PREPROCESSING, 120e6).astype(int)


def measure_error(data, expected):
    return np.abs(decode_pixels(data) - decode_pixels(encode_image(expected))).mean()


def get_decode_error(data):
    with pytest.raises(ApiError) as exc_info:
        decode_pixels(data)
    return exc_info.value


def linearize_srgb(image):
    values = np.asarray(image) / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def quantize_values(values, white=255, dtype=np.uint8):
    return np.rint(values * white).astype(dtype)


LINEAR, LINEAR_GRAY = quantize_values(linearize_srgb(PHOTO)), quantize_values(linearize_srgb(GRAY))


@pytest.mark.parametrize(
    "data",
    [
        build_gray_tiff(quantize_values(GRAY_VALUES, 4095, np.uint16), 12),
        build_gray_tiff(quantize_values(1 - GRAY_VALUES, 65535, np.uint16), 16, photometric=0),
        build_gray_tiff((1 - GRAY_VALUES).astype("f"), 32, sample_format=3, photometric=0),
        build_gray_tiff((GRAY_VALUES * 255).astype("f"), 32, sample_format=3),
        build_gray_tiff((GRAY_VALUES * 5000).astype("f"), 32, sample_format=3, max_sample=5000),
        build_gray_tiff(quantize_values(GRAY_VALUES, 1023, np.int32), 32, 2, max_sample=1023),
    ],
    ids=["12-bit", "white-is-zero", "float-white-is-zero", "float-255", "float-max", "int-max"],
)
def test_tiff_samples_are_scaled_by_their_declared_range(data):
    assert measure_error(data, GRAY) == 0


@pytest.mark.parametrize(
    ("samples", "sample_format"),
    [
        (quantize_values(GRAY_VALUES, 255, np.uint16), 1),
        (quantize_values(GRAY_VALUES, 255, np.int32), 2),
        (quantize_values(GRAY_VALUES, 1 << 24, np.uint32), 1),
        (quantize_values(GRAY_VALUES - 0.5, 4000, np.int16), 2),
        (quantize_values(GRAY_VALUES - 0.5, 250, np.int8), 2),
        ((GRAY_VALUES * 6).astype("f"), 3),
        ((GRAY_VALUES * 4095).astype("f"), 3),
        ((GRAY_VALUES / 1000).astype("f"), 3),
        ((GRAY_VALUES * 2 - 1).astype("f"), 3),
    ],
)
def test_an_ambiguous_tiff_range_is_an_error(samples, sample_format):
    error = get_decode_error(build_gray_tiff(samples, 8 * samples.itemsize, sample_format))
    assert (error.status, error.code) == (422, "ambiguous_range")


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_a_gray_profile_is_applied(mode):
    stored = Image.fromarray(LINEAR_GRAY).convert(mode)
    assert measure_error(encode_image(stored, icc_profile=build_gray_profile(1)), GRAY) < 1


def test_a_gray_profile_is_applied_before_16_bits_are_reduced():
    dark = GRAY.point(lambda level: level // 4)
    stored = quantize_values(linearize_srgb(dark), 65535, np.uint16)
    assert measure_error(encode_image(stored, icc_profile=build_gray_profile(1)), dark) < 0.6


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_profile_is_applied_regardless_of_its_description(mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    curve = srgb.index(b"para")
    linear = srgb[:curve] + b"para" + struct.pack(">4xH2xi", 0, 65536) + srgb[curve + 16 :]
    assert (
        measure_error(
            encode_image(Image.fromarray(LINEAR).convert(mode), icc_profile=linear), PHOTO
        )
        < 1
    )


@pytest.mark.parametrize(
    ("stored", "chunk", "expected"),
    [
        (LINEAR, (b"gAMA", (100_000).to_bytes(4)), PHOTO),
        (LINEAR_GRAY, (b"gAMA", (100_000).to_bytes(4)), GRAY),
        (PHOTO, (b"gAMA", (45_455).to_bytes(4)), PHOTO),
        (PHOTO, (b"gAMA", bytes(4)), PHOTO),
        (PHOTO, (b"cHRM", bytes(32)), PHOTO),
        (PHOTO, (b"tEXt", b"gamma\0one"), PHOTO),
        (LINEAR, (b"cICP", bytes([1, 8, 0, 1])), PHOTO),
        (
            quantize_values(linearize_srgb(PHOTO) @ SRGB_TO_P3.T),
            (b"cICP", bytes([12, 8, 0, 1])),
            PHOTO,
        ),
    ],
)
def test_png_color_chunks_are_applied(stored, chunk, expected):
    assert measure_error(add_png_chunk(encode_image(stored), *chunk), expected) < 1


def encode_with_code_points(image, format, primaries, transfer):
    if format == "PNG":
        return add_png_chunk(encode_image(image), b"cICP", bytes([primaries, transfer, 0, 1]))
    data = encode_image(image, format, quality=100, chroma=444, subsampling="4:4:4")
    start = data.index(b"colrnclx") + 8
    return data[:start] + struct.pack(">HH", primaries, transfer) + data[start + 4 :]


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_nclx_color_tags_are_applied(format):
    stored = quantize_values(linearize_srgb(PHOTO) @ SRGB_TO_P3.T)
    assert measure_error(encode_with_code_points(stored, format, 12, 8), PHOTO) < 2


@pytest.mark.parametrize("format", ["AVIF", "HEIF", "PNG"])
@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_rejected_with_the_transfer_function_name(format, transfer, name):
    error = get_decode_error(encode_with_code_points(PHOTO, format, 9, transfer))
    assert (error.status, error.code, name in str(error)) == (415, "unsupported_hdr", True)


def test_large_xmp_metadata_is_accepted():
    xmp = b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b"<rdf:li>id</rdf:li>" * 500_000)
    assert measure_error(add_png_chunk(encode_image(PHOTO), b"iTXt", xmp), PHOTO) == 0


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("restart_rows", [0, 1])
def test_jpeg_requires_all_pixel_data_but_no_end_marker(progressive, restart_rows):
    data = encode_image(PHOTO, "JPEG", progressive=progressive, restart_marker_rows=restart_rows)
    for length in (-1, -2):
        np.testing.assert_array_equal(decode_pixels(data[:length]), decode_pixels(data))
    lengths = [-12, -200, len(data) // 2, data.rindex(b"\xff\xda")]
    lengths += [data.rindex(b"\xff\xd3")] if restart_rows else []
    assert {get_decode_error(data[:length]).code for length in lengths} == {"damaged_image"}


def test_scan_limit_is_enforced_and_ignores_trailing_data():
    error = get_decode_error(repeat_last_scan((64, 64), 200))
    assert (error.status, error.code) == (413, "image_too_complex")
    data = encode_image(PHOTO, "JPEG", progressive=True)
    np.testing.assert_array_equal(
        decode_pixels(data + b"\xff\xda\0\x08123456" * 500), decode_pixels(data)
    )
