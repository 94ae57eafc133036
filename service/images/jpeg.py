"""Reads the scan structure of a JPEG file (ITU-T T.81, annex B), which Pillow does not expose."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

END_OF_IMAGE = b"\xff\xd9"
_START_OF_FRAME = (b"\xff\xc0", b"\xff\xc1", b"\xff\xc2", b"\xff\xc9", b"\xff\xca")
_START_OF_SCAN, _RESTART_INTERVAL = b"\xff\xda", b"\xff\xdd"
_RESTART_MARKER = re.compile(rb"\xff[\xd0-\xd7]")
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""A marker that starts a segment or ends the image. Stuffed bytes and restarts do not match."""
_COEFFICIENT_COUNT = 64


@dataclass(frozen=True)
class Scan:
    component_ids: bytes
    coefficients: range
    has_last_bit: bool
    """Whether the scan carries the least significant bit of its coefficients."""


def iterate_scans(data: bytes) -> Iterator[Scan]:
    """Yield the scans of the primary image. Embedded thumbnails and trailing data are skipped."""
    for marker, payload, _ in _iterate_segments(data):
        if marker == _START_OF_SCAN and len(payload) >= 6:
            first, last, approximation = payload[-3:]
            yield Scan(bytes(payload[1:-3:2]), range(first, last + 1), not approximation & 0x0F)


def has_end_marker(data: bytes) -> bool:
    return any(marker == END_OF_IMAGE for marker, *_ in _iterate_segments(data))


def is_complete(data: bytes) -> bool:
    """Whether every coefficient has a final scan, and the last scan has all restart intervals."""
    frame, interval, last_scan_offset = b"", 0, 0
    for marker, payload, end in _iterate_segments(data):
        if marker in _START_OF_FRAME:
            frame = bytes(payload)
        elif marker == _RESTART_INTERVAL:
            interval = int.from_bytes(payload[:2])
        elif marker == _START_OF_SCAN:
            last_scan_offset = end
    scans = list(iterate_scans(data))
    covered = {
        (component_id, coefficient)
        for scan in scans
        if scan.has_last_bit
        for component_id in scan.component_ids
        for coefficient in scan.coefficients
    }
    if not scans or len(covered) < frame[5] * _COEFFICIENT_COUNT:
        return False
    restart_count = sum(1 for _ in _RESTART_MARKER.finditer(data, last_scan_offset))
    return not interval or (restart_count + 1) * interval >= _count_mcus(frame, scans[-1])


def _count_mcus(frame: bytes, scan: Scan) -> int:
    """Return the number of minimum coded units in `scan`. `frame` is the frame header."""
    sampling = {frame[index]: divmod(frame[index + 1], 16) for index in range(6, len(frame), 3)}
    # In a scan of one component, each of its blocks is a unit.
    units = sampling[scan.component_ids[0]] if len(scan.component_ids) == 1 else (1, 1)
    size = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
    return math.prod(
        math.ceil(
            size[axis] * units[axis] / (8 * max(factors[axis] for factors in sampling.values()))
        )
        for axis in (0, 1)
    )


def _iterate_segments(data: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """Yield each segment's marker, payload and end offset."""
    end, view = 0, memoryview(data)
    while match := _MARKER.search(data, end):
        start = match.end()
        end = start + int.from_bytes(data[start : start + 2])
        yield match[0], view[start + 2 : end], end
        if match[0] == END_OF_IMAGE:
            return
