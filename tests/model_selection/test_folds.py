"""Which rows share a fold, what weights mean, and what `cv` may be."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    StratifiedKFold,
)
from sklearn.pipeline import Pipeline

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression, MLkNN
from skfedfs._config import to_config
from skfedfs._data import Data
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import DifferentialPrivacy, Federation, Host, SecureSum, Setting, build_run
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import FederatedGridSearchCV, make_study
from skfedfs.model_selection._groups import with_copies

DATA = make_federated_multilabel(240, 6, 3, n_informative=3, n_redundant=1, random_state=0)
X, Y, IDS = DATA.data, DATA.target, np.arange(240) % 6
PRIVATE = Federation(privacy=DifferentialPrivacy(1.0))


def study(**options):
    return make_study([2, 4]).set_params(references=False, **{"cv": 2} | options)


def test_noise_scores_chance_once_a_patients_rows_share_a_fold():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(150), 5)
    rows, ill = rng.normal(size=(150, 10))[patients], rng.integers(2, size=(150, 1))[patients]
    visits = rows + rng.normal(size=rows.shape) / 50
    pipe = Pipeline([("select", FederatedForwardSelector(10)), ("classify", MLkNN(3))])
    search = FederatedGridSearchCV(pipe, {}, scoring="roc_auc", references=False)
    assert search.fit(visits, ill, patients % 2).best_score_ > 0.9
    assert search.fit(visits, ill, patients % 2, groups=patients).best_score_ < 0.65
    assert search.fit(rows, ill, patients % 2).best_score_ < 0.65


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_copies_join_groups_but_rows_that_agree_by_chance_do_not(container):
    rows = X[:40].copy()
    rows[3, 0], rows[4, 1] = np.nan, 0
    rows[[10, 11]] = rows[[3, 4]]
    groups = np.arange(40)
    groups[20] = 10
    found = with_copies(container(rows), groups)
    assert (found[3] == found[10] == found[20] != found[4] == found[11], len(set(found))) == (1, 37)
    marks = 1.0 * (np.random.default_rng(0).random((500, 4)) < 0.3)
    assert len(set(with_copies(container(marks), None))) == 500


def test_weights_equal_repeated_rows():
    weights = np.random.default_rng(0).integers(4, size=240) * (IDS != 5)
    weighted = study().fit(X, Y, IDS, sample_weight=weights)
    repeated = study().fit(*(each.repeat(weights, axis=0) for each in (X, Y, IDS)))
    for name in ("scores", "constant", "labels"):
        found, expected = weighted.evidence_[name], repeated.evidence_[name]
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)
    again = weighted.score(X.repeat(weights, axis=0), Y.repeat(weights, axis=0))
    assert weighted.score(X, Y, sample_weight=weights) == pytest.approx(again)


def test_a_private_search_refuses_groups_and_weights_and_its_folds_ignore_the_rows():
    private = study(federation=PRIVATE)
    with pytest.raises(ValueError, match="Keep one row of each group"):
        private.fit(X, Y, IDS, groups=np.arange(240) // 2)
    with pytest.raises(ValueError, match="no weights"):
        private.fit(X, Y, IDS, sample_weight=np.ones(240))
    run = build_run(private, Setting(6, 3), ["a"], 0)
    hosts = [Host("a", Data(X, Y, groups=groups), run) for groups in (None, IDS)]
    assert_array_equal(*(host.rows(run.stages[0].fold) for host in hosts))


@pytest.mark.parametrize(
    ("cv", "same"),
    [(KFold(2, shuffle=True), 2), (LeaveOneGroupOut(), "clients"), (GroupKFold(3),) * 2],
)
def test_splitters_are_saved_and_mean_what_numbers_do(cv, same, tmp_path):
    found, ids = study(cv=cv).fit(X, Y, IDS % 3), IDS % 3
    save_pipeline(found, tmp_path / "study.json")
    again = clone(load_pipeline(tmp_path / "study.json")).fit(X, Y, ids)
    for other in (again, study(cv=same).fit(X, Y, ids)):
        assert_allclose(other.cv_results_["mean_test_score"], found.cv_results_["mean_test_score"])


@pytest.mark.parametrize("federation", [None, Federation(encryption=SecureSum())])
def test_clients_left_out_in_groups_equal_scikit_learn(federation):
    model, grid, y = FederatedLogisticRegression(site_effects="keep"), {"C": [0.1, 1]}, Y[:, 0]
    options = {"scoring": "neg_brier_score"}
    expected = GridSearchCV(model, grid, cv=PredefinedSplit(IDS % 2), **options).fit(X, y)
    search = FederatedGridSearchCV(model, grid, cv=GroupKFold(2), federation=federation, **options)
    found = search.fit(X, y, IDS).cv_results_
    assert found.keys() == expected.cv_results_.keys()
    assert_allclose(found["split1_test_score"], expected.cv_results_["split1_test_score"], 1e-5)
    assert found["mean_score_time"][0] > 0 and found["mean_fit_time"][0] > 0
    assert search.refit_time_ > 0


def test_a_list_of_splits_equals_scikit_learn_and_its_rows_are_not_saved(tmp_path):
    model, grid, y = FederatedLogisticRegression(site_effects="keep"), {"C": [0.1, 1]}, Y[:, 0]
    options = {"cv": list(StratifiedKFold(3).split(X, y)), "scoring": "neg_brier_score"}
    expected = GridSearchCV(model, grid, **options).fit(X, y).cv_results_
    search = FederatedGridSearchCV(model, grid, **options).fit(X, y, IDS)
    for name in (f"split{fold}_test_score" for fold in range(3)):
        assert_allclose(search.cv_results_[name], expected[name], 1e-5)
    assert not search.evidence_.own["problem"].any()
    save_pipeline(search, tmp_path / "study.json")
    assert load_pipeline(tmp_path / "study.json").cv == 3
    with pytest.raises(ValueError, match="A site deals its own folds"):
        to_config(search)


HALVES = list(KFold(2).split(X))


@pytest.mark.parametrize(
    ("options", "groups", "problem"),
    [
        ({"cv": []}, None, "every row exactly once"),
        ({"cv": HALVES[:1]}, None, "every row exactly once"),
        ({"cv": HALVES * 2}, None, "every row exactly once"),
        ({"cv": [(train[1:], test) for train, test in HALVES]}, None, "all the other rows"),
        ({"cv": [1, 2]}, None, "pairs of training and test rows"),
        ({"cv": list(KFold(2).split(range(241)))}, None, "pairs of training and test rows"),
        ({"cv": HALVES}, np.arange(240) % 120, "one group at client 0 in two folds"),
        ({"cv": HALVES, "federation": PRIVATE}, None, "no list of splits"),
    ],
)
def test_a_list_of_splits_that_would_mislead_is_refused(options, groups, problem):
    with pytest.raises(ValueError, match=problem):
        study(**options).fit(X, Y, IDS, groups)


@pytest.mark.parametrize(
    ("cv", "ids", "problem"),
    [
        (GroupKFold(3), IDS, r"undo the encryption.*n_splits=2"),
        ("clients", IDS % 5, r"as in cv=5\.$"),
        (GroupKFold(7), IDS, "but there are 6"),
        (GroupKFold(2), None, "only one"),
        (StratifiedKFold(2), IDS, "'cv' parameter"),
    ],
)
def test_folds_that_cannot_work_are_refused_with_a_way_that_does(cv, ids, problem):
    with pytest.raises(ValueError, match=problem):
        study(cv=cv, federation=Federation(encryption=SecureSum())).fit(X, Y, ids)
