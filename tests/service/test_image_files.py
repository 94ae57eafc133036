import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps
from timm.data import create_transform

from service.errors import ApiError
from service.images.files import FORMATS, decode_file
from service.images.preprocessing import Preprocessing
from service.inference.models.loading import load_preprocessing
from tests.support.images import encode_image, load_photo

PREPROCESSING = load_preprocessing("resnet50.a1_in1k")
PHOTO = load_photo().resize((150, 100))
GRAY = PHOTO.convert("L")


def decode_pixels(data, preprocessing=PREPROCESSING):
    return decode_file(data, preprocessing, 120e6).astype(int)


def get_decode_error(data):
    with pytest.raises(ApiError) as exc_info:
        decode_pixels(data)
    return exc_info.value.status, exc_info.value.code


def measure_error(data, expected):
    return np.abs(decode_pixels(data) - decode_pixels(encode_image(expected))).mean()


@given(
    st.tuples(st.integers(20, 700), st.integers(20, 700)),
    st.sampled_from([(224, 224), (299, 299), (192, 256)]),
    st.sampled_from([0.875, 0.95, 1.0]),
    st.sampled_from(["center", "squash"]),
    st.sampled_from(["bicubic", "bilinear"]),
)
def test_resize_and_crop_match_timm(size, input_size, crop_pct, crop_mode, interpolation):
    image = load_photo().resize(size)
    options = {"crop_pct": crop_pct, "crop_mode": crop_mode, "interpolation": interpolation}
    expected = create_transform((3, *input_size), normalize=False, **options)(image)
    actual = decode_pixels(
        encode_image(image), Preprocessing(*input_size, mean=(), std=(), **options)
    )
    np.testing.assert_array_equal(actual, expected.permute(1, 2, 0).numpy())


@pytest.mark.parametrize("size", [(30, 2400), (2400, 30)])
def test_extreme_aspect_ratio_crop_matches_timm(size):
    image = load_photo().resize(size)
    expected = create_transform(224, normalize=False, crop_pct=0.95, interpolation="bicubic")(image)
    assert (
        np.abs(decode_pixels(encode_image(image)) - expected.permute(1, 2, 0).numpy()).mean() < 0.5
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_downscaled_jpeg_decoding_aligns_with_full_decoding(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    # Each side ends one pixel into a block. Stretching to the block gives an error of 1.3.
    data = encode_image(load_photo().resize((3001, 2825)), "JPEG", exif=exif, quality=95)
    full_size = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert (
        0
        < np.abs(decode_pixels(data) - np.asarray(PREPROCESSING.resize_and_crop(full_size))).mean()
        < 0.3
    )


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_decodes_to_the_same_pixels(format):
    is_lossless = format in ("PNG", "BMP", "TIFF")
    options = {} if is_lossless else {"quality": 95}
    assert measure_error(encode_image(PHOTO, format, **options), PHOTO) <= (0 if is_lossless else 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
def test_exif_orientation_is_applied_once(format, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"exif": exif.tobytes()} | ({} if format == "TIFF" else {"quality": 95})
    data = encode_image(PHOTO.transpose(Image.Transpose[stored]), format, **options)
    assert measure_error(data, PHOTO) < 3


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (PHOTO.convert("CMYK"), "TIFF", PHOTO),
        (GRAY, "PNG", GRAY.convert("RGB")),
        (Image.fromarray(np.asarray(GRAY).astype(np.uint16) * 257), "PNG", GRAY),
        (Image.fromarray((np.asarray(GRAY).astype(np.uint16) * 257).astype(">u2")), "TIFF", GRAY),
        (Image.fromarray(np.asarray(GRAY).astype(np.float32) / 255), "TIFF", GRAY),
        (PHOTO.quantize(), "PNG", PHOTO.quantize().convert("RGB")),
        (PHOTO.convert("1"), "TIFF", PHOTO.convert("1").convert("RGB")),
        (PHOTO.convert("RGBA"), "PNG", PHOTO),
    ],
)
def test_other_pixel_modes_match_the_reference_image(image, format, expected):
    assert measure_error(encode_image(image, format), expected) == 0


def test_cmyk_jpeg_is_converted_to_rgb():
    assert measure_error(encode_image(PHOTO.convert("CMYK"), "JPEG", quality=95), PHOTO) < 3


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (Image.new("RGBA", (40, 40), (200, 0, 0, 0)), {}),
        (Image.new("LA", (40, 40), (9, 0)), {}),
        (Image.new("P", (40, 40), 0), {"transparency": 0}),
        (Image.new("L", (40, 40), 7), {"transparency": 7}),
        (Image.new("I;16", (40, 40), 700), {"transparency": 700}),
        (Image.new("RGB", (40, 40), (1, 2, 3)), {"transparency": (1, 2, 3)}),
    ],
)
def test_transparency_is_composited_on_white(image, options):
    assert (decode_pixels(encode_image(image, **options)) == 255).all()


def test_icc_profile_is_applied_unless_it_is_invalid():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    stored = Image.merge("RGB", PHOTO.split()[::-1])
    assert measure_error(encode_image(stored, icc_profile=swapped), PHOTO) < 1
    assert measure_error(encode_image(PHOTO, icc_profile=srgb), PHOTO) == 0
    assert measure_error(encode_image(PHOTO, icc_profile=b"not a profile"), PHOTO) == 0


def test_a_damaged_exif_block_is_ignored():
    assert measure_error(encode_image(PHOTO, exif=b"Exif\0\0garbage!!"), PHOTO) == 0


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept_fraction", [0.05, 0.5])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_file_raises_damaged_image(format, kept_fraction):
    data = encode_image(PHOTO, format)
    assert get_decode_error(data[: int(len(data) * kept_fraction)]) == (422, "damaged_image")


def test_invalid_files_have_specific_error_codes():
    assert get_decode_error(b"") == (400, "empty_image")
    assert get_decode_error(b"%PDF-1.7 not an image") == (415, "unsupported_format")
    assert get_decode_error(encode_image(PHOTO, "PPM")) == (415, "unsupported_format")
    assert get_decode_error(encode_image(Image.new("F", (9, 9), np.nan), "TIFF")) == (
        422,
        "not_finite",
    )


def test_decompression_bomb_is_rejected_from_its_header():
    data = bytearray(encode_image(PHOTO))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert get_decode_error(bytes(data)) == (413, "too_many_pixels")


@pytest.mark.parametrize("size", [(8660, 5774), (1, 60_000), (60_000, 1), (1, 1)])
def test_a_50_megapixel_photo_and_extreme_shapes_decode(size):
    assert (decode_pixels(encode_image(Image.new("RGB", size, "white"), "JPEG")) == 255).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(FORMATS), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255))))
def test_corrupt_file_decodes_or_raises_a_4xx_error(format, changes):
    data = bytearray(encode_image(PHOTO, format))
    for offset, value in changes:
        data[offset] = value
    try:
        assert decode_file(bytes(data), PREPROCESSING, 1e6).shape == (224, 224, 3)
    except ApiError as error:
        assert 400 <= error.status < 500
