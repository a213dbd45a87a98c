import numba

from stream_nb.model.compiled import announcing, kernel


def double(number):
    return 2 * number


def test_with_nowhere_to_cache_a_kernel_compiles_and_says_so_once(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "")
    said, compiled = [], kernel(double)
    with announcing(said.append):
        assert (compiled(2), compiled(0.5)) == (4, 1.0)
    assert len(said) == 1
    with announcing(said.append):
        compiled(3)
    assert len(said) == 1
