import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skfedfs import _rows
from skfedfs.federation import Total
from skfedfs.summaries import BEND, MISSING, CurveKnots, Curves, Moments
from skfedfs.summaries._quantiles import Quantiles

LEVELS = (0.25, 0.5, 0.75)


def play(method, parts, weights=None):
    n_rows = sum(part.shape[0] for part in parts)
    server, rounds = method.server([], None), 0
    while (request := server.request()) is not None:
        shapes = method.plan(request).shapes
        uploads = [
            method.update(part, None, {}, request, None, w)
            for part, w in zip(parts, weights or [None] * len(parts), strict=True)
        ]
        assert all(upload[name].shape == shapes[name] for upload in uploads for name in shapes)
        server.receive(Total({name: sum(u[name] for u in uploads) for name in shapes}, n_rows, 0))
        rounds += 1
    return server.result, rounds


def table(rng, n):
    z = rng.normal(size=(n, 11))
    z[:, 1] += 1e12
    z[:, 2] = z[:, 2] > 0.8
    z[:, 3] = np.round(z[:, 3] + 5, 1)
    z[:, 4] *= 1e-20
    z[:, 5] = 0.1
    z[:, 6] = -np.exp(8 * z[:, 6])
    z[:, 7] *= z[:, 7] > 0
    z[0, 8] = 1e100
    z[:, 9] = np.where(z[:, 9] < 1, 1 / 3, z[:, 9])
    z[1:][rng.random((n - 1, 11)) < 0.1] = np.nan
    return z


@pytest.mark.parametrize("seed", range(6))
def test_summaries_are_those_of_the_pooled_rows_for_any_split(seed, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 500)
    rng = np.random.default_rng(seed)
    X = table(rng, [2, 5, 30, 101, 400, 999][seed])
    ids = rng.integers(3, size=len(X))
    parts = [X[ids == i] if i else sparse.csr_array(X[ids == i]) for i in np.unique(ids)]

    expected = np.nanquantile(X, LEVELS, axis=0)
    found = play(Quantiles(11, LEVELS), parts)[0]
    room = 1e-4 * (expected[2] - expected[0]) + 4 * np.spacing(np.abs(expected))
    assert (np.abs(found[:3] - expected) <= room).all()
    assert_array_equal(found, play(Quantiles(11, LEVELS), [X])[0])

    n, mean, variance = play(Moments(11), parts)[0]
    assert_array_equal([n, found[3]], [(~np.isnan(X)).sum(axis=0)] * 2)
    assert_allclose(mean, np.nanmean(X, axis=0), rtol=1e-12)
    assert_allclose(variance, np.nanvar(X - X[0], axis=0), rtol=1e-8)


def test_typed_values_are_found_exactly_in_few_rounds():
    X = table(np.random.default_rng(0), 1000)[:, [2, 3]]
    found, rounds = play(Quantiles(2, (0.5,)), [X])
    assert_array_equal(found[0], np.nanmedian(X, axis=0))
    assert rounds == 3


@pytest.mark.parametrize("bracket", [[2, 5, 9], [0, 9, 5], [0, -5, 5], [0, 1, 2**63 - 1]])
def test_a_malformed_bracket_is_refused(bracket):
    with pytest.raises(ValueError, match="not ranges"):
        Quantiles(2, LEVELS).plan({"brackets": np.array([bracket], dtype=np.int64)})


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("method", [Moments(11), Quantiles(11, LEVELS), CurveKnots(11)])
def test_weights_are_repeated_rows(method, container, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 2000)
    rng = np.random.default_rng(0)
    X, weights = table(rng, 200), rng.integers(4, size=200)
    X[:, 1] -= 1e12
    found = play(method, [container(X)], [weights * 1.0])[0]
    assert_allclose(found, play(method, [X.repeat(weights, axis=0)])[0], rtol=1e-8, atol=1e-25)


