"""Blacklight (Li et al., USENIX Security 2022).

The parameters are those of the ImageNet configuration in OARS (Feng et al., CCS 2023).
"""

from array import array
from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from defense import Verdict
from defense.features.pixels import Pixels, to_levels

QUANTIZATION_STEP = 50
WINDOW_SIZE = 50
WINDOW_STRIDE = 25
FINGERPRINT_SIZE = 50
MIN_SHARED_HASHES = 25
_SALT_MODULUS = np.float32(255)


class Blacklight:
    """Refuses a query that shares half of its fingerprint with any earlier query.

    A keyed 64-bit multilinear hash replaces SHA-256. The decision depends only on equal windows
    having equal hashes, and on the largest hashes being a random sample of the windows.

    Args:
        secret: Seeds the salt and the hash.
        input_size: The height and width of every query.
    """

    def __init__(self, secret: bytes, input_size: tuple[int, int]) -> None:
        rng = np.random.default_rng(list(secret))
        self.salt = rng.random((*input_size, 3), np.float32) * _SALT_MODULUS
        self._hash_key = rng.integers(1 << 64, size=WINDOW_SIZE, dtype=np.uint64)
        self._query_indices_by_hash = defaultdict[int, array[int]](lambda: array("i"))
        self._query_count = 0

    def check(self, account: str, image: Pixels) -> Verdict:
        """Check a query and add it to the history, even if it is refused. `account` is ignored."""
        hashes = self.compute_fingerprint(image).tolist()
        posting_lists = [self._query_indices_by_hash[value] for value in hashes]
        query_indices = np.frombuffer(b"".join(posting_lists), np.intc)
        shared_hash_count = np.bincount(query_indices).max(initial=0)
        for posting_list in posting_lists:
            posting_list.append(self._query_count)
        self._query_count += 1
        return Verdict("refuse" if shared_hash_count >= MIN_SHARED_HASHES else "allow")

    def compute_fingerprint(self, image: Pixels) -> NDArray[np.uint64]:
        """Return the `FINGERPRINT_SIZE` largest distinct hashes of the salted image's windows."""
        salted = to_levels(image) + self.salt
        salted -= _SALT_MODULUS * (salted >= _SALT_MODULUS)  # Much faster than `%`.
        values = np.rint(salted / QUANTIZATION_STEP).astype(np.uint8).ravel()
        windows = sliding_window_view(values, WINDOW_SIZE)[::WINDOW_STRIDE]
        hashes = np.sort(np.einsum("nw,w->n", windows, self._hash_key))
        return np.asarray(hashes[np.append(True, hashes[1:] != hashes[:-1])][-FINGERPRINT_SIZE:])
