"""Decodes the operator's text files."""

from pathlib import Path

from bs4 import UnicodeDammit


def decode_text(data: bytes) -> str:
    """Follow a byte order mark if there is one. Otherwise try UTF-8, and then Windows-1252."""
    if not data:  # UnicodeDammit logs a decoding failure for empty input.
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes())
