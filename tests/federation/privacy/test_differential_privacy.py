import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, LaplaceDpEvent, get_sigma_gaussian
from dp_accounting.pld import PLDAccountant
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from toy_method import MeanSelector, _Means, toy_data

from skfedfs.federation import (
    AdaptiveSelection,
    DifferentialPrivacy,
    Federation,
    Plan,
    RandomSelection,
    Release,
    Setting,
)
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.faults import Failing
from skfedfs.federation.privacy._accounting import gaussian_epsilon, gaussian_multiplier
from skfedfs.federation.privacy._noise import GRID, gaussian_share, laplace_share, snap

X, Y, IDS = toy_data()


def fit(privacy, n_rounds=1, X=X, Y=Y, **parts):
    federation = Federation(privacy=privacy, **parts)
    return MeanSelector(n_rounds=n_rounds, federation=federation).fit(X, Y, IDS)


@pytest.mark.parametrize("epsilon", [0.05, 1.0, 8.0, 200.0])
@pytest.mark.parametrize("delta", [1e-3, 1e-5, 1e-12])
def test_sigma_matches_an_outside_accountant(epsilon, delta):
    multiplier = gaussian_multiplier(epsilon, delta)
    assert multiplier == pytest.approx(get_sigma_gaussian(epsilon, delta), rel=1e-6)
    assert gaussian_epsilon(multiplier, delta) == pytest.approx(epsilon, rel=1e-6)


def test_one_release_and_five_need_the_known_noise():
    privacy = DifferentialPrivacy(1.0, 1e-5)
    assert privacy._scale(Release(1, 1)) == pytest.approx(3.73, abs=0.005)
    assert privacy._scale(Release(1, 1, share=0.2)) == pytest.approx(8.34, abs=0.005)


@pytest.mark.parametrize("delta", [1e-5, 0.0])
def test_uneven_shares_compose_to_the_budget(delta):
    privacy, accountant = DifferentialPrivacy(1.5, delta), PLDAccountant()
    for share in (0.1, 0.25, 0.65):
        scale = privacy._scale(Release(l2=2.0, l1=7.0, share=share))
        accountant.compose(GaussianDpEvent(scale / 2) if delta else LaplaceDpEvent(scale / 7))
    assert accountant.get_epsilon(delta or 1e-9) == pytest.approx(1.5, abs=2e-3)


@pytest.mark.parametrize("contributors", [1, 7])
@pytest.mark.parametrize(("draw", "law"), [(gaussian_share, "norm"), (laplace_share, "laplace")])
def test_shares_of_noise_add_up_to_the_whole(draw, law, contributors):
    source = np.random.default_rng(0).bytes
    total = sum(draw(20_000, 3.0, contributors, source) for _ in range(contributors))
    assert stats.kstest(total / 3.0, law).pvalue > 0.01


@pytest.mark.filterwarnings("ignore:test_seed")
@pytest.mark.parametrize("delta", [1e-5, 0.0])
def test_without_encryption_every_client_adds_the_whole_noise(delta):
    wide = toy_data(n_features=5000)[0]
    privacy = DifferentialPrivacy(2.0, delta, test_seed=0)
    selector = fit(privacy, n_rounds=2, X=wide)
    one = np.sqrt(5000 * 2) * get_sigma_gaussian(2.0, delta) if delta else 5000 * np.sqrt(2)
    noises = [total.arrays["x"] - wide.sum(axis=0) for total in selector.totals_]
    assert_allclose([total.noise for total in selector.totals_], one * np.sqrt(6))
    assert_allclose(np.std(noises, axis=1), one * np.sqrt(6), rtol=0.04)
    assert abs(np.corrcoef(noises)[0, 1]) < 0.05
    assert selector.privacy_spent_ == (2.0, delta, "gaussian" if delta else "laplace", 1)


def test_random_state_never_seeds_the_noise():
    assert (fit(DifferentialPrivacy()).scores_ != fit(DifferentialPrivacy()).scores_).any()
    with pytest.warns(UserWarning, match="not private"):
        first, second = (fit(DifferentialPrivacy(test_seed=3)) for _ in range(2))
    assert_array_equal(first.scores_, second.scores_)


def test_the_spent_budget_is_that_of_the_client_asked_most():
    selector = fit(DifferentialPrivacy(), n_rounds=10, selection=RandomSelection(0.3))
    most = np.bincount(np.concatenate([r["clients"] for r in selector.history_])).max()
    accountant = PLDAccountant()
    accountant.compose(GaussianDpEvent(get_sigma_gaussian(1, 1e-5) * np.sqrt(10)), int(most))
    assert most < 10
    assert selector.privacy_spent_.epsilon == pytest.approx(accountant.get_epsilon(1e-5), abs=2e-3)


def test_adaptive_selection_saves_no_budget():
    selector = fit(DifferentialPrivacy(), n_rounds=10, selection=AdaptiveSelection(0.3))
    assert selector.privacy_spent_.epsilon == 1.0


@pytest.mark.filterwarnings("ignore:Client")
def test_a_failed_answer_is_charged():
    faults = {i: Failing(rounds=[1 + i % 2]) for i in range(6)}
    selector = fit(DifferentialPrivacy(), n_rounds=2, faults=faults, on_client_error="skip")
    assert selector.privacy_spent_.epsilon == 1.0


def test_a_client_keeps_its_own_account():
    method = _Means(Setting(40, 3, mechanism="gaussian"), n_rounds=2, exact=False)
    client = Participant("a", X, Y, method, Federation(privacy=DifferentialPrivacy()), seed=0)

    def ask(number):
        return client.handle(Packet({"step": "update", "round": number}))

    assert ask(1).arrays.keys() == {"x"}
    with pytest.raises(ValueError, match="does not follow"):
        ask(1)
    ask(2)
    with pytest.raises(ValueError, match="exceed the privacy budget"):
        ask(3)


def test_checks_that_read_the_rows_are_off():
    constant = np.zeros_like(X)
    selector = fit(DifferentialPrivacy(), X=constant, Y=np.zeros_like(Y))
    assert len(set(selector.scores_)) == X.shape[1]
    assert np.isnan(selector.history_[0]["objective"])


@pytest.mark.parametrize("bounds", [(0, 1, 1), (1, np.inf, 1), (1, 1, np.nan), (1, 1, -0.5)])
def test_a_release_needs_real_bounds(bounds):
    with pytest.raises(ValueError, match="above 0"):
        Release(*bounds)


def test_laplace_noise_pays_for_its_rounding():
    size, scale = 10**7, DifferentialPrivacy(delta=0)._scale(Release(1, 2), 10**7)
    step = np.diff(np.unique(snap(np.linspace(0, 20 * GRID, 99), scale))).max()
    assert 0.99 < (2 + size * step) / scale <= 1


def test_weak_or_impossible_set_ups_are_named(monkeypatch):
    with pytest.warns(UserWarning, match="not below one over the 90 rows"):
        fit(DifferentialPrivacy(delta=0.05))
    with pytest.raises(ValueError, match="needs delta > 0"):
        fit(DifferentialPrivacy(delta=0, mechanism="gaussian"))
    with pytest.raises(ValueError, match="without a loss"):
        Plan({"x": (1,), "loss": ()}, averaged=False, release=Release(1, 1))
    monkeypatch.setattr(_Means, "plan", lambda *_: Plan({"x": (40,)}))
    with pytest.raises(ValueError, match="does not support differential privacy"):
        fit(DifferentialPrivacy())
