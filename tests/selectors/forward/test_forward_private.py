"""Forward selection under differential privacy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skfedfs import FederatedForwardSelector as Forward
from skfedfs.federation import (
    DifferentialPrivacy,
    Federation,
    PrivacyWarning,
    RandomSelection,
    SecureSum,
    Setting,
)
from skfedfs.selectors.forward._greedy_noisy import cover_labels

pytestmark = pytest.mark.filterwarnings("ignore:test_seed")
MECHANISMS = pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
FORMATS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def private(k, epsilon=1.0, mechanism="gaussian", **parts):
    privacy = DifferentialPrivacy(epsilon, mechanism=mechanism, test_seed=0)
    return Forward(k, federation=Federation(privacy=privacy, **parts))


def upload(method, X, Y):
    return method.client().update(X, Y, {}, {}, None)["xy"]


@MECHANISMS
@FORMATS
def test_upload_is_the_sum_of_clipped_rows(mechanism, form):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 5)).round(), (rng.random((30, 3)) < 0.3).astype(float)
    X[0] = 0
    power, norm = (8, 1) if mechanism == "laplace" else (1, 2)
    expected = np.zeros((10, 4))
    for x, y in zip(X, Y, strict=True):
        u, v = np.r_[x.clip(min=0), (-x).clip(min=0)] ** power, np.r_[y, not y.any()]
        if u.any():
            expected += np.outer(u / np.linalg.norm(u, norm), v / np.linalg.norm(v, norm))
    method = Forward(2)._make_method(Setting(5, 3, mechanism=mechanism))
    given = form(X.copy())
    assert_allclose(upload(method, given, form(Y)).reshape(10, 4), expected)
    assert (given != form(X)).sum() == 0


@MECHANISMS
@FORMATS
def test_no_row_moves_the_upload_by_more_than_the_sensitivity(mechanism, form):
    rng = np.random.default_rng(0)
    method = Forward(2)._make_method(Setting(4, 3, mechanism=mechanism))
    release = method.plan({}).release
    rows = [np.zeros(4), np.ones(4), np.eye(4)[0], rng.normal(size=4), [1, 1e-300, -1e-200, 0]]
    sizes = [1, -1, 1e300, -1e300, 1e-160, 5e-324]
    X, Y = rng.normal(size=(6, 4)), (rng.random((6, 3)) < 0.5).astype(float)
    uploads = []
    for row in rows:
        for size in sizes:
            for labels in ([0, 0, 0], [1, 0, 0], [1, 1, 1]):
                X[0], Y[0] = np.multiply(row, size), labels
                uploads.append(upload(method, form(X), form(Y)).ravel())
    moves = np.array(uploads)[:, None] - np.array(uploads)
    assert 0.999 * release.l2 < np.linalg.norm(moves, axis=2).max() <= release.l2
    assert 0.999 * release.l1 < np.abs(moves).sum(axis=2).max() <= release.l1
    assert release.share == 1


@MECHANISMS
@pytest.mark.parametrize("kind", ["counts", "negative", "signed", "one label"])
def test_finds_planted_columns(mechanism, kind):
    rng = np.random.default_rng(0)
    X = rng.random((8000, 40)) * (rng.random((8000, 40)) < 0.1)
    if kind == "signed":
        X = rng.normal(size=X.shape)
    useful = [30] if kind == "one label" else [11, 22, 33]
    Y = X[:, useful] > 0.2
    selector = private(len(useful), mechanism=mechanism, encryption=SecureSum())
    selector.fit(-X if kind == "negative" else X, Y, np.arange(8000) % 3)
    assert_array_equal(selector.get_support(indices=True), useful)
    assert (np.diff(selector.scores_[np.argsort(selector.ranking_)]) < 0).all()
    assert selector.privacy_spent_.epsilon == 1
    assert selector.n_iter_ == 1


@pytest.mark.parametrize("value", [0, 1e300])
def test_degenerate_rows_raise_nothing_and_drowning_is_announced(value):
    selector = private(2, selection=RandomSelection(0.5))
    with pytest.warns(PrivacyWarning, match="drown the signal of 10 rows"):
        selector.fit(np.full((20, 5), value), np.zeros((20, 2)), np.arange(20) % 4)
    assert selector.get_support().sum() == 2


def test_auto_and_any_array_in_the_request_are_refused():
    with pytest.raises(ValueError, match="Give a count"):
        private("auto").fit(np.eye(4), [0, 1, 0, 1])
    method = Forward(2)._make_method(Setting(4, 3, mechanism="gaussian"))
    with pytest.raises(ValueError, match="unknown array"):
        method.plan({"columns": np.arange(2)})
    assert not method.server([5], None).has_result


def test_lazy_search_matches_the_literal_one():
    evidence = np.random.default_rng(0).random((40, 5)) ** 6
    picks, worths = [], [0]
    for _ in range(12):
        worth = {j: (evidence[[*picks, j]].sum(axis=0) ** 0.75).sum() for j in range(40)}
        picks.append(max(worth.keys() - set(picks), key=worth.get))
        worths.append(worth[picks[-1]])
    scores, gains = cover_labels(evidence, 12)
    assert_array_equal(np.argsort(-scores)[:12], picks)
    assert_allclose(gains, np.diff(worths) / (evidence.sum(axis=0) ** 0.75).sum())
