import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from skfedfs import (
    FederatedAFCClassifier,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
)
from skfedfs.datasets import make_federated_multilabel
from skfedfs.io import (
    load_classifier,
    load_pipeline,
    load_selection,
    save_classifier,
    save_pipeline,
    save_selection,
)
from skfedfs.metrics import coverage_scorer
from skfedfs.model_selection import FederatedGridSearchCV

DATA = make_federated_multilabel(
    150, 8, 3, n_clients=2, n_informative=3, n_redundant=0, random_state=0
)
FULL, Y = pd.DataFrame(DATA.data).add_prefix("c"), DATA.target
X = FULL.mask(np.random.default_rng(0).random(FULL.shape) < 0.1)
PIPE = make_pipeline(
    FederatedImputer(add_indicator=True),
    FederatedScaler(robust=True, clip=3),
    FederatedForwardSelector(3),
    FederatedLogisticRegression(terms="curves", random_state=np.random.RandomState(0)),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.json"


@pytest.mark.parametrize(
    "y", [Y, 2 * Y - 1, Y == 1, Y.argmax(axis=1), np.array(["é", "=1"])[Y[:, 0]]]
)
@pytest.mark.parametrize(
    "model", [FederatedLogisticRegression(), FederatedAFCClassifier(2, n_rounds=2)]
)
def test_a_classifier_answers_as_before(path, model, y):
    model = clone(model).fit(DATA.data, y)
    save_classifier(model, path)
    loaded = load_classifier(path)
    assert_array_equal(loaded.predict_proba(DATA.data), model.predict_proba(DATA.data))
    assert_array_equal(loaded.predict(DATA.data), model.predict(DATA.data), strict=True)


def test_a_sparse_fit_stays_sparse(path):
    rows = sparse.csr_array(DATA.data)
    pipe = make_pipeline(FederatedScaler(), FederatedForwardSelector(3)).fit(rows, Y)
    save_pipeline(pipe, path)
    assert (load_pipeline(path).transform(rows) != pipe.transform(rows)).nnz == 0


def test_a_search_comes_back_whole(path):
    grid = {"federatedforwardselector__n_features_to_select": [2, 3]}
    search = FederatedGridSearchCV(PIPE, grid, cv=2, scoring=coverage_scorer)
    search.fit(X, pd.DataFrame(Y, columns=list("abc")), DATA.client_ids)
    save_pipeline(search, path)
    loaded = load_pipeline(path)
    assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))
    for name in ["best_params_", "best_score_", "n_splits_", "multimetric_", "n_iter_", "scoring"]:
        assert getattr(loaded, name) == getattr(search, name)
    pd.testing.assert_frame_equal(
        pd.DataFrame(loaded.cv_results_), pd.DataFrame(search.cv_results_)
    )
    for name, value in search.evidence_.items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(loaded.evidence_[name], value, check_dtype=False)
        else:
            assert loaded.evidence_[name] == value
    assert loaded.evidence_.labels["name"].tolist() == ["a", "b", "c"]
    save_pipeline(loaded, path.with_name("again.json"))
    assert path.with_name("again.json").read_text() == path.read_text()


@pytest.mark.parametrize(
    "estimator", [PIPE, PIPE[2:], PIPE[2]], ids=["all", "last two", "selector"]
)
def test_a_loaded_result_finds_its_columns_by_name(path, estimator):
    rows = X if estimator is PIPE else FULL
    fitted = clone(estimator).fit(rows, Y)
    alone = not hasattr(fitted, "predict")
    (save_selection if alone else save_pipeline)(fitted, path)
    loaded = pickle.loads(pickle.dumps((load_selection if alone else load_pipeline)(path)))
    use, expected = (each.transform if alone else each.predict_proba for each in (loaded, fitted))
    names = (fitted if alone else fitted[:-1]).get_feature_names_out()
    chosen = list({name.removeprefix("missingindicator_") for name in names})
    for table in (rows.iloc[:, ::-1], rows.assign(note="text"), rows[chosen]):
        assert_allclose(use(table), expected(rows))
    with pytest.raises(ValueError, match=f"lacks the columns .'{chosen[0]}'"):
        use(rows.drop(columns=chosen[0]))
    with pytest.raises(ValueError, match="twice"):
        use(rows[[*chosen, chosen[0]]])


