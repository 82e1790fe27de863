import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance
from toy_method import MeanSelector, toy_data

from skfedfs._utils import dense
from skfedfs.federation import Federation, Screening
from skfedfs.federation.faults import (
    Backdoor,
    Fault,
    InflatedRows,
    LabelFlip,
    PushColumns,
    Scaling,
    SignFlip,
)
from skfedfs.federation.parts._screening import Trends

X, Y, IDS = toy_data(n_clients=10)


def fit(faults, screening=None, n_rounds=1, X=X):
    federation = Federation(faults=faults, screening=screening)
    return MeanSelector(n_rounds=n_rounds, federation=federation).fit(X, Y, IDS)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(SignFlip(), "cosine"), (Scaling(10), "norm"), (Scaling(1e307), "norm")],
)
def test_four_attackers_in_ten_cannot_drag_the_references(fault, reason):
    selector = fit(dict.fromkeys([6, 7, 8, 9], fault), Screening())
    left_out = selector.history_[0]["left_out"]
    assert list(left_out) == [6, 7, 8, 9]
    assert all(reason in text for text in left_out.values())
    assert_allclose(selector.scores_, X[IDS < 6].mean(axis=0))


def test_honest_clients_pass_even_an_unusual_or_silent_one():
    odd = np.where((IDS == 0)[:, None], X * (np.arange(40) == 3), X * (IDS != 1)[:, None])
    assert fit(None, Screening(), X=odd).history_[0]["left_out"] == {}


def test_a_client_is_tested_afresh_each_round():
    class Once(Fault):
        calls = 0

        def alter_upload(self, upload, n_features):
            self.calls += 1
            return {"x": -upload["x"]} if self.calls == 1 else upload

    history = fit({2: Once()}, Screening(), n_rounds=2).history_
    assert [list(record["left_out"]) for record in history] == [[2], []]


def test_a_claimed_row_count_is_capped():
    means = np.array([X[i == IDS].mean(axis=0) for i in range(10)])
    claimed = np.bincount(IDS) * np.where(np.arange(10) == 9, 1000, 1)
    capped = np.minimum(claimed, 5 * np.median(claimed))
    faults = {9: InflatedRows(1000)}
    assert_allclose(fit(faults).scores_, np.average(means, axis=0, weights=claimed))
    assert_allclose(fit(faults, Screening()).scores_, np.average(means, axis=0, weights=capped))


def test_pushed_columns_rise():
    worst = int(X.mean(axis=0).argmin())
    assert fit({9: PushColumns([worst], strength=20)}).ranking_[worst] == 1
    with pytest.raises(RuntimeError, match="position from 0 to 39"):
        fit({9: PushColumns([40])})


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_poisoned_rows_are_copies(container):
    features, labels = container(X), container(Y.astype(float))
    rng = np.random.default_rng(0)
    assert_array_equal(dense(LabelFlip().alter_rows(features, labels, rng)[1]), Y[:, ::-1])
    assert_array_equal(dense(LabelFlip().alter_rows(features, labels[:, :1], rng)[1]), 1 - Y[:, :1])
    shuffled = dense(LabelFlip(shuffle=True).alter_rows(features, labels, rng)[1])
    assert sorted(shuffled.tolist()) == sorted(Y.tolist())
    assert (shuffled != Y).any()

    backdoor = Backdoor([0, 5], value=7.0, label=2, fraction=0.2)
    stamped, relabelled = map(dense, backdoor.alter_rows(features, labels, rng))
    hit = stamped[:, 5] == 7
    assert hit.sum() == round(0.2 * len(X))
    assert (relabelled[hit] == [0, 0, 1]).all()
    assert_array_equal(stamped[~hit], X[~hit])
    assert (dense(backdoor.stamp(features))[:, [0, 5]] == 7).all()
    assert_array_equal(dense(features), X)
    assert_array_equal(dense(labels), Y)


def test_a_response_is_the_running_mean_of_the_cosines_so_far():
    rng = np.random.default_rng(0)
    updates, trends = rng.normal(size=(6, 5)), Trends()
    models = np.cumsum(np.r_[np.zeros((1, 5)), updates[:-1]], axis=0)
    found = []
    for update in updates[:, None]:
        found += trends.responses(["a"], update).tolist()
        trends.advance(update, np.ones(1))

    usual, origin, expected = updates[0], models[0], [np.nan]
    for update, model in zip(updates[1:], models[1:], strict=True):
        cosine = 1 - distance.cosine(update - usual, origin - model)
        expected.append(np.nanmean([expected[-1], cosine]))
        usual, origin = 0.8 * usual + 0.2 * update, 0.8 * origin + 0.2 * model
    np.testing.assert_allclose(found, expected)
