"""Caches the 403 responses of banned accounts, so that a flood of requests costs no SQL."""

from collections.abc import Hashable

from cachetools import TTLCache

_TTL_SECONDS = 0.5
"""How long a ban that another process has lifted may still be served from the cache."""
_MAX_ENTRIES = 10_000


class BanResponseCache[Entry]:
    """Any thread may call `clear`. The other methods are for the event loop alone."""

    def __init__(self) -> None:
        self.clear()

    def get(self, key: Hashable) -> Entry | None:
        return self._entries.get(key)

    def put(self, key: Hashable, entry: Entry) -> None:
        self._entries[key] = entry

    def clear(self) -> None:
        self._entries: TTLCache[Hashable, Entry] = TTLCache(_MAX_ENTRIES, _TTL_SECONDS)
