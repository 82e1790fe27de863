"""Clients work where the user's joblib back end says, with the same result."""

import os
import warnings
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from dask_helpers import dask_client
from estimators import FEDERATED, IDS, X, Y, name_of
from joblib import Parallel, _memmapping_reducer, delayed, parallel_config
from joblib.parallel import get_active_backend
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedAFCClassifier, FederatedForwardSelector, _rows
from skfedfs._data import Data
from skfedfs._validation import check_client_ids
from skfedfs.federation import (
    ClientError,
    ClientHalf,
    Compression,
    Federation,
    Host,
    Method,
    Plan,
    SecureSum,
    ServerHalf,
    simulate,
)
from skfedfs.federation.faults import Failing
from skfedfs.federation.simulation._processes import _anew, uses_processes
from skfedfs.selectors import BaseFederatedSelector
from skfedfs.testing._sample import result

pytestmark = [pytest.mark.xdist_group("processes"), pytest.mark.timeout(120)]


def probe(n_rounds=3, at_client=lambda: None):
    """A selector that scores what its clients find. Made here, it is pickled by value."""
    home = os.getpid()

    class Probe(Method, ClientHalf, ServerHalf):
        rounds = 0

        def client(self):
            return self

        def server(self, sizes, rng):
            return Probe()

        def plan(self, request):
            return Plan({"x": (3,)})

        def update(self, X, Y, state, request, rng):
            at_client()
            state["rounds"] = state.get("rounds", 0) + 1
            return {"x": [os.getpid() != home, state["rounds"], 0]}

        def request(self):
            return {} if self.rounds < n_rounds else None

        def receive(self, total):
            self.rounds, self.scores = self.rounds + 1, total.arrays["x"]

    class Selector(BaseFederatedSelector):
        def _make_method(self, setting):
            return Probe()

    return Selector(1, n_jobs=2)


@pytest.fixture(scope="module", params=["loky", "dask"])
def processes(request):
    with dask_client() if request.param == "dask" else nullcontext():
        yield partial(parallel_config, request.param)


def test_a_fit_inside_a_worker_keeps_its_clients_there(processes):
    with processes():
        assert uses_processes(2)
        assert Parallel(2)(delayed(uses_processes)(2) for _ in range(2)) == [False, False]


def assert_same(processes, estimator, X=X):
    with processes():
        there = clone(estimator).set_params(n_jobs=2).fit(X, Y, IDS)
    assert_array_equal(result(there), result(clone(estimator).fit(X, Y, IDS)))


@pytest.mark.parametrize(
    ("config", "elsewhere"),
    [
        ({}, False),
        ({"n_jobs": 2}, False),
        ({"prefer": "threads"}, False),
        ({"require": "sharedmem"}, False),
        ({"backend": "threading", "prefer": "processes"}, False),
        ({"prefer": "processes"}, True),
    ],
    ids=str,
)
def test_threads_are_the_default(config, elsewhere):
    with parallel_config(**config):
        assert probe().fit(X[:, :3], Y, IDS).scores_[:2].tolist() == [elsewhere, 3]


@pytest.mark.filterwarnings("error:heard")
def test_a_clients_thread_silences_no_later_warning():
    probe(at_client=lambda: warnings.simplefilter("ignore")).fit(X[:, :3], Y, IDS)
    with pytest.raises(UserWarning, match="heard"):
        warnings.warn("heard", stacklevel=1)


def test_the_work_is_done_elsewhere_and_the_state_lasts(processes):
    with processes():
        assert probe().fit(X[:, :3], Y, IDS).scores_[:2].tolist() == [True, 3]


@pytest.mark.parametrize("estimator", FEDERATED, ids=name_of)
def test_every_estimator_gives_the_same(processes, estimator):
    assert_same(processes, estimator)


def test_rows_that_arrive_at_an_odd_address_round_as_at_home():
    odd = np.frombuffer(b" " + X.tobytes(), offset=1).reshape(X.shape)
    rows = _anew(Host("a", Data(odd, Y), Mock()), {}).X
    assert rows.flags.aligned and not odd.flags.aligned
    assert_array_equal(rows.T @ rows, X.T @ X)


def test_parts_that_keep_state_give_the_same(processes):
    secure = FederatedForwardSelector(4, federation=Federation(encryption=SecureSum()))
    assert_same(processes, secure, sparse.csr_array(X))
    lossy = Federation(compression=Compression())
    assert_same(processes, FederatedAFCClassifier(n_rounds=3, federation=lossy, random_state=0))


def test_a_pipeline_gives_the_same_after_losing_a_client(processes):
    losing = Federation(faults={1: Failing()}, on_client_error="skip")
    steps = make_pipeline(
        FederatedForwardSelector(4, federation=losing),
        FederatedAFCClassifier(n_rounds=2, federation=losing),
    )
    fit = partial(simulate, steps, Data(X, 1.0 * Y, check_client_ids(IDS, len(X))), seed=0)
    with pytest.warns(UserWarning, match="Client 1 failed"):
        here = fit()
    with processes(), pytest.warns(UserWarning, match="Client 1 failed"):
        assert_array_equal(result(fit(n_jobs=2)), result(here))


def test_a_failing_client_is_named(processes):
    selector = FederatedForwardSelector(federation=Federation(faults={1: Failing()}), n_jobs=2)
    with processes(), pytest.raises(ClientError, match=r"Client 1 failed .* simulated failure"):
        selector.fit(X, Y, IDS)


def test_rows_are_handed_over_once(processes, monkeypatch):
    """Count the hosts that are pickled for Dask, and the files that joblib writes for loky."""
    handed = []
    dump, reduce = _memmapping_reducer.dump, Host.__reduce_ex__
    with processes():
        if hasattr(get_active_backend()[0], "client"):
            monkeypatch.setattr(Host, "__reduce_ex__", lambda *a: handed.append(1) or reduce(*a))
        monkeypatch.setattr(_memmapping_reducer, "dump", lambda *a: handed.append(1) or dump(*a))
        monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 2**10)  # so that clients share one matrix
        rows = np.random.default_rng(0).random((100_000, 3))
        counts = []
        for n_rounds in (1, 4):
            handed.clear()
            probe(n_rounds).fit(rows, rows[:, :1] > 0.5, np.arange(len(rows)) % 2)
            counts.append(len(handed))
    assert counts[0] == counts[1] > 0
