import copy
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits
from toy_method import MeanSelector, _Means, toy_data

from skfedfs import _memory
from skfedfs.federation import (
    ClientError,
    Compression,
    Federation,
    Screening,
    Setting,
    build_run,
    federate,
)
from skfedfs.federation.engine._random import lazy_stream, stream
from skfedfs.federation.faults import Failing, Fault, Scaling, Slow

X, Y, IDS = toy_data()


class WrongShape(Fault):
    def alter_upload(self, upload, n_features):
        return {name: array[:-1] for name, array in upload.items()}


def fit(n_rounds=1, exact=False, **parts):
    selector = MeanSelector(n_rounds=n_rounds, exact=exact, federation=Federation(**parts))
    return selector.fit(X, Y, IDS)


@pytest.mark.parametrize("exact", [False, True])
def test_the_total_is_that_of_the_pooled_rows(exact):
    selector = fit(exact=exact)
    assert_allclose(selector.scores_, X.mean(axis=0))
    assert (selector.totals_[0].n_rows, selector.totals_[0].n_clients) == (len(X), 6)


def test_history_counts_the_bytes_that_travel():
    history = pd.DataFrame(fit(n_rounds=3).history_)
    assert history["round"].tolist() == [1, 2, 3]
    assert_allclose(history["objective"], Y.mean())
    assert history["bytes_up"][1] == 6 * len("{}" + "x" + "loss") + 6 * 8 * (40 + 1)
    assert history["bytes_down"][1] == 6 * len('{"step":"update","round":2}')


def test_each_client_prepares_once_and_gets_a_stream_keyed_by_its_id(monkeypatch):
    draws = []
    monkeypatch.setattr(_Means, "prepare", lambda self, X, Y, rng: draws.append(rng.random()) or {})
    MeanSelector(n_rounds=3, n_jobs=2).fit(X, Y, IDS)
    assert sorted(draws) == sorted(stream(0, "client", str(i), 0).random() for i in range(6))
    assert len(set(draws)) == 6


