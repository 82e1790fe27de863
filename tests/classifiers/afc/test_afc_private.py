import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits

from skfedfs import FederatedAFCClassifier
from skfedfs.federation import DifferentialPrivacy, Federation, PrivacyWarning, SecureSum, Setting

pytestmark = pytest.mark.filterwarnings("ignore:test_seed")
X, y = load_digits(return_X_y=True)


def private(epsilon=1.0, delta=1e-5, encryption=None, **params):
    privacy = DifferentialPrivacy(epsilon, delta, test_seed=0)
    federation = Federation(privacy=privacy, encryption=encryption)
    return FederatedAFCClassifier(federation=federation, random_state=0, **params)


def any_request(method, rng):
    size = 10.0 ** rng.choice([-300, -1, 0, 2, 3, 29])
    shapes = method.training.network.shapes
    request = {name: size * rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    centre = rng.normal(size=6)
    scale = rng.choice([1 / 8, 1, 1e300], 6, p=[0.6, 0.3, 0.1])
    return request | {"centre": centre / np.linalg.norm(centre), "scale": scale}


@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize("hidden", [None, 3])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_one_row_moves_an_upload_by_at_most_its_sensitivity(mechanism, hidden, scale, container):
    rng, closest = np.random.default_rng(0), 0.0
    for trial in range(40):
        multiclass = bool(trial % 2)
        unrecorded = trial % 4 == 0
        setting = Setting(6, 4, multiclass, mechanism, unrecorded=unrecorded)
        bound = [0.3, 0.3, 0.3, 0.3, 0.3, 1e-6, 1e6][trial % 7]
        model = FederatedAFCClassifier(hidden, scale=scale, max_gradient_norm=bound)
        method = model._make_method(setting)
        request = any_request(method, rng) if trial % 5 else {}
        plan, uploads = method.plan(request), []
        X, Y = rng.normal(size=(5, 6)), np.eye(4)[rng.integers(0, 4, 5)]
        row = rng.choice([-1.0, 0.0, 1.0], 6) if trial % 3 else request.get("centre", np.ones(6))
        for sign in (1, -1):
            X[0] = sign * row * rng.choice([1e-320, 1, 1e3, 1e300, 1.7e308])
            Y[0] = np.eye(4)[sign] if multiclass else rng.integers(0, 2, 4)
            if unrecorded and sign == 1:
                Y[0, rng.integers(0, 2) :] = np.nan
            with warnings.catch_warnings(action="error"):
                upload = method.update(container(X), container(Y), {}, request, rng)
            assert {name: array.shape for name, array in upload.items()} == plan.shapes
            uploads.append(plan._flatten(upload))
        change = uploads[0] - uploads[1]
        shares = np.linalg.norm(change) / plan.release.l2, np.abs(change).sum() / plan.release.l1
        assert shares[0] <= 1
        assert shares[1] <= 1
        closest = max(closest, shares[mechanism == "laplace"])
    assert closest > 0.6  # the bound is not idle


@pytest.mark.parametrize(
    "change",
    [
        {"coef0": np.full((6, 4), 1e200)},
        {"coef0": np.full((6, 4), np.nan)},
        {"coef0": np.zeros((4, 6))},
        {"centre": np.ones(6)},
        {"centre": np.full(6, 1e300)},
        {"scale": np.full(6, 1e-9)},
        {"extra": np.zeros(1)},
    ],
)
def test_a_request_outside_the_bounds_is_refused(change):
    method = FederatedAFCClassifier()._make_method(Setting(6, 4, True, "gaussian"))
    with pytest.raises(ValueError, match=r"outside the bounds|expected|NaN"):
        method.plan(any_request(method, np.random.default_rng(0)) | change)


def test_it_is_useful_at_epsilon_one_under_a_secure_sum():
    train = np.flatnonzero(np.arange(len(y)) % 3 < 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*drown")
        model = private(encryption=SecureSum()).fit(X[train], y[train], train % 4)
    assert model.score(X[2::3], y[2::3]) > 0.8
    assert model.privacy_spent_ == (1.0, 1e-5, "gaussian", 4)
    assert np.isnan([record["objective"] for record in model.history_]).all()
    assert_allclose(model.predict_proba(1e200 * X[:5]), model.predict_proba(X[:5]))


def test_laplace_noise_spends_the_whole_budget_and_learns():
    model = private(8.0, 0).fit(X, y)
    assert model.privacy_spent_ == (8.0, 0.0, "laplace", 1)
    assert model.score(X, y) > 0.75


def test_drowning_noise_warns():
    with pytest.warns(PrivacyWarning, match="drown"):
        private().fit(X, y, np.arange(len(y)) % 40)


@pytest.mark.filterwarnings("ignore:The privacy noise")
@pytest.mark.parametrize("value", [0.0, 1.0, 1e300])
@pytest.mark.parametrize("scale", [True, False])
def test_no_error_depends_on_the_rows(value, scale):
    X, Y = np.full((20, 3), value), np.zeros((20, 2))
    model = private(hidden_layer_size=2, n_rounds=3, scale=scale).fit(X, Y, np.arange(20) // 19)
    assert np.isfinite(model.predict_proba(np.ones((1, 3)))).all()


def test_a_bound_whose_square_underflows_is_refused():
    with pytest.raises(ValueError, match="max_gradient_norm"):
        FederatedAFCClassifier(max_gradient_norm=1e-200).fit([[0], [1]], [0, 1])