def test_no_rows_are_saved(path):
    with pytest.warns(UserWarning, match="saved unfitted"):
        save_pipeline(make_pipeline(FederatedScaler(), MLkNN()).fit(FULL, Y), path)
    with pytest.raises(NotFittedError):
        load_pipeline(path).predict(FULL)


def test_what_cannot_be_saved_writes_nothing(path):
    with pytest.raises(NotFittedError):
        save_pipeline(PIPE, path)
    with pytest.raises(ValueError, match="StandardScaler"):
        save_pipeline(make_pipeline(StandardScaler(), PIPE[2]).fit(FULL, Y), path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda d: d.update(version=2), "Upgrade"),
        (lambda d: d.pop("steps"), "lacks 'steps'"),
        (lambda d: d["steps"].pop(), "one result for each step"),
        (lambda d: d["feature_names"].pop(), "does not fit the columns"),
        (lambda d: d["steps"][1]["result"]["scale"].update(values=[0] * 16), "positive"),
        (lambda d: d["steps"][0]["result"]["fill"].update(values=[None] * 8), "NaN"),
        (lambda d: d["classes"].pop(), "classes do not fit"),
    ],
)
def test_a_damaged_file_is_refused(path, damage, problem):
    save_pipeline(clone(PIPE).set_params(federatedscaler__robust=False).fit(X, Y), path)
    document = json.loads(path.read_text())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=problem):
        load_pipeline(path)


def test_the_first_steps_of_a_loaded_pipeline_use_every_column_that_is_fit_for_use(path):
    fitted = clone(PIPE).fit(X, Y)
    save_pipeline(fitted, path)
    loaded = load_pipeline(path)
    assert_allclose(loaded[:2].transform(X.iloc[:, ::-1]), fitted[:2].transform(X))
    chosen = {name[-2:] for name in fitted[:-1].get_feature_names_out()}
    spoilt = X.assign(**dict(zip(sorted(set(X) - chosen), ["text", np.inf], strict=False)))
    assert_allclose(loaded.predict_proba(spoilt), fitted.predict_proba(X))


def test_names_in_another_order_than_the_fits_are_refused(path):
    model = FederatedLogisticRegression().fit(FULL, np.array(["a", "b"])[Y[:, 0]])
    names = list(FULL)
    with pytest.raises(ValueError, match="columns in another order"):
        save_pipeline(model, path, Bunch(feature_names=names[::-1], target_names=["a", "b"]))
    with pytest.raises(ValueError, match="labels in another order"):
        save_pipeline(model, path, Bunch(feature_names=names, target_names=["b", "a"]))


@pytest.mark.parametrize("index", [FULL.columns[::-1], None], ids=["by name", "by position"])
def test_a_series_is_a_parameter_like_any_other(path, index):
    selector = FederatedForwardSelector(1, feature_groups=pd.Series([0, 0, 0, *range(1, 6)], index))
    save_pipeline(selector.fit(FULL, Y), path)
    loaded = load_pipeline(path)
    assert_array_equal(loaded.get_support(), selector.get_support())
    assert_array_equal(clone(loaded).fit(FULL, Y).ranking_, selector.ranking_)


def test_a_search_scores_labels_by_name():
    labels = pd.DataFrame(Y, columns=[*"abc"])
    search = FederatedGridSearchCV(
        FederatedLogisticRegression(), {}, cv=2, scoring="roc_auc", references=False
    ).fit(FULL, labels)
    assert search.score(FULL, labels.iloc[:, ::-1]) == search.score(FULL, Y)


@pytest.mark.parametrize(
    ("estimator", "save", "load"),
    [
        (FederatedForwardSelector(3), save_selection, load_selection),
        (FederatedAFCClassifier(n_rounds=2), save_classifier, load_classifier),
        (PIPE, save_pipeline, load_pipeline),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_changed_value_is_refused_but_another_layout_is_not(estimator, save, load, path):
    save(clone(estimator).fit(FULL, Y), path)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, newline="\r\n")
    assert list(load(path).feature_names_in_) == list(FULL)
    path.write_text(text.replace('"c7"', '"c8"'))
    with pytest.raises(ValueError, match="as its checksum shows"):
        load(path)
