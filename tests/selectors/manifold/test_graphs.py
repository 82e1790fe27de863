import numpy as np
import pytest
from literal_manifold import binary_graph, heat_graph
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skfedfs._utils import dense
from skfedfs.selectors.manifold import _centered
from skfedfs.selectors.manifold._centered import center, center_varying_columns
from skfedfs.selectors.manifold._row_graphs import binary_laplacian, heat_laplacian, nearest_rows


@pytest.fixture(params=[False, True], ids=["dense", "sparse"], autouse=True)
def held_sparse(request, monkeypatch):
    monkeypatch.setattr(_centered, "_BLOCK", 1000)
    if request.param:
        monkeypatch.setattr(_centered, "SMALL", 0)
        monkeypatch.setattr(_centered, "FILLED", 0.5)
    return request.param


def words(seed=0):
    """Return 0/1 rows, whose distances are full of ties, with an empty row and copies."""
    X = (np.random.default_rng(seed).random((80, 30)) < np.linspace(0.05, 0.4, 30)).astype(float)
    X[3], X[10:18] = 0, X[9]
    return X


def test_neighbours_equal_scikit_learns():
    X = words() * np.random.default_rng(0).random((80, 30))
    neighbors, distances = nearest_rows(center_varying_columns(X)[1], 4)
    lengths, expected = NearestNeighbors(n_neighbors=4).fit(X).kneighbors()
    assert_array_equal(neighbors, np.sort(expected))
    assert_allclose(np.sort(distances), lengths**2)


@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 0), (1000, 0), (1 / 3, 0), (1e300, 0), (1, 1e12)]
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_ties_go_to_the_lower_row_in_any_units(seed, container, factor, offset, held_sparse):
    X = words(seed)
    moved = X * factor
    moved[:, -2:] += offset
    _, Z = center_varying_columns(container(moved), unit_rows=True)
    assert Z.is_sparse == held_sparse
    assert_array_equal(binary_laplacian(Z, 5), binary_graph(X, 5))
    assert_allclose(dense(heat_laplacian(Z, 5)), heat_graph(X, 5), atol=1e-10)


def test_neighbours_are_capped_at_the_other_rows():
    _, Z = center_varying_columns(np.eye(3))
    assert_array_equal(binary_laplacian(Z, 10), 3 * np.eye(3) - 1)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("range", MinMaxScaler)]
)
def test_scaling_equals_scikit_learns(scale, scaler):
    X = words() * np.random.default_rng(0).normal(size=(80, 30))
    X[:, 4] = 7
    units = 10.0 ** np.linspace(-200, 200, 30)
    columns, Z = center_varying_columns(sparse.csr_array(X * units), scale=scale)
    assert_array_equal(columns, np.delete(np.arange(30), 4))
    assert_allclose(Z.dot(np.eye(29)), center(scaler().fit_transform(X[:, columns])), atol=1e-12)