def test_weights_that_add_up_to_one_give_the_same_summaries():
    X, weights = table(np.random.default_rng(0), 300), [np.full(300, 1 / 300)]
    X[:, 5] = 0.1
    for method, rows in ((Quantiles(11, LEVELS), slice(3)), (Moments(11), slice(1, 3))):
        assert_allclose(play(method, [X], weights)[0][rows], play(method, [X])[0][rows], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_knots_lie_near_their_quantiles_whatever_the_column(seed):
    X = table(np.random.default_rng(seed), 2000)
    X[:, 6] = -np.sqrt(-X[:, 6])  # 12 orders of magnitude; the rounds do not reach to 24
    knots = Curves(play(CurveKnots(11), [X[:700], sparse.csr_array(X[700:])])[0]).knots
    for x, own in zip(X.T, knots.T, strict=True):
        x, slack = x[~np.isnan(x), None], 1e-13 * np.abs(own)
        levels = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
        assert ((x < own - slack).mean(axis=0) < levels + 0.15).all()
        assert ((x <= own + slack).mean(axis=0) > levels - 0.15).all()


def untidy(rng, n):
    X = rng.normal(size=(n, 7))
    X[:, 1], X[:, 2] = X[:, 1] > 0, np.arange(n) < 3
    X[:, 3], X[:, 4], X[:, 5] = rng.integers(3, size=n), 7, np.nan
    X[rng.random(n) < 0.2, 6] = np.nan
    return X


def test_curves_take_two_rounds_and_are_the_same_in_any_unit():
    X = untidy(np.random.default_rng(0), 1000)
    summary, rounds = play(CurveKnots(7), [X])
    curves = Curves(summary)
    assert rounds == 2
    assert curves.columns[curves.kinds == BEND].tolist() == [0, 3, 6, 0, 6]
    assert curves.columns[curves.kinds == MISSING].tolist() == [6]
    Z = curves.terms(X)
    assert_allclose(Z[:, 1:3], X[:, 1:3], atol=1e-12)
    assert_allclose(curves.terms(sparse.csr_array(X)).toarray(), Z, atol=1e-12)
    assert_allclose([curves.means, curves.deviations], [Z.mean(axis=0), Z.std(axis=0)], atol=0.01)
    other = Curves(play(CurveKnots(7), [88.4 * X + 32])[0]).terms(88.4 * X + 32)
    assert_allclose(other - other[0], Z - Z[0], atol=1e-9)


def test_a_wild_value_hardly_moves_the_other_rows_terms():
    X = np.random.default_rng(0).normal(1.1, 0.25, size=(2000, 1)).repeat(3, axis=1)
    X[0, 1:] = 9999, -1e30
    Z = Curves(play(CurveKnots(3), [X])[0]).terms(X)
    assert np.corrcoef(Z[:, :3].T).min() > 0.99


def test_weighted_terms_are_piecewise_linear_functions_in_own_units():
    rng = np.random.default_rng(0)
    curves = Curves(play(CurveKnots(7), [untidy(rng, 500)])[0])
    X, weights = 2 * untidy(rng, 200), rng.normal(size=(2, len(curves)))
    X[:5] = np.nan
    at_knots, if_missing = curves.functions(weights)
    knots, slopes = curves.hinges(at_knots)
    for output, expected in enumerate(weights @ curves.terms(X).T):
        lines = [np.interp(X[:, j], curves.knots[:, j], at_knots[output, :, j]) for j in range(7)]
        bent = np.nansum(slopes[output] * np.maximum(X[:, None] - knots, 0), axis=1)
        for found in (np.transpose(lines), at_knots[output, 0] + bent):
            total = np.where(np.isnan(X), if_missing[output], found).sum(axis=1)
            assert_allclose(total, expected, atol=1e-9)


@pytest.mark.parametrize("n_rows", [12, 40, 150, 600])
@pytest.mark.parametrize("weight", [None, 0.001, 17.3])
def test_a_knot_is_the_mean_of_five_neighbouring_rows_or_more(n_rows, weight):
    X = np.random.default_rng(n_rows).lognormal(size=(n_rows, 20)) * np.resize([1, -1], 20)
    summary = play(CurveKnots(20), [X], weight and [np.full(n_rows, weight)])[0]
    for x, knots in zip(np.sort(X, axis=0).T, Curves(summary).knots.T, strict=True):
        sums, (start, end) = np.r_[0, x.cumsum()], np.triu_indices(n_rows + 1, 5)
        means = (sums[end] - sums[start]) / (end - start)
        assert np.abs(means - knots[:, None]).min(axis=1).max() < 1e-10
        assert np.abs(x - knots[:, None]).min() > 1e-10


def test_a_few_rows_beside_a_common_value_give_no_knot_and_a_few_gaps_no_term():
    X = np.zeros((100, 4))
    X[:50, 0], X[:2, 0] = 1, [7.3, 8.1]
    X[:7, 1] = -3.7, 1, 2, 3, 4, 5, 9
    X[:50, 2:], X[:4, 2], X[:5, 3] = 1, np.nan, np.nan
    curves = Curves(play(CurveKnots(4), [X])[0])
    assert_allclose(curves.knots[[0, -1], :2], [[0, 0], [1, np.mean([2, 3, 4, 5, 9])]], atol=1e-12)
    assert curves.columns[curves.kinds == MISSING].tolist() == [3]
    assert curves.summary[7].tolist() == [0, 0, 0, 0.05]
