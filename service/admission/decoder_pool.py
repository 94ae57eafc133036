"""Decodes untrusted files in child processes, each file within a CPU time and a memory limit."""

import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
from numpy.typing import NDArray

from service.admission.capacity_pool import (
    MAX_ACCOUNT_FRACTION,
    CapacityPool,
    Lease,
    create_overloaded_error,
)
from service.errors import ApiError, TooLargeError, UnavailableError
from service.images.decoder_process import TIMEOUT_SIGNALS, DecodeRequest, DecodeResponse
from service.images.files import create_damaged_error
from service.images.memory_estimate import estimate_open_bytes
from service.images.preprocessing import Preprocessing
from service.settings import MIB, Settings

_CHILD_PROGRAM = (
    "import sys; from multiprocessing.connection import Connection; "
    "from service.images.decoder_process import serve_requests; "
    "serve_requests(Connection(int(sys.argv[1])))"
)
_ALLOCATOR_SETTINGS = {
    "MALLOC_MMAP_THRESHOLD_": str(8 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(32 * MIB),
    "MALLOC_ARENA_MAX": "1",
}
"""Make glibc return large buffers to the system, and reuse the small ones."""
_MIN_CPU_SECONDS = 0.001
"""A timer of zero would disable the limit."""


class _Decoder:
    def __init__(self) -> None:
        self._connection, child_end = multiprocessing.Pipe()
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD_PROGRAM, str(child_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # libtiff prints text from the file.
                pass_fds=[child_end.fileno()],
                env=os.environ | _ALLOCATOR_SETTINGS | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def call(self, request: DecodeRequest, data: bytes) -> DecodeResponse | None:
        """Return None if the process has terminated."""
        try:
            self._connection.send(request)
            self._connection.send_bytes(data)
            response: DecodeResponse = self._connection.recv()
        except EOFError, OSError:
            self.process.wait()
            return None
        return response

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()


class DecoderPool:
    """Thread-safe. One account occupies at most `settings.threads` processes, and never all."""

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        self._preprocessing = preprocessing
        self._max_pixels = settings.max_megapixels * 1e6
        self._max_cpu_seconds = settings.max_decode_seconds
        self._slots = CapacityPool(math.ceil(settings.threads / MAX_ACCOUNT_FRACTION))
        self._lock = threading.Lock()
        self._idle = [_Decoder()]  # The others start on demand.
        self._busy: set[_Decoder] = set()
        self._is_closed = False

    def decode(self, data: bytes, memory: Lease) -> NDArray[np.uint8]:
        """Return what `decode_file` does. The memory is reserved from `memory` before its use.

        Raises:
            ApiError: The file is invalid or over a limit, or no capacity is free.
        """
        memory_bytes, cpu_seconds = estimate_open_bytes(data), self._max_cpu_seconds
        max_bytes = max(memory.max_reservation, 1)
        with self._slots.reserve(memory.account, 1, 1):
            while True:
                with memory.reserve_up_to(min(memory_bytes, max_bytes)) as granted_bytes:
                    request = DecodeRequest(
                        self._preprocessing,
                        self._max_pixels,
                        max(cpu_seconds, _MIN_CPU_SECONDS),
                        granted_bytes,
                        is_last_attempt=granted_bytes < memory_bytes,
                    )
                    result, spent_seconds, _ = self._call(request, data)
                if isinstance(result, ApiError):
                    raise result
                if not isinstance(result, int):
                    return result
                if request.is_last_attempt:
                    raise _create_memory_error(granted_bytes, max_bytes)
                memory_bytes, cpu_seconds = result, cpu_seconds - spent_seconds

    def close(self) -> None:
        """Terminate all processes. Calls in progress raise UnavailableError."""
        with self._lock:
            self._is_closed = True
            for decoder in self._busy:
                decoder.process.kill()
            while self._idle:
                self._idle.pop().close()

    def _call(self, request: DecodeRequest, data: bytes) -> DecodeResponse:
        decoder = self._take_decoder()
        response = None
        try:
            response = decoder.call(request, data)
        finally:
            with self._lock:
                self._busy.remove(decoder)
                if is_reusable := bool(response and not (response.must_exit or self._is_closed)):
                    self._idle.append(decoder)
            if not is_reusable:
                decoder.close()
        if not response:
            raise self._create_exit_error(decoder.process.returncode)
        return response

    def _take_decoder(self) -> _Decoder:
        with self._lock:
            if self._is_closed:
                raise UnavailableError("draining", "This replica is stopping.")
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().close()
            self._busy.add(decoder := self._idle.pop() if self._idle else _Decoder())
            return decoder

    def _create_exit_error(self, return_code: int) -> ApiError:
        if -return_code in TIMEOUT_SIGNALS:
            return TooLargeError(
                "image_too_complex",
                f"Decoding the image takes more than the limit of {self._max_cpu_seconds:g} "
                "seconds of CPU time. Send it at a lower resolution, or as a baseline JPEG.",
            )
        if return_code >= 0 or -return_code == signal.SIGKILL:
            return UnavailableError(
                "decoder_unavailable", f"The image decoder exited with status {return_code}."
            )
        return create_damaged_error(f"the decoder crashed with {signal.Signals(-return_code).name}")


def _create_memory_error(granted_bytes: int, max_bytes: int) -> ApiError:
    if granted_bytes < max_bytes:  # It may succeed once other requests have ended.
        return create_overloaded_error()
    return TooLargeError(
        "image_too_complex",
        f"Decoding the image takes more than the limit of {max_bytes // MIB} MB of memory. "
        "Send it at a lower resolution, or as a baseline JPEG.",
    )
