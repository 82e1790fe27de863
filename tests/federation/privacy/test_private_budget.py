"""One privacy budget for a pipeline or a search."""

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, LaplaceDpEvent
from dp_accounting.pld import PLDAccountant
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfedfs import (
    FederatedAFCClassifier,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
)
from skfedfs._data import Data
from skfedfs.federation import (
    DifferentialPrivacy,
    Federation,
    Host,
    MalformedPacketError,
    Packet,
    Setting,
    build_run,
    federate,
    simulate,
    total_privacy_spent,
)
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._folds import deal_parts
from skfedfs.model_selection import FederatedGridSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::skfedfs.federation.PrivacyWarning")
X = np.random.default_rng(0).normal(size=(120, 6))
Y = 1.0 * (X[:, :2] > 0)
CLIENTS = {"a": np.arange(70), "b": np.arange(70, 120)}
K = "federatedforwardselector__n_features_to_select"


def private(epsilon=1.0, delta=1e-5, **options):
    return Federation(privacy=DifferentialPrivacy(epsilon, delta, **options))


def pipeline():
    return make_pipeline(FederatedForwardSelector(3), FederatedAFCClassifier(n_rounds=2))


def outline(estimator):
    return build_run(estimator, Setting(6, 2), list(CLIENTS), 0)


@pytest.fixture
def releases(monkeypatch):
    """The noise of each upload of client "a", in units of its sensitivity."""
    seen, perturb = [], DifferentialPrivacy._perturb

    def spy(self, values, release, contributors, key):
        if key[0] == "a":
            scale = self._scale(release, values.size)
            seen.append(
                GaussianDpEvent(scale / release.l2)
                if self.delta
                else LaplaceDpEvent(scale / release.l1)
            )
        return perturb(self, values, release, contributors, key)

    monkeypatch.setattr(DifferentialPrivacy, "_perturb", spy)
    return seen


def outside_total(events, delta):
    accountant = PLDAccountant(value_discretization_interval=2e-4)
    for event in events:
        accountant.compose(event)
    return accountant.get_epsilon(delta or 1e-12)


@pytest.mark.parametrize("delta", [1e-5, 0.0])
@pytest.mark.parametrize("as_one_run", [False, True])
def test_a_pipeline_spends_its_budget_and_no_more(releases, delta, as_one_run):
    pipe = federate(pipeline(), private(1.5, delta))
    assert outline(pipe).cost == (1.5, delta)
    if as_one_run:
        fitted = simulate(pipe, Data(X, Y, CLIENTS), seed=0)
    else:
        ids = np.where(np.arange(120) < 70, "a", "b")
        fitted = pipe.fit(X, Y, **{f"{name}__client_ids": ids for name in pipe.named_steps})
    assert total_privacy_spent(fitted)[:2] == (1.5, delta)
    assert outside_total(releases, delta) == pytest.approx(1.5, abs=3e-3)


def test_steps_with_budgets_of_their_own_are_composed(releases):
    pipe = pipeline()
    pipe[0].federation, pipe[1].federation = private(1.0, 1e-6), private(0.5)
    spent = simulate(pipe, Data(X, Y, CLIENTS), seed=0).privacy_spent_
    assert spent[:2] == outline(pipe).cost
    assert spent.epsilon == pytest.approx(outside_total(releases, 1e-5), abs=3e-3)
    pipe[1].federation = private(0.5, 0)
    with pytest.raises(ValueError, match="no exact total"):
        outline(pipe)


def test_one_step_keeps_its_budget_and_several_draw_different_noise():
    alone = federate(FederatedForwardSelector(), private(0.3, test_seed=4)).federation.privacy
    assert (alone.epsilon, alone.test_seed) == (0.3, 4)
    pipe = federate(pipeline(), private(test_seed=4))
    assert len({step.federation.privacy.test_seed for step in pipe}) == 2
    assert outline(pipeline()).cost is None


@pytest.mark.parametrize("place", [0, 1])
def test_no_total_covers_a_step_without_noise(place):
    steps = [FederatedForwardSelector(3, federation=private())]
    steps.insert(place, [StandardScaler(), MLkNN()][place])
    with pytest.raises(ValueError, match="without noise"):
        total_privacy_spent(make_pipeline(*steps).fit(X, Y))
    assert total_privacy_spent(FederatedForwardSelector(3).fit(X, Y)) is None


@pytest.mark.parametrize("delta", [1e-5, 0.0])
@pytest.mark.parametrize("options", [{}, {"cv": "clients"}, {"refit": False}])
def test_a_search_costs_its_budget(delta, options):
    grid = {K: [2, 3], "federatedafcclassifier__alpha": [0.1, 1]}
    search = FederatedGridSearchCV(pipeline(), grid, federation=private(2.0, delta), **options)
    assert outline(search).cost == (2.0, delta)


def test_a_client_answers_the_refit_of_one_candidate_only():
    grid = {"alpha": [0.1, 1]}
    run = outline(FederatedGridSearchCV(FederatedAFCClassifier(), grid, federation=private()))
    host, update = Host("a", Data(X, Y), run), Packet({"step": "update", "round": 1})
    first, second = (candidate.final for candidate in run.candidates)
    in_fold = [run.stages[candidate.scores[0]].after for candidate in run.candidates]
    host.handle(Bundle(dict.fromkeys([*in_fold, first], update)).packed())
    later = Host("a", Data(X, Y), run, host.state)
    with pytest.raises(MalformedPacketError, match="exceed the privacy budget of the run"):
        later.handle(Bundle({second: update}).packed())


def test_searches_without_a_bound_are_refused():
    local = make_pipeline(FederatedForwardSelector(3), MLkNN())
    with pytest.raises(ValueError, match="cannot score MLkNN"):
        outline(FederatedGridSearchCV(local, {}, federation=private()))
    with pytest.raises(ValueError, match="one budget in all"):
        outline(FederatedGridSearchCV(federate(pipeline(), private()), {}, cv="clients"))


@pytest.mark.parametrize("delta", [1e-5, 0.0])
@pytest.mark.parametrize("cv", [3, "clients"])
def test_every_row_of_a_search_bears_the_budget(releases, monkeypatch, delta, cv):
    folds, answer = [], Host._answer

    def spy(self, indices, packet):
        folds.extend([self.run.stages[indices[0]].fold] * (self.name == "a"))
        return answer(self, indices, packet)

    monkeypatch.setattr(Host, "_answer", spy)
    selector = FederatedForwardSelector(site_effects="remove")
    pipe = make_pipeline(
        FederatedImputer(), FederatedScaler(), selector, FederatedLogisticRegression()
    )
    search = FederatedGridSearchCV(pipe, {K: [1, 2]}, cv=cv, federation=private(2.0, delta))
    labels = np.where(X[:, 2:4] > 1, np.nan, Y)
    assert simulate(search, Data(X, labels, CLIENTS), seed=0).privacy_spent_[:2] == (2.0, delta)
    reads = np.array(
        [np.isin(range(70), fold.rows("a", deal_parts("a", 70, fold.count))) for fold in folds]
    )
    for read in np.unique(reads, axis=1).T:
        events = [event for event, mine in zip(releases, read, strict=True) if mine]
        assert outside_total(events, delta) == pytest.approx(2.0, abs=0.02)
