import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skfedfs import _rows
from skfedfs.federation import Total
from skfedfs.summaries._moments import Moments
from skfedfs.summaries._quantiles import Knots, Quantiles

LEVELS = (0.25, 0.5, 0.75)


def play(method, parts):
    server, rounds = method.server([], None), 0
    while (request := server.request()) is not None:
        shapes = method.plan(request).shapes
        uploads = [method.update(part, None, {}, request, None) for part in parts]
        assert all(upload[name].shape == shapes[name] for upload in uploads for name in shapes)
        server.receive(Total({name: sum(u[name] for u in uploads) for name in shapes}, 0, 0))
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


def test_a_knot_is_usable_only_with_values_on_both_sides():
    X = np.column_stack([np.arange(10.0), np.arange(10) % 2, [0] + [1] * 8 + [2], [np.nan] * 10])
    knots, usable = play(Knots(4), [X])[0]
    assert knots.T.tolist() == [[3, 6], [0, 1], [1, 1], [0, 0]]
    assert usable.T.tolist() == [[1, 1], [0, 0], [1, 0], [0, 0]]


@pytest.mark.parametrize("bracket", [[2, 5, 9], [0, 9, 5], [0, -5, 5], [0, 1, 2**63 - 1]])
def test_a_malformed_bracket_is_refused(bracket):
    with pytest.raises(ValueError, match="not ranges"):
        Quantiles(2, LEVELS).plan({"brackets": np.array([bracket], dtype=np.int64)})
