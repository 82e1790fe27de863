import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.metrics import log_loss

from skfedfs._utils import dense
from skfedfs.classifiers._base import probabilities
from skfedfs.classifiers.afc._network import Network, Rows, in_raw_units, raw_logits, unit_rows

pytestmark = pytest.mark.parametrize("container", [np.array, sparse.csr_array])
models = pytest.mark.parametrize(
    "network",
    [Network(widths, multiclass) for widths in [(5, 3), (5, 4, 3)] for multiclass in (True, False)],
)


def problem(network, container):
    rng = np.random.default_rng(0)
    X = container(rng.normal(size=(12, 5)) * (rng.random((12, 5)) < 0.6))
    Y = np.eye(3)[np.arange(12) % 3] if network.multiclass else rng.integers(0, 2, (12, 3)) * 1.0
    weights = [rng.normal(size=shape) for shape in network.shapes.values()]
    centre, scale = rng.normal(size=5), rng.uniform(0.5, 2, 5)
    return X, Y, weights, centre, scale, Rows.standardised(X, centre, scale)


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


@models
def test_the_loss_is_the_cross_entropy_of_the_model_in_raw_units(network, container):
    X, Y, weights, centre, scale, rows = problem(network, container)
    P = probabilities(raw_logits(X, *in_raw_units(weights, centre, scale)), network.multiclass)
    expected = log_loss(Y, P) if network.multiclass else sum(map(log_loss, Y.T, P.T))
    assert network.loss(weights, rows, Y) == pytest.approx(expected)


@models
def test_gradients_equal_finite_differences(network, container):
    _, Y, weights, _, _, rows = problem(network, container)
    if not network.multiclass:
        Y[::5, 1] = np.nan

    def loss(vector):
        pieces = np.split(vector, np.cumsum([array.size for array in weights])[:-1])
        arrays = [piece.reshape(w.shape) for piece, w in zip(pieces, weights, strict=True)]
        return network.loss(arrays, rows, Y)

    gradient = flat(network.gradient_sum(weights, rows, Y)) / len(Y)
    assert_allclose(gradient, approx_fprime(flat(weights), loss, 1e-7), atol=1e-5)


@models
@pytest.mark.parametrize("order", [1, 2])
def test_clipping_equals_clipping_each_row_by_itself(network, container, order):
    _, Y, weights, _, _, rows = problem(network, container)
    each = np.array([flat(network.gradient_sum(weights, rows[[i]], Y[[i]])) for i in range(12)])
    norms = np.linalg.norm(each, order, axis=1)
    bound = np.median(norms)
    clipped = flat(network.gradient_sum(weights, rows, Y, bound, order))
    assert_allclose(clipped, np.minimum(1, bound / norms) @ each, atol=1e-12)


def test_descent_ends_where_the_penalised_gradient_vanishes(container):
    network = Network((5, 3), False)
    _, Y, start, _, _, rows = problem(network, container)
    batches = [np.arange(12)] * 300
    W, b = network.descend(start, rows, Y, batches, rate=0.5, alpha=0.1, proximal=0.2)
    of_W, of_b = network.gradient_sum([W, b], rows, Y)
    assert_allclose(of_W / 12 + 0.1 * W + 0.2 * (W - start[0]), 0, atol=1e-9)
    assert_allclose(of_b / 12 + 0.2 * (b - start[1]), 0, atol=1e-9)


@models
@pytest.mark.parametrize("alpha", [0.1, 1e30])
@pytest.mark.parametrize("corrected", [False, True])
def test_descent_equals_literal_steps_even_on_an_empty_row(network, container, alpha, corrected):
    X, Y, start, centre, scale, _ = problem(network, container)
    X = dense(X) * (np.arange(12) > 0)[:, None]
    batches = [np.array([0]), *np.arange(12).reshape(6, 2)] * 3
    expected, corrections = start, [np.cos(w) for w in start] if corrected else None
    for batch in batches:
        sums = network.gradient_sum(expected, Rows((X[batch] - centre) / scale), Y[batch])
        if corrected:
            sums = [g + len(batch) * c for g, c in zip(sums, corrections, strict=True)]
        expected = [
            (w - 0.5 * g / len(batch) + 0.5 * 0.2 * w0) / (1 + 0.5 * (0.2 + alpha * (w.ndim == 2)))
            for w, g, w0 in zip(expected, sums, start, strict=True)
        ]
    rows = Rows.standardised(container(X), centre, scale)
    weights = network.descend(
        start, rows, Y, batches, rate=0.5, alpha=alpha, proximal=0.2, corrections=corrections
    )
    assert_allclose(flat(weights), flat(expected), atol=1e-10)


def test_unit_rows_at_any_magnitude(container):
    X = container([[3e307, -4e307], [3e-310, 4e-310], [0, 0], [3, 4]])
    assert_allclose(dense(unit_rows(X)), [[0.6, -0.8], [0.6, 0.8], [0, 0], [0.6, 0.8]])
    assert_allclose(dense(unit_rows(X, 10)), [[0.6, -0.8], [0, 0], [0, 0], [0.3, 0.4]], atol=1e-99)
