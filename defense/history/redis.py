"""A history store in Redis, shared by all processes that connect to it."""

import secrets
import struct
import time
from collections.abc import Iterator

from redis.commands.core import Script

from defense.history.connection import Connection
from defense.history.store import AppendResult, Entry, LogState

# Each log is one list, so it is evicted atomically and resides on one cluster node. An element is
# a header (sequence number and timestamp, as doubles, the only Lua number type), then the data.
_HEADER = struct.Struct("<dd")
_APPEND_SCRIPT = """
local key, data = KEYS[1], ARGV[1]
local expected_number, expected_micros, expected_length, capacity, ttl, first_number =
    tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]),
    tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local function read_header(index)
    local number, micros = struct.unpack('<dd', redis.call('LINDEX', key, index))
    return number, micros
end

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local length = redis.call('LLEN', key)
while length > 0 and select(2, read_header(0)) < now - ttl do
    redis.call('LPOP', key)
    length = length - 1
end

local number, micros = 0, 0
if length > 0 then number, micros = read_header(-1) end
if number ~= expected_number or micros ~= expected_micros or length ~= expected_length then
    local index = length - 1 - (number - expected_number)
    local is_present = index >= 0 and index < length
        and select(2, read_header(index)) == expected_micros
    return {0, length, now, 0, redis.call('LRANGE', key, is_present and index + 1 or 0, -1)}
end

if data ~= '' then
    number = length > 0 and number + 1 or first_number
    length = math.min(redis.call('RPUSH', key, struct.pack('<dd', number, now) .. data), capacity)
    redis.call('LTRIM', key, -capacity, -1)
    redis.call('PEXPIRE', key, math.ceil(ttl / 1000))
end
return {1, length, now, number, {}}
"""
_REMOVE_SCRIPT = """
local key, prefix, first_number = KEYS[1], ARGV[1], tonumber(ARGV[2])
local elements, retained, ttl = redis.call('LRANGE', key, 0, -1), {}, redis.call('PTTL', key)
for _, element in ipairs(elements) do
    if element:sub(17, 16 + #prefix) ~= prefix then table.insert(retained, element) end
end
if #retained == #elements then return end
redis.call('DEL', key)
for index, element in ipairs(retained) do
    redis.call('RPUSH', key, struct.pack('<d', first_number + index) .. element:sub(9))
end
redis.call('PEXPIRE', key, ttl)
"""


class RedisStore:
    """Stores history in Redis, and implements `Store`.

    Args:
        url: The URL of a single server, or of any node of a cluster.
        timeout: The connect and socket timeout, in seconds.

    Raises:
        ValueError: `url` is malformed.
    """

    def __init__(self, url: str, timeout: float = 2.0) -> None:
        self.connection = Connection(url, timeout)
        self._append_script: Script | None = None

    def append(
        self,
        log_name: str,
        expected: LogState,
        data: bytes | None,
        capacity: int,
        ttl_seconds: float,
    ) -> AppendResult:
        # Retries are idempotent: if the first attempt succeeded, `expected` no longer matches.
        with self.connection.use_client() as client:
            self._append_script = self._append_script or client.register_script(_APPEND_SCRIPT)
            is_current, length, now_us, sequence_number, elements = self._append_script(
                [_build_key(log_name)],
                [data or b"", *expected, capacity, round(ttl_seconds * 1e6), secrets.randbits(48)],
                client,
            )
        if is_current and data:
            return AppendResult(True, [Entry(sequence_number, now_us, data)], length, now_us)
        return AppendResult(
            bool(is_current), [_parse_entry(element) for element in elements], length, now_us
        )

    def clear(self, log_name: str) -> None:
        with self.connection.use_client() as client:
            client.delete(_build_key(log_name))

    def remove_entries(self, log_name: str, prefix: bytes) -> None:
        with self.connection.use_client() as client:
            client.register_script(_REMOVE_SCRIPT)(
                [_build_key(log_name)], [prefix, secrets.randbits(48)]
            )

    def list_logs(self) -> Iterator[str]:
        with self.connection.use_client() as client:
            for key in client.scan_iter(_build_key("*"), 1000):
                yield key.decode().removeprefix(_build_key(""))

    def read_clock(self) -> float:
        return time.monotonic()

    def ping(self) -> None:
        self.connection.check_writable()

    def close(self) -> None:
        self.connection.close()


def _build_key(log_name: str) -> str:
    return f"probewall:history:{log_name}"


def _parse_entry(element: bytes) -> Entry:
    sequence_number, timestamp_us = _HEADER.unpack_from(element)
    return Entry(int(sequence_number), int(timestamp_us), element[_HEADER.size :])
