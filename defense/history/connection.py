"""The connection to a single Redis server or to a Redis cluster."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from defense.history.store import HistoryUnavailableError

Client = redis.Redis | redis.RedisCluster

_REDIS_ERRORS = (redis.RedisError, RedisClusterException)
_RECOVERY_INTERVAL_SECONDS = 0.2
_WRITE_PROBE_SCRIPT = "redis.call('RPUSH', KEYS[1], ARGV[1]); redis.call('DEL', KEYS[1])"
_PROBE_PAYLOAD = bytes(16 << 10)
"""Larger than a history entry, so the probe fails whenever an append would run out of memory."""


class Connection:
    """A lazy Redis connection with a circuit breaker.

    Cluster mode is detected on first use, so Redis may start after this process. After a timeout,
    every call fails immediately until a background thread gets a response. Otherwise each caller
    would block for the full timeout.

    Raises:
        ValueError: `url` is malformed.
    """

    def __init__(self, url: str, timeout: float) -> None:
        _check_url(url)
        self._url = url
        self._timeout = timeout
        self._options: dict[str, Any] = {
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            # A retry reconnects, which replaces a connection to a restarted or demoted primary.
            "retry": Retry(NoBackoff(), 1, (redis.ConnectionError, redis.ReadOnlyError)),
            # The caller's thread count bounds the connections. The default raises above 100.
            "max_connections": sys.maxsize,
        }
        self._seed_client = redis.Redis.from_url(url, **self._options)
        self._client: Client | None = None
        self._recovery_lock = threading.Lock()
        self._closed = threading.Event()

    @contextmanager
    def use_client(self) -> Iterator[Client]:
        """Yield the client, and convert Redis errors to `HistoryUnavailableError`."""
        if self._recovery_lock.locked():
            raise HistoryUnavailableError("Redis has not responded since a request timed out.")
        start_time = time.monotonic()
        try:
            yield self._get_client()
        except _REDIS_ERRORS as error:
            if isinstance(error, redis.exceptions.MovedError):  # The server is a cluster node.
                self._client = None
            # The cluster client wraps timeouts in several types, so the elapsed time decides.
            has_timed_out = time.monotonic() - start_time >= 0.9 * self._timeout
            if has_timed_out and self._recovery_lock.acquire(blocking=False):
                threading.Thread(
                    target=self._poll_until_responsive, name="redis-recovery", daemon=True
                ).start()
            raise HistoryUnavailableError(f"Redis request failed: {error}") from error

    def check_writable(self) -> None:
        """Raise HistoryUnavailableError unless every primary accepts a write."""
        with self.use_client() as client:
            _probe_primaries(client)

    def close(self) -> None:
        self._closed.set()
        with self._recovery_lock:  # Waits for the recovery thread.
            self._seed_client.close()
            if self._client:
                self._client.close()

    def _get_client(self) -> Client:
        if self._client is None:
            try:
                self._seed_client.execute_command(
                    "CLUSTER SLOTS"
                )  # INFO is in the ACL's @dangerous.
            except redis.ResponseError:
                self._client = self._seed_client
            else:
                # Keep the URL as a seed node, to rediscover the cluster if all addresses change.
                self._client = redis.RedisCluster.from_url(
                    self._url, dynamic_startup_nodes=False, **self._options
                )
        return self._client

    def _poll_until_responsive(self) -> None:
        try:
            while not self._closed.is_set():
                with suppress(*_REDIS_ERRORS):
                    # An error response also shows that Redis is responsive.
                    with suppress(redis.ResponseError):
                        _probe_primaries(self._get_client())
                    return
                self._closed.wait(_RECOVERY_INTERVAL_SECONDS)
        finally:
            self._recovery_lock.release()


def _probe_primaries(client: Client) -> None:
    keys = (f"probewall:history:probe:{index}" for index in count())
    if isinstance(client, redis.Redis):
        client.eval(_WRITE_PROBE_SCRIPT, 1, next(keys), _PROBE_PAYLOAD)
        return
    key_count = 16 * len(client.get_primaries())  # Covers every primary with high probability.
    key_by_node = {client.get_node_from_key(key).name: key for key in islice(keys, key_count)}
    for key in key_by_node.values():
        client.eval(_WRITE_PROBE_SCRIPT, 1, key, _PROBE_PAYLOAD)


def _check_url(url: str) -> None:
    """Raise ValueError if `url` is malformed. Unlike urllib's, the message omits the password."""
    try:
        parts = urlsplit(url)
        has_split_password = "#" in url or (
            parts.scheme != "unix" and "@" in parts.path + parts.query.partition("=")[0]
        )
        _ = parts.port
    except ValueError:
        has_split_password = True
    if has_split_password:
        raise ValueError(
            "expected the URL form redis://USER:PASSWORD@HOST:PORT/DB. Percent-encode special "
            "characters in the password: # is %23, / is %2F, ? is %3F."
        )
