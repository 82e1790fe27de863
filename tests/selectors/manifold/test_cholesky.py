"""The factorisation that is called through ctypes, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfedfs.selectors.manifold._cholesky import Cholesky


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize(("size", "width"), [(0, 2), (1, 1), (5, 0), (5, 9), (130, 3)])
def test_every_use_of_the_factor_gives_what_numpy_does(size, width, dtype, error, order):
    rng = np.random.default_rng(size)
    rows, diagonal = rng.normal(size=(3, size)), 1 + rng.random(size)
    matrix = np.array(rows.T @ rows, dtype, order=order)
    right = np.array(rng.normal(size=(size, width)), order=order)
    given = matrix.copy(), right.copy()
    factor, whole = Cholesky(matrix, diagonal), matrix + np.diag(diagonal)
    upper = np.linalg.cholesky(whole).T
    for found, expected in [
        (factor.upper, upper),
        (factor.times(right), upper @ right),
        (factor.solve(right), np.linalg.solve(whole, right)),
        *([(factor.inverse(), np.linalg.inv(whole))] if size else []),
    ]:
        assert found.dtype == dtype
        assert_allclose(found, expected, rtol=0, atol=error)
    assert_array_equal(matrix, given[0])
    assert_array_equal(right, given[1])


def test_what_lapack_cannot_take_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        Cholesky(np.ones((3, 3)), -0.5)
    with pytest.raises(ValueError, match="with 3 rows"):
        Cholesky(np.eye(3), 0.0).solve(np.ones((2, 4)))
