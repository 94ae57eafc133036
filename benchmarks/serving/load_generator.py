"""The load generator. It sends pre-encoded requests, because it shares cores with the server."""

import asyncio
import re
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from benchmarks.serving.request_bodies import RequestBody

type Request = tuple[bytes, bytes]
"""The request line with the headers, and the body."""

_CONTENT_LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass
class LoadResult:
    """The lists are in completion order, and times are in seconds."""

    end_times: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    statuses: list[int] = field(default_factory=list)
    response_bodies: dict[int, bytes] = field(default_factory=dict)
    """Keyed by request index."""

    @property
    def median_latency_ms(self) -> float:
        return 1000 * float(np.median(self.latencies))


def build_request(body: RequestBody, auth_headers: Mapping[str, str]) -> Request:
    """Encode an HTTP/1.1 POST request."""
    headers = {
        "Host": "localhost",
        "Content-Length": len(body.content),
        **body.headers,
        **auth_headers,
    }
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {body.path} HTTP/1.1\r\n{header_lines}\r\n".encode(), body.content


def compute_steady_rate(end_times: Sequence[float], connection_count: int) -> float:
    """Return responses per second by linear regression, excluding ramp-up and queue drain."""
    times = np.sort(end_times)[connection_count // 4 : -max(1, connection_count // 2)]
    return float(1 / np.polyfit(np.arange(len(times)), times - times[0], 1)[0])


async def send_requests(
    port: int,
    requests: Iterable[Request],
    connection_count: int,
    expected_statuses: Container[int] = (200,),
    max_rate: float = 0,
    timeout: float = 300,
) -> LoadResult:
    """Send each request once to `port` on loopback.

    Args:
        port: The server's TCP port.
        requests: Consumed lazily by all connections.
        connection_count: The number of concurrent keep-alive connections.
        expected_statuses: The HTTP statuses that are not errors.
        max_rate: The limit in requests per second, or 0 for none.
        timeout: The limit in seconds for all requests together.

    Raises:
        RuntimeError: If a response's status is not in `expected_statuses`.
        TimeoutError: If `timeout` expires.
    """
    result, start_time = LoadResult(), time.perf_counter()

    async def run_connection(indexed_requests: Iterator[tuple[int, Request]]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for index, request in indexed_requests:
            if max_rate and (delay := start_time + index / max_rate - time.perf_counter()) > 0:
                await asyncio.sleep(delay)
            send_time = time.perf_counter()
            writer.writelines(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_CONTENT_LENGTH.findall(headers)[0]))
            if (status := int(headers[9:12])) not in expected_statuses:
                raise RuntimeError(f"Unexpected status {status}: {headers!r} {body!r}")
            result.response_bodies[index] = body
            result.statuses.append(status)
            result.end_times.append(time.perf_counter())
            result.latencies.append(result.end_times[-1] - send_time)
        writer.close()

    shared_iterator = enumerate(requests)
    async with asyncio.timeout(timeout):
        await asyncio.gather(*(run_connection(shared_iterator) for _ in range(connection_count)))
    return result
