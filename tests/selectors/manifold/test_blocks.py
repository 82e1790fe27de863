import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs.federation import DifferentialPrivacy, Federation, PrivacyWarning, Setting

pytestmark = pytest.mark.filterwarnings("error", "ignore:test_seed")

both = pytest.mark.parametrize("kind", [FederatedAGFDOSelector, FederatedHBCPSOSelector])


def data(n_rows, n_features=12, seed=0):
    X = (np.random.default_rng(seed).random((n_rows, n_features)) < 0.3).astype(float)
    return X, X[:, [2, 5]].copy()


def upload(method, X, Y):
    return method.client().update(X, Y, {}, {}, np.random.default_rng(0))["scores"]


@both
@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize("sparsity", ["auto", 0.1])
def test_one_replaced_row_moves_the_upload_by_no_more_than_stated(kind, mechanism, sparsity):
    method = kind(sparsity=sparsity, block_size=5)._make_method(Setting(12, 2, mechanism=mechanism))
    release, moves = method.plan({}).release, []
    for seed, size in enumerate([0, 1e-320, 1, 1e6, 1e150, 1e300, 1.7e308]):
        X, Y = data(23, seed=seed)
        X[:, 0] = 0
        before = upload(method, X, Y)
        rng = np.random.default_rng(seed)
        for direction in (np.eye(12)[0], rng.uniform(-1, 1, 12)):
            other, labels, row = X.copy(), Y.copy(), rng.integers(23)
            other[row], labels[row] = size * direction, 1 - Y[row]
            moves.append(upload(method, other, labels) - before)
    l1, l2 = (np.linalg.norm(moves, order, axis=1).max() for order in (1, 2))
    assert l1 <= release.l1 and l2 <= release.l2
    assert max(l1 / release.l1, l2 / release.l2) > 0.5  # so the bound is not idle


@both
def test_dense_and_sparse_rows_cast_the_same_votes(kind):
    X, Y = data(40)
    X[:, 0] = 3
    method = kind()._make_method(Setting(12, 2, mechanism="laplace"))
    votes = upload(method, X, Y)
    assert_array_equal(upload(method, sparse.csr_array(X), sparse.csr_array(Y)), votes)
    assert votes[0] == 0
    assert_allclose(votes.sum(), method.n_blocks(40))


@both
def test_a_degenerate_or_failing_block_casts_no_vote(kind, monkeypatch):
    X, Y = data(30)
    method = kind()._make_method(Setting(12, 2, mechanism="gaussian"))
    for rows in [(X[:1], Y[:1]), (X, 0 * Y), (0 * X, Y), (sparse.csr_array(X.shape), Y)]:
        assert_array_equal(upload(method, *rows), np.zeros(12))

    def fail(*args):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "eigh", fail)
    assert_array_equal(upload(method, X, Y), np.zeros(12))


@both
@pytest.mark.parametrize("delta", [1e-5, 0])
def test_a_private_fit_releases_once_and_finds_planted_columns(kind, delta):
    federation = Federation(privacy=DifferentialPrivacy(3.0, delta, test_seed=0))
    selector = kind(2, federation=federation, random_state=0).fit(*data(600), np.arange(600) % 2)
    assert selector.get_support(indices=True).tolist() == [2, 5]
    assert selector.privacy_spent_[:2] == (3.0, delta)
    assert selector.n_iter_ == 1
    assert np.isnan(selector.history_[0]["objective"])


@both
def test_noise_that_drowns_the_signal_gives_a_warning(kind):
    with pytest.warns(PrivacyWarning, match="drown the signal"):
        kind(federation=Federation(privacy=DifferentialPrivacy(0.5))).fit(*data(60))
