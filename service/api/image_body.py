"""Finds the images in a request body."""

import base64
import codecs
import re
from itertools import count

import msgspec
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from service.admission.capacity_pool import Lease
from service.errors import BadRequestError, TooLargeError
from service.images.arrays import read_arrays
from service.images.preprocessing import Preprocessing
from service.images.uploads import Upload, check_image_count, count_bytes

_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_DATA_URL_PREFIX = re.compile(rb'"(?: |\\[nrt]){0,100}data:[^"]{0,4096},')
_NON_LATIN_ESCAPE = re.compile(rb"\\u(?!00)")
_MAX_FORM_FIELDS = 1000
PARSE_COPIES = 5
"""Parsing JSON or a form holds up to this many buffers of its size, the result included."""


class _JsonBody(msgspec.Struct):
    image: msgspec.Raw


def split_body(
    body: bytes, content_type: str, preprocessing: Preprocessing, max_images: int, memory: Lease
) -> list[Upload]:
    """Return up to `max_images` images. Any parsing is reserved from `memory` first.

    The content takes precedence over `content_type` where it can, because curl labels every body
    as a form. An invalid body raises ApiError.
    """
    if not body:
        raise BadRequestError("empty_image", "The request body is empty: send an image.")
    media_type, options = parse_options_header(content_type)
    is_form = media_type.lower() == b"multipart/form-data"
    if not is_form and (media_type == b"application/x-npy" or body.startswith(b"\x93NUMPY")):
        arrays = read_arrays(body, preprocessing)
        check_image_count(len(arrays), max_images)
        return list(arrays)
    if not (is_form or media_type == b"application/json" or _JSON_START.match(body)):
        return [body]
    with memory.reserve_bytes(PARSE_COPIES * len(body)):
        boundary = options.get(b"boundary")
        uploads = (
            _parse_multipart(body, boundary, max_images) if is_form else [_parse_json_image(body)]
        )
        memory.retain(count_bytes(uploads))
    return uploads


def skip_byte_order_mark(text: memoryview) -> memoryview:
    return text[len(codecs.BOM_UTF8) :] if bytes(text[:3]) == codecs.BOM_UTF8 else text


def _parse_multipart(body: bytes, boundary: bytes | None, max_images: int) -> list[Upload]:
    files: list[Upload] = []
    end_markers: list[bool] = []
    field_numbers = count(1)

    def add_file(data: bytes) -> None:
        files.append(data)
        check_image_count(len(files), max_images)

    def on_file(file: File) -> None:
        file.file_object.seek(0)
        add_file(file.file_object.read())
        file.close()

    def on_field(field: Field) -> None:
        if next(field_numbers) > _MAX_FORM_FIELDS + max_images:
            raise TooLargeError(
                "body_too_large", f"The form has more than the limit of {_MAX_FORM_FIELDS} fields."
            )
        if field.field_name == b"file":  # Some clients send no file name.
            add_file(field.value or b"")

    # Customers' images are never spooled to disk.
    config = {"MAX_MEMORY_FILE_SIZE": len(body), "MAX_FIELD_SIZE": len(body)}
    try:
        parser = FormParser(
            "multipart/form-data",
            on_field,
            on_file,
            lambda: end_markers.append(True),
            boundary,
            config=config,
        )
        parser.write(body)
    except FormParserError as error:
        raise BadRequestError("invalid_multipart", f"The form cannot be read: {error}") from error
    if not end_markers:
        raise BadRequestError("invalid_multipart", "The form is truncated: no closing boundary.")
    if not files:
        raise BadRequestError("missing_file", "The form has no file: send the image as `file`.")
    return files


def _parse_json_image(body: bytes) -> Upload:
    try:
        literal = msgspec.json.decode(skip_byte_order_mark(memoryview(body)), type=_JsonBody).image
        if not is_json_string(literal):
            raise msgspec.ValidationError("`image` is not a string")
        return decode_base64(literal)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise BadRequestError(
            "invalid_json", f'The JSON body must be {{"image": base64 or a data URL}}: {error}'
        ) from error


def is_json_string(literal: msgspec.Raw) -> bool:
    return memoryview(literal)[0] == ord('"')


def decode_base64(literal: msgspec.Raw) -> bytes:
    """Decode a JSON string of base64 or a data URL: either alphabet, line breaks, any padding.

    It works on bytes, because one wide character would make a `str` four times as large.
    """
    view = memoryview(literal)
    prefix = _DATA_URL_PREFIX.match(view)
    digits = b'"' + view[prefix.end() if prefix else 1 :]
    try:
        if b"\\" in digits:
            if not digits.isascii() or _NON_LATIN_ESCAPE.search(digits):
                raise ValueError("Only base64 data is allowed")
            digits = msgspec.json.decode(digits, type=str).encode("ascii")
        digits = digits.translate(_URL_SAFE, b' \t\r\n="')
        digits += b"=" * (-len(digits) % 4)
        return base64.b64decode(digits, validate=True)
    except ValueError as error:
        raise BadRequestError("invalid_base64", f"`image` is not base64: {error}.") from error
