"""Reads text files of unknown encoding."""

from pathlib import Path

from bs4 import UnicodeDammit


def read_text(path: Path) -> str:
    """Decode `path` according to its byte order mark, or else preferably as UTF-8."""
    if not (data := path.read_bytes()):  # UnicodeDammit logs a decoding failure for empty input.
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8"]).unicode_markup or ""
