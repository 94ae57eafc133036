"""Reads recorded traffic: one subdirectory per account, or JSON Lines of account, time and path."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from natsort import natsorted
from pydantic import BaseModel, ValidationError, field_validator

from defense.features.pixels import Pixels
from service.admission.capacity_pool import CapacityPool
from service.admission.decoder_pool import DecoderPool
from service.errors import ApiError, SetupError, UnsupportedError
from service.images.arrays import check_array, read_arrays
from service.images.directories import list_files
from service.images.preprocessing import Preprocessing
from service.images.uploads import check_image_count
from service.inference.models.loading import load_preprocessing
from service.observability.progress import track_progress
from service.schemas.admin_requests import Name
from service.settings import Settings
from service.text_files import read_text

_DECODE_CHUNK_SIZE = 64
_LOG_SUFFIXES = (".jsonl", ".ndjson")
_COMPACT_TIME = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d(T.+|\d{6})?")
"""ISO 8601's basic format, which pydantic would reject or parse as a Unix timestamp."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordedQuery:
    account: str
    time: float
    """A Unix timestamp."""
    path: Path
    is_from_log: bool
    """A log references the file, so an unsupported format causes a warning."""


class _LogEntry(BaseModel, coerce_numbers_to_str=True):
    account: Name
    time: datetime
    path: Path

    @field_validator("time", mode="before")
    @classmethod
    def _parse_compact_time(cls, value: object) -> object:
        if not _COMPACT_TIME.fullmatch(text := str(value).strip()):
            return value
        if not isinstance(value, str):
            raise ValueError(
                f'{value} may be a date or a Unix timestamp. Write a date as "{value}"'
            )
        return datetime.fromisoformat(re.sub(r"\A(\d{8})(?=\d)", r"\1T", text))


def load_traffic(path: Path, settings: Settings) -> Iterator[tuple[RecordedQuery, Pixels]]:
    """Read the queries at `path`, and return an iterator that decodes their images in parallel.

    Files that the service would reject before detection are skipped.
    """
    return _decode_queries(read_traffic(path), load_preprocessing(settings.model), settings)


def read_traffic(path: Path) -> list[RecordedQuery]:
    """Return the queries of a log file or a directory, sorted by time.

    Files that no log covers are timestamped one second apart, in natural sort order.

    Raises:
        SetupError: A log entry is invalid or references a missing file.
    """
    files = list_files(path) if path.is_dir() else [path]
    logs = [file for file in files if file == path or file.suffix.lower() in _LOG_SUFFIXES]
    queries = [query for log in logs for query in _read_log(log)]
    listed = {query.path.resolve() for query in queries} | {log.resolve() for log in logs}
    unlisted = [file for file in files if file.resolve() not in listed] if logs else files

    # A log covers its entire account directory, and a top-level log covers all directories.
    has_top_level_log = any(path in (log, log.parent) for log in logs)
    uncovered: list[Path] = []
    if not has_top_level_log:
        logged_accounts = {_get_account(path, log) for log in logs}
        uncovered = [file for file in unlisted if _get_account(path, file) not in logged_accounts]
    if skipped_count := len(unlisted) - len(uncovered):
        logger.warning("Skipped %d files in %s that no log lists.", skipped_count, path)
    start_time = min((query.time for query in queries), default=0)
    queries += [
        RecordedQuery(_get_account(path, file), start_time + index, file, is_from_log=False)
        for index, file in enumerate(natsorted(uncovered, key=lambda file: file.parts))
    ]
    return sorted(queries, key=lambda query: query.time)


def _get_account(root: Path, file: Path) -> str:
    """Return the top-level subdirectory of `file`, or the name of `root` for a file in it."""
    return root.resolve().name if file.parent == root else file.relative_to(root).parts[0]


def _read_log(log_path: Path) -> Iterator[RecordedQuery]:
    for line_number, line in enumerate(io.StringIO(read_text(log_path), newline=None), 1):
        if not line.strip():
            continue
        try:
            entry = _LogEntry.model_validate_json(line)
        except ValidationError as error:
            detail = error.errors()[0]
            message = ": ".join([*map(str, detail["loc"]), detail["msg"]])
            raise SetupError(
                f"{log_path}, line {line_number}: {message}. "
                "Each line must be a JSON object with account, time and path."
            ) from None
        if not (path := log_path.parent / entry.path).is_file():
            raise SetupError(f"{log_path}, line {line_number}: file {str(path)!r} not found.")
        time = entry.time if entry.time.tzinfo else entry.time.replace(tzinfo=UTC)
        yield RecordedQuery(entry.account, time.timestamp(), path, is_from_log=True)


def _decode_queries(
    queries: Sequence[RecordedQuery], preprocessing: Preprocessing, settings: Settings
) -> Iterator[tuple[RecordedQuery, Pixels]]:
    decoders, memory = (
        DecoderPool(preprocessing, settings),
        CapacityPool(settings.memory_budget_bytes),
    )
    decode_query = partial(_decode_query, preprocessing, decoders, memory)
    with closing(decoders), ThreadPoolExecutor(settings.threads) as executor:
        for offset in track_progress(range(0, len(queries), _DECODE_CHUNK_SIZE), "Reading"):
            chunk = queries[offset : offset + _DECODE_CHUNK_SIZE]
            for query, image in zip(chunk, executor.map(decode_query, chunk), strict=True):
                if image is not None:
                    yield query, image


def _decode_query(
    preprocessing: Preprocessing, decoders: DecoderPool, memory: CapacityPool, query: RecordedQuery
) -> Pixels | None:
    try:
        if query.path.suffix.lower() != ".npy":
            with memory.lease("replay") as lease:
                return decoders.decode(query.path.read_bytes(), lease)
        arrays = read_arrays(query.path.read_bytes(), preprocessing)
        check_image_count(len(arrays), 1)
        return check_array(arrays[0])
    except ApiError as error:
        if query.is_from_log or not isinstance(error, UnsupportedError):
            logger.warning("Skipped %s. %s", query.path, error)
        return None
