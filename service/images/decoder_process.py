"""The child process of `DecoderPool`. The kernel enforces its limits on CPU time and memory.

Native decoders cannot be interrupted, so a timer's default action terminates the process.
"""

import copy
import os
import resource
import signal
import sys
import time
import warnings
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from service.errors import ApiError
from service.images.files import decode_file
from service.images.preprocessing import Preprocessing

TIMEOUT_SIGNALS = (signal.SIGPROF, signal.SIGALRM)
_WALL_TO_CPU_RATIO = 10
"""The wall-clock timer only terminates a decoder that hangs without using the CPU."""
_INTERPRETER_OVERHEAD_BYTES = 8 << 20
_MAX_RETAINED_BYTES = 64 << 20
"""Growth of the idle process, through caches or fragmentation, at which it is replaced."""


class DecodeRequest(NamedTuple):
    """Sent before the file's bytes."""

    preprocessing: Preprocessing
    max_pixels: float
    cpu_seconds: float
    memory_bytes: int
    is_last_attempt: bool
    """No more memory can be granted, so decode even if the estimate exceeds `memory_bytes`."""


class DecodeResponse(NamedTuple):
    result: NDArray[np.uint8] | ApiError | int
    """An int is the memory in bytes with which to try again."""
    cpu_seconds: float
    must_exit: bool


def serve_requests(connection: Connection) -> None:
    """Decode files until the parent closes `connection`."""
    # The parent drains its requests on these signals, and then closes the connection.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would contain a client's image.
    warnings.simplefilter("ignore")  # Pillow warns about malformed metadata that it then skips.
    Image.init()
    np.linalg.inv(np.eye(3))  # OpenBLAS maps its buffer at first use, and exits if it cannot.
    initial_bytes = _read_data_bytes()
    while True:
        try:
            request: DecodeRequest = connection.recv()
            data = connection.recv_bytes()
        except EOFError, OSError:
            return
        start = time.process_time()
        result = _decode_within_limits(data, request)
        del data
        must_exit = _read_data_bytes() > initial_bytes + _MAX_RETAINED_BYTES
        try:
            connection.send(DecodeResponse(result, time.process_time() - start, must_exit))
        except OSError:
            return


def _decode_within_limits(
    data: bytes, request: DecodeRequest
) -> NDArray[np.uint8] | ApiError | int:
    estimate = 0

    def check_memory(byte_count: int) -> None:
        nonlocal estimate
        estimate = byte_count
        if estimate > request.memory_bytes and not request.is_last_attempt:
            raise MemoryError

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if used_bytes := _read_data_bytes():
        limit = used_bytes - len(data) + request.memory_bytes + _INTERPRETER_OVERHEAD_BYTES
        if limits[0] == resource.RLIM_INFINITY or limit < limits[0]:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limits[1]))
    _set_timers(request.cpu_seconds)
    try:
        return decode_file(data, request.preprocessing, request.max_pixels, check_memory)
    except MemoryError:
        return estimate if estimate > request.memory_bytes else 4 * request.memory_bytes
    except ApiError as error:
        # Codecs report a failed allocation as a damaged file.
        may_lack_memory = request.is_last_attempt and (
            not estimate or estimate > request.memory_bytes
        )
        if error.code == "damaged_image" and may_lack_memory:
            return request.memory_bytes
        return copy.copy(error)  # Without the traceback, whose frames reference the image.
    finally:
        _set_timers(0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def _set_timers(cpu_seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, cpu_seconds * _WALL_TO_CPU_RATIO)


def _read_data_bytes() -> int:
    """Return the private writable memory of this process, or 0 where RLIMIT_DATA ignores mmap."""
    if sys.platform != "linux":
        return 0
    with open("/proc/self/statm", "rb", buffering=0) as file:  # noqa: PTH123
        return int(file.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")
