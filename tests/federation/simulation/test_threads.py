"""What a run on threads leaves behind."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from toy_method import MeanSelector, _Means

X, Y, IDS = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2, np.arange(40) // 2


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set the limit from a thread that ends, as if the process had started with it."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with limit:
        pass


@pytest.mark.usefixtures("two_blas_threads")
def test_fits_that_overlap_keep_one_blas_thread_until_the_last_ends(monkeypatch):
    began, may_end, seen = threading.Semaphore(0), [threading.Event() for _ in range(2)], []

    def prepare(self, X, Y, rng):
        began.release()
        assert may_end[len(X) - 4].wait(30)
        seen.append(blas_threads())
        return {}

    monkeypatch.setattr(_Means, "prepare", prepare)
    with ThreadPoolExecutor(2) as pool:
        fits = []
        for n_rows in (4, 5):
            fits.append(pool.submit(MeanSelector().fit, X[:n_rows], Y[:n_rows]))
            assert began.acquire(timeout=30)
        for event, fit in zip(may_end, fits, strict=True):  # the first to begin ends first
            event.set()
            fit.result()
        assert blas_threads() == {2}
    assert seen == [{1}, {1}]


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_lack_of_memory_ends_the_fit_and_lifts_the_limit(monkeypatch, n_jobs):
    def prepare(*arguments):
        raise MemoryError("none left")

    monkeypatch.setattr(_Means, "prepare", prepare)
    with pytest.raises(MemoryError, match="none left"):
        MeanSelector(n_jobs=n_jobs).fit(X, Y, IDS)
    assert blas_threads() == {2}
