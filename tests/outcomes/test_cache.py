"""The cache of trained programs and undefended runs."""

import pytest

from benchmarks.outcomes.cache import ResultCache, compute_source_digest


@pytest.fixture
def cache(tmp_path):
    (source_directory := tmp_path / "source").mkdir()
    (source_directory / "attack.py").write_text("STEP_SIZE = 1")
    return ResultCache(tmp_path / "cache", (source_directory,))


def test_value_is_computed_once_per_key(cache):
    assert cache.get_or_compute(("model", 1), lambda: "first") == "first"
    assert cache.get_or_compute(("model", 1), lambda: "second") == "first"
    assert cache.get_or_compute(("model", 2), lambda: "third") == "third"


def test_source_edit_invalidates_the_value(cache):
    cache.get_or_compute("key", lambda: "stale")
    (cache.source_directories[0] / "attack.py").write_text("STEP_SIZE = 2")
    compute_source_digest.cache_clear()
    assert cache.get_or_compute("key", lambda: "current") == "current"


def test_failed_computation_stores_nothing(cache):
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0)
    assert cache.get_or_compute("key", lambda: 1) == 1