def test_clients_run_with_one_blas_thread(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = set()
    monkeypatch.setattr(_Means, "prepare", lambda *_: seen.update(blas_threads()) or {})
    with threadpool_limits(2):
        MeanSelector(n_jobs=2).fit(X, Y, IDS)
        assert blas_threads() == {2}
    assert seen == {1}


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_progress_bar(verbose, capsys):
    MeanSelector(n_rounds=3, verbose=verbose).fit(X, Y, IDS)
    assert ("3/3" in capsys.readouterr().err) == bool(verbose)


def test_an_error_names_the_client_and_keeps_its_cause():
    with pytest.raises(ClientError, match="Client 2 failed with ConnectionError") as caught:
        fit(faults={2: Failing()})
    assert isinstance(caught.value.__cause__, ConnectionError)


def test_a_failed_fit_leaves_no_ranking():
    selector = fit()
    with pytest.raises(ClientError):
        selector.set_params(federation__faults={2: Failing()}).fit(X, Y, IDS)
    with pytest.raises(ValueError, match="not fitted"):
        selector.transform(X)


def test_a_skipped_client_is_recorded_and_asked_again():
    with pytest.warns(UserWarning, match="Client 2 failed"):
        selector = fit(n_rounds=3, faults={2: Failing(rounds=[2])}, on_client_error="skip")
    assert [list(record["left_out"]) for record in selector.history_] == [[], [2], []]
    assert_allclose(selector.totals_[1].arrays["x"], X[IDS != 2].mean(axis=0))
    assert_allclose(selector.scores_, X.mean(axis=0))


def test_exact_sums_start_again_without_a_client_that_drops_out():
    with pytest.warns(UserWarning, match="Client 2 failed"):
        selector = fit(3, True, faults={2: Failing(rounds=[2])}, on_client_error="skip")
    assert [total.n_clients for total in selector.totals_] == [5, 5, 5]
    assert all(2 in record["left_out"] for record in selector.history_[1:])


def test_a_late_answer_is_a_failure():
    with pytest.raises(ClientError, match=r"Client 4 .* no answer within 30 s"):
        fit(faults={4: Slow(60)}, timeout=30)
    assert fit(faults={4: Slow(60)}).history_[0]["left_out"] == {}


@pytest.mark.filterwarnings("ignore:Client")
def test_when_everyone_fails_the_last_result_stands_or_there_is_an_error():
    def everyone(rounds):
        return {"faults": dict.fromkeys(range(6), Failing(rounds)), "on_client_error": "skip"}

    with pytest.raises(ClientError, match="No client answered"):
        fit(**everyone(None))
    with pytest.raises(ClientError, match="No client's upload is left in round 1"):
        fit(**everyone([1]))
    with pytest.warns(UserWarning, match="stops with the result of round 1"):
        selector = fit(n_rounds=3, **everyone([2]))
    assert selector.n_iter_ == 1
    assert_allclose(selector.scores_, X.mean(axis=0))


@pytest.mark.filterwarnings("ignore:Client")
@pytest.mark.parametrize("fault", [Scaling(np.nan), Scaling(np.inf), WrongShape()])
@pytest.mark.parametrize("compression", [None, Compression(1.0, None)])
@pytest.mark.parametrize("screening", [None, Screening()])
def test_a_broken_upload_never_reaches_the_total(fault, compression, screening):
    parts = {"faults": {1: fault}, "compression": compression, "screening": screening}
    selector = fit(on_client_error="skip", **parts)
    assert_allclose(selector.scores_, X[IDS != 1].mean(axis=0))
    assert list(selector.history_[0]["left_out"]) == [1]
    if screening is None:
        with pytest.raises(ClientError, match=r"Client 1 .*(NaN or infinity|shape)"):
            fit(**parts)


def test_a_total_that_overflows_is_an_error():
    with pytest.raises(ClientError, match="overflows"):
        fit(faults={1: Scaling(1e308)})


def test_a_job_too_large_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(_Means, "memory", lambda *_: 3e9)
    monkeypatch.setattr(_Means, "prepare", lambda *_: pytest.fail("the fit started"))
    monkeypatch.setattr(_memory, "available_memory", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"3\.0 GB .* 1\.0 GB is available\. Use fewer columns"):
        fit()


def test_parts_are_reached_by_name_and_checked_at_fit():
    selector = MeanSelector(federation=Federation(compression=Compression(), faults={0: Slow()}))
    copy = clone(selector).set_params(federation__compression__bits=0)
    assert selector.federation.compression.bits == 8
    with pytest.raises(ValueError, match="'bits' parameter of Compression"):
        copy.fit(X, Y, IDS)
    with pytest.raises(ValueError, match="screening is None"):
        copy.set_params(federation__screening__tolerance=1)
    with pytest.raises(ValueError, match="federation is None"):
        MeanSelector().set_params(federation__timeout=1)
    with pytest.raises(ValueError, match="faults names client 9"):
        fit(faults={9: Slow()})


def test_the_order_of_clients_rows_in_the_pool_does_not_matter():
    order = np.argsort(-IDS, kind="stable")
    shuffled = MeanSelector(n_jobs=2).fit(X[order], Y[order], IDS[order])
    assert_array_equal(shuffled.scores_, fit().scores_)


def test_a_lazy_stream_is_the_stream_however_it_is_first_used():
    expected = stream(3, "a", 1).random(4)
    for draw in (
        lambda rng: rng.random(4),
        lambda rng: np.random.default_rng(rng).random(4),
        lambda rng: np.random.Generator(rng.bit_generator).random(4),
        lambda rng: pickle.loads(pickle.dumps(rng)).random(4),
        lambda rng: copy.deepcopy(rng).random(4),
        lambda rng: uniform.rvs(size=4, random_state=rng),
    ):
        assert_array_equal(draw(lazy_stream(3, "a", 1)), expected)


def test_an_upload_is_added_and_dropped_before_the_next_clients_work(monkeypatch):
    held, alive, update = [], [], _Means.update

    def watch(*arguments):
        alive.append(sum(each() is not None for each in held))
        upload = update(*arguments)
        held.append(weakref.ref(upload["x"]))
        return upload

    monkeypatch.setattr(_Means, "update", watch)
    MeanSelector().fit(*toy_data(12, 10_000))
    assert len(alive) == 12
    assert max(alive) <= 3


def test_a_conflict_names_its_step():
    pipeline = make_pipeline(MeanSelector(3), MeanSelector(exact=True))
    pipeline = federate(pipeline, Federation(compression=Compression()))
    with pytest.raises(ValueError, match=r"^In step 'meanselector-2': This method needs exact"):
        build_run(pipeline, Setting(40, 3), "abc", 0).refuse_conflicts(3)
