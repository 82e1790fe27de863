"""The public checks pass the guide's method, and each fails one that has its fault."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from estimators import IDS, X, Y
from numpy.testing import assert_allclose
from outside_method import blocks, install

from skfedfs.testing import _common, _federated, _runner, check_method


@pytest.fixture
def module(tmp_path, monkeypatch):
    install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("covariance")
    del sys.modules["covariance"]


def test_the_guides_method_passes_and_scores_as_it_says(module):
    exec(blocks("{code-block} python")[0], found := {})
    assert set(found["skipped"]) <= {"check_array_api_input"}
    covariances = np.cov(X.T, Y.T, bias=True)[: X.shape[1], X.shape[1] :]
    fitted = module.CovarianceSelector().fit(X, Y, IDS)
    assert_allclose(fitted.covariances_, covariances, atol=1e-12)
    assert_allclose(fitted.scores_, (covariances**2).sum(axis=1))


def around(cls, name, change):
    """Return the arguments that make `cls.name` pass its result through `change`."""
    old = getattr(cls, name)
    return cls, name, lambda *given, **named: change(old(*given, **named), *given)


def understated(norm):
    def change(plan, *_):
        if plan.release is None:
            return plan
        return replace(
            plan, release=replace(plan.release, **{norm: getattr(plan.release, norm) / 2})
        )

    return lambda m: around(m.Covariance, "plan", change)


def overwrite(upload, half, X, *_):
    X[0] = 0
    return upload


def remember(half, method):
    """Count messages on the method, where a new process would not find the count."""
    method.seen = getattr(method, "seen", 0) + 1
    half.bound = method.seen
    return half


def two_rounds(m):
    def request(server):
        server.asked = getattr(server, "asked", 0) + 1
        return {} if server.asked <= 2 else None

    m.Server.request = request
    return around(m.Covariance, "client", remember)


SENSITIVITY = _federated.check_no_row_moves_a_private_upload_beyond_its_release
EXPORT = _federated.check_the_exported_result_is_all_that_a_site_needs


@pytest.mark.parametrize(
    ("check", "fault", "problem"),
    [
        (SENSITIVITY, understated("l2"), "^In round 1 .* Release states l2"),
        (SENSITIVITY, understated("l1"), "Release states l1"),
        (SENSITIVITY, lambda m: (m.Covariance, "client", lambda _: m.Client(None)), "moves the"),
        (
            EXPORT,
            lambda m: around(m.CovarianceSelector, "_export", lambda a, _: a | {"n": np.arange(2)}),
            "not finite float64",
        ),
        (
            EXPORT,
            lambda m: (
                m.CovarianceSelector,
                "_import",
                lambda s, a, _: s._rank(np.ravel(a["scores"])),
            ),
            "took a damaged",
        ),
        (_federated.check_only_the_state_lasts_between_messages, two_rounds, "outside its state"),
        (
            _federated.check_only_the_state_lasts_between_messages,
            lambda m: (m.Client, "prepare", lambda *_: {"model": object()}),
            "no numeric array",
        ),
        (
            _federated.check_one_seed_gives_one_result,
            lambda m: (
                m.Covariance,
                "client",
                lambda _: m.Client(np.random.default_rng().random()),
            ),
            "not equal",
        ),
        (
            _federated.check_a_secure_sum_gives_the_same,
            lambda m: around(
                m.CovarianceSelector,
                "_make_method",
                lambda method, _, setting: (
                    vars(method).update(bound=1 + setting.encrypted) or method
                ),
            ),
            "Not equal",
        ),
        (
            _common.check_the_input_is_left_as_it_was,
            lambda m: around(m.Client, "update", overwrite),
            "changed X",
        ),
        (
            _common.check_a_fitted_estimator_holds_no_rows,
            lambda m: around(
                m.CovarianceSelector, "fit", lambda s, _, X, *y: vars(s).update(X_=X) or s
            ),
            "grows with the rows",
        ),
    ],
)
def test_a_fault_is_found(module, check, fault, problem):
    setattr(*fault(module))
    with pytest.raises(AssertionError, match=problem):
        check(module.CovarianceSelector())


def test_all_failures_are_listed(module, monkeypatch):
    monkeypatch.setattr(_runner, "estimator_checks_generator", lambda estimator: [])
    setattr(*understated("l2")(module))
    module.CovarianceSelector._export = lambda self: {}
    with pytest.raises(AssertionError, match="fails these checks") as caught:
        check_method(module.CovarianceSelector())
    assert {EXPORT.__name__, SENSITIVITY.__name__} <= set(
        str(caught.value).replace(":", "").split()
    )
    with pytest.raises(TypeError, match="not the class"):
        check_method(module.CovarianceSelector)
