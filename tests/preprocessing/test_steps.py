"""The imputer and the scaler equal scikit-learn's on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler
from step_helpers import draw

from skfedfs import FederatedImputer, FederatedScaler
from skfedfs._utils import dense
from skfedfs.federation import DifferentialPrivacy, Federation

every_seed = pytest.mark.parametrize("seed", range(4))
both_kinds = pytest.mark.parametrize("container", [np.array, sparse.csr_array])


@every_seed
@both_kinds
@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_imputer(seed, container, strategy):
    X, Y, ids = draw(seed, gaps=0.2)
    X[:, 2] = np.nan_to_num(X[:, 2])
    expected = SimpleImputer(strategy=strategy, add_indicator=True).fit(X)
    imputer = FederatedImputer(strategy, add_indicator=True)
    found = imputer.fit_transform(container(X), Y, ids)
    assert sparse.issparse(found) == (container is not np.array)
    assert_allclose(dense(found), expected.transform(X), atol=1e-12 if strategy == "mean" else 2e-3)
    assert_array_equal(imputer.get_feature_names_out(), expected.get_feature_names_out())


def test_a_column_that_nobody_has_is_kept_and_named():
    with pytest.warns(UserWarning, match=r"\['b'\]"):
        found = FederatedImputer().fit_transform(pd.DataFrame({"a": [1, 2], "b": np.nan}))
    assert found.tolist() == [[1, 0], [2, 0]]


@every_seed
@both_kinds
@pytest.mark.parametrize("robust", [False, True])
def test_scaler(seed, container, robust):
    X, _, ids = draw(seed, gaps=0.1)
    centred = container is np.array
    expected = RobustScaler(with_centering=centred) if robust else StandardScaler(with_mean=centred)
    X = X[:, :4] if robust else X  # the last column's quartiles tie, which has a test of its own
    scaler = FederatedScaler(robust)
    found = scaler.fit_transform(container(X), client_ids=ids)
    assert sparse.issparse(found) != centred
    room = 3e-4 if robust else 1e-10
    assert_allclose(dense(found), expected.fit_transform(X), rtol=room, atol=room)
    assert_allclose(dense(scaler.inverse_transform(found)), X, atol=1e-12)


def test_clip_and_bounds():
    X = np.array([[-5.0, 1], [0, 2], [2, 3], [99, 4]])
    scaler = FederatedScaler(bounds=([-2, 0], 4)).fit(X)
    assert_allclose(scaler.transform(X), StandardScaler().fit_transform(X.clip(-2, 4)))
    expected = StandardScaler().fit_transform(X).clip(-1, 1)
    assert_allclose(FederatedScaler(clip=1).fit_transform(X), expected)
    for bounds, problem in [((0, [1, 2, 3]), "pair"), ((1, [2, 1]), "column 1")]:
        with pytest.raises(ValueError, match=problem):
            FederatedScaler(bounds=bounds).fit(X)


def test_a_range_of_mere_rounding_is_no_scale():
    X = np.repeat([[0.3], [0.1 * 3]], 10, axis=0)
    assert FederatedScaler(robust=True).fit(X).scale_ == RobustScaler().fit(X).scale_ == 1


@both_kinds
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_zero_quartile_range_is_that_of_the_other_values(container, unit):
    rng = np.random.default_rng(0)
    others = np.c_[rng.normal(9, 1, 300), rng.exponential(size=300), np.ones(300)] * unit
    common = np.array([9 * unit, 0, 0])
    X = np.c_[np.vstack([others, np.tile(common, (1200, 1))]), np.full(1500, unit)]
    scaler = FederatedScaler(robust=True, clip=5).fit(container(X), client_ids=np.arange(1500) % 3)
    expected = np.ptp([*np.quantile(others, [0.25, 0.75], axis=0), common], axis=0)
    assert_allclose(scaler.scale_, [*expected, 1], rtol=3e-4)
    assert len(np.unique(dense(scaler.transform(container(X)))[:, 0])) == 301


@pytest.mark.parametrize("missing", [0.4, 0.49, 0.6])
def test_imputed_values_do_not_shrink_the_robust_scale(missing):
    X = np.random.default_rng(0).normal(50, 10, size=(1000, 1))
    X[: int(1000 * missing)] = np.nan
    scaler = FederatedScaler(robust=True).fit(FederatedImputer("median").fit_transform(X))
    assert_allclose(scaler.scale_, RobustScaler().fit(X).scale_, rtol=0.01)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("common", [0, 9])
def test_a_private_quartile_range_is_never_one_raw_unit(unit, common):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(9, 1, 4000), np.full(16000, common)][:, None] * unit
    federation = Federation(privacy=DifferentialPrivacy(2.0))
    scale = FederatedScaler(robust=True, federation=federation).fit(X).scale_[0]
    assert scale / unit == pytest.approx(1.35 if common else 9.67, rel=0.5)


@both_kinds
@pytest.mark.parametrize(
    "step",
    [
        FederatedImputer(add_indicator=True),
        FederatedImputer("median", add_indicator=True),
        FederatedScaler(bounds=(-50, 50)),
        FederatedScaler(robust=True),
    ],
)
def test_weights_are_repeated_rows(container, step):
    X, _, ids = draw(0, gaps=0.1)
    weights = np.random.default_rng(0).integers(4, size=len(X)) * ~np.isnan(X[:, 0])
    expected = step.fit(container(X.repeat(weights, axis=0)))._export()
    found = step.fit(container(X), client_ids=ids, sample_weight=weights)._export()
    for name in found:
        assert_allclose(found[name], expected[name], rtol=1e-10)
