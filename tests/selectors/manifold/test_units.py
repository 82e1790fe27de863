"""What `scale="auto"` does to measurements, to counts, and to tables that hold both."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum

pytestmark = pytest.mark.filterwarnings("error", "ignore:test_seed")

AGFDO = FederatedAGFDOSelector(4, n_rounds=2, n_generations=0, random_state=0)
HBCPSO = FederatedHBCPSOSelector(4, n_rounds=2, n_swarm_iter=0, random_state=0)
both = pytest.mark.parametrize("selector", [AGFDO, HBCPSO], ids=["agfdo", "hbcpso"])
IDS = np.arange(600) % 3
UNITS = 10.0 ** np.resize([-3, 4, 0, 2, -1, 3], 24)


def fit(selector, X, Y, **parameters):
    return clone(selector).set_params(**parameters).fit(X, Y, IDS)


def table(kind):
    """Return rows in which label j follows column j, for j up to 3."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 24))
    Y = X[:, :4] + rng.normal(size=(600, 4)) / 3 > 0.8
    if kind == "doses":  # mostly zero, but each in its own unit
        return np.maximum(X - 0.5, 0) * UNITS, Y
    if kind == "indicators":  # and four measurements, of which two matter
        return np.where(np.isin(range(24), [0, 1, 10, 11]), (X + 9) * UNITS, X > 0.8), Y
    return (X + 9) * UNITS, Y


@both
@pytest.mark.parametrize("kind", ["measurements", "doses", "indicators"])
def test_the_true_columns_are_found_in_mixed_units(selector, kind):
    X, Y = table(kind)
    fitted = fit(selector, X, Y)
    assert fitted.get_support(indices=True).tolist() == [0, 1, 2, 3]
    assert fit(selector, X, Y, scale=None).get_support(indices=True).tolist() != [0, 1, 2, 3]
    assert_array_equal(fit(selector, sparse.csr_array(X), Y).scores_, fitted.scores_)


@both
@pytest.mark.parametrize("parts", [{}, {"privacy": DifferentialPrivacy(20.0, test_seed=0)}])
def test_they_are_found_under_a_secure_sum_and_with_noise(selector, parts):
    federation = Federation(encryption=SecureSum(), **parts)
    fitted = fit(selector, *table("measurements"), federation=federation, block_size=12)
    assert fitted.get_support(indices=True).tolist() == [0, 1, 2, 3]


@both
def test_the_unit_of_a_measurement_changes_nothing_even_at_one_site(selector):
    X, Y = table("measurements")
    other = X / UNITS
    other[IDS == 1, 2] *= 88.4
    assert_allclose(fit(selector, other, Y).scores_, fit(selector, X, Y).scores_, atol=1e-8)


@both
@pytest.mark.parametrize("weighted", [False, True], ids=["counts", "tf-idf"])
def test_counts_and_their_weights_are_left_alone(selector, weighted):
    X = np.random.default_rng(0).poisson(3 / np.arange(1, 61), (600, 60))
    X, Y = TfidfTransformer().fit_transform(X) if weighted else X, X[:, 8:11] > 0
    assert_array_equal(fit(selector, X, Y).scores_, fit(selector, X, Y, scale=None).scores_)
