"""Preprocessing, folds, test sets, shares and metrics, each against the steps written out."""

import numpy as np
import pandas as pd
import pytest
from comparison_helpers import Covariance, planted
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from skfedfs import MLkNN, metrics
from skfedfs.baselines import RandomSelector
from skfedfs.evaluation import compare, make_split

X, Y = planted()
IDS = np.array(["north", "south", "west", "west"] * 25)
DATA = {"d": (X, Y)}


def on_all_columns(data, *arguments, **options):
    table = compare([Covariance()], {"d": data}, *arguments, on_error="raise", **options).table
    return table[table["selector"] == "All features"]


def test_preprocessing_is_fitted_on_each_splits_training_rows():
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X) * np.arange(1, 13)
    steps = make_pipeline(SimpleImputer(), MinMaxScaler())
    for row in on_all_columns((gaps, Y), 2, 3, preprocess=steps).itertuples():
        split = make_split(gaps, Y, row.seed)
        model = make_pipeline(steps, MLkNN()).fit(split.X_train, split.Y_train)
        expected = metrics.average_precision_scorer(model, split.X_test, split.Y_test)
        assert row.average_precision == pytest.approx(expected)


def test_preprocessing_may_start_from_text_or_names_and_change_the_width():
    texts = [
        " ".join([*np.array(["aa", "bb", "cc"])[row == 1], f"w{at // 2 + at % 7}"])
        for at, row in enumerate(Y)
    ]
    frame = pd.DataFrame({"first": np.where(Y[:, 0], "yes", "no"), "x": X[:, 0]})
    steps = {
        "texts": CountVectorizer(),
        "frame": make_column_transformer((OneHotEncoder(), ["first"])),
    }
    data = {"texts": (texts, Y), "frame": (frame, Y)}
    result = compare([Covariance()], data, 3, {"texts": 3, "frame": 1}, preprocess=steps)
    assert result.datasets["features"]["frame"] == 2
    assert result.means().loc["texts", "Covariance"] > 0.99
    assert result.stability()["Covariance"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        (3, KFold(3, shuffle=True, random_state=5)),
        (KFold(3, shuffle=True), KFold(3, shuffle=True, random_state=5)),
        (KFold(3, shuffle=True, random_state=8), KFold(3, shuffle=True, random_state=8)),
        (KFold(2).split(X), KFold(2)),
        ("clients", PredefinedSplit([0, 1, 2, 2] * 25)),
        ({"d": GroupKFold(2)}, GroupKFold(2)),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_folds_equal_scikit_learns(cv, splitter):
    scorer = metrics.average_precision_scorer
    expected = cross_val_score(MLkNN(), X, Y, groups=IDS, cv=splitter, scoring=scorer)
    table = on_all_columns((X, Y, IDS), [5], 3, cv=cv)
    np.testing.assert_allclose(table["average_precision"], expected)
    assert table["fold"].tolist() == list(range(len(expected)))


def test_folds_are_the_units_of_every_statistic():
    result = compare([Covariance()], {"a": (X, Y), "b": planted(1)}, 1, [2, 3], cv={"a": 3})
    assert result.scores().index.tolist() == [("a", 0, 0), ("a", 0, 1), ("a", 0, 2), ("b", 0, 0)]
    assert ("a", "Covariance", 0, 2) in result.rankings
    assert result.paired("Covariance").index.tolist() == [("a", "All features")]
    assert result.stability(3)["Covariance"].fillna(-1).tolist() == [1, -1]
    assert result.curves("a").shape == (6, 2)
    assert "over the folds of one seed" in result.to_latex()


@pytest.mark.parametrize("state", [8, np.random.RandomState(8)])
def test_a_seeded_splitter_gives_every_seed_and_call_the_same_folds(state):
    cv = KFold(2, shuffle=True, random_state=state)
    first, second = (on_all_columns((X, Y, IDS), 2, 3, cv=cv)["average_precision"] for _ in "12")
    assert first.tolist() == second.tolist() == first.tolist()[:2] * 2


def test_random_picks_are_not_stable_over_the_folds_of_one_seed():
    data = {"d": planted(d=60)}
    result = compare([RandomSelector()], data, 1, 20, cv=5, all_features=False)
    assert abs(result.stability().iloc[0, 0]) < 0.2


def test_chi2_passes_over_a_label_without_a_training_row():
    data = {"whole": (X**2, Y, IDS), "rare": (X**2, np.column_stack([Y, 0 * Y[:, 0]]), IDS)}
    rankings = compare({"chi2": SelectKBest(chi2)}, data, 1, 3, on_error="raise").rankings
    assert rankings["rare", "chi2", 0].tolist() == rankings["whole", "chi2", 0].tolist()


def test_greek_letters_are_spelt_for_pdflatex():
    latex = compare({"λ = 1, Δω": Covariance()}, DATA, 1, 3).to_latex()
    assert r"\ensuremath{\lambda} = 1, \ensuremath{\Delta}\ensuremath{\omega} &" in latex


def test_seeds_that_repeat_the_same_rows_add_no_evidence():
    once, thrice = (compare([Covariance()], {"d": (X, Y, IDS)}, n, 2, cv="clients") for n in (1, 3))
    pd.testing.assert_frame_equal(thrice.paired("Covariance"), once.paired("Covariance"))
    selectors = {"steady": Covariance(), "noisy": Covariance(1e4)}
    fixed = compare(selectors, DATA, 3, 2, test_sets={"d": planted(1)})
    assert fixed.paired("steady").index.tolist() == [("d", "noisy")]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_fixed_test_set(form):
    test_X, test_Y = planted(1, 40)
    shuffled = form(test_X).iloc[:, ::-1] if form is pd.DataFrame else form(test_X)
    table = on_all_columns((form(X), Y, IDS), 2, 3, test_sets={"d": (shuffled, test_Y)})
    expected = metrics.average_precision_scorer(MLkNN().fit(X, Y), test_X, test_Y)
    np.testing.assert_allclose(table["average_precision"], [expected] * 2)


def test_a_test_set_that_lacks_a_class():
    y = np.array(list("abcd"))[Y.sum(axis=1)]
    rows = y != "a"
    test_sets = {"d": (X[rows] + 0.1, y[rows])}
    table = compare([RidgeClassifier()], {"d": (X, y)}, 1, 3, test_sets=test_sets).table[1:]
    expected = metrics.average_precision_scorer(MLkNN().fit(X, y), X[rows] + 0.1, y[rows])
    assert table["average_precision"].item() == pytest.approx(expected)


def test_k_as_a_share():
    result = compare([Covariance()], {"a": (X, Y), "b": planted(d=40)}, 1, [0.25, 1, 1.0])
    assert result.datasets["ks"].tolist() == [[1, 3, 12], [1, 10, 40]]
    assert result.means(k=0.25).equals(result.means(k={"a": 3, "b": 10}))
    steps = np.arange(0.1, 1.01, 0.3)
    assert steps[-1] > 1
    result = compare([Covariance()], {"b": planted(d=40)}, 1, steps)
    assert result.datasets["ks"]["b"] == [4, 16, 28, 40]
    assert result.means(k=steps[-1]).equals(result.means(k=40))


@pytest.mark.parametrize("n_labels", [2, 3])
def test_metrics_by_name_and_as_scorers(n_labels):
    def first_label(truth, chances):
        return log_loss(truth[:, 0], chances[:, 0])

    own = {"one_error": "one_error", "AUC": "roc_auc", "f1": make_scorer(f1_score, average="micro")}
    own["=loss"] = make_scorer(
        first_label, response_method="predict_proba", greater_is_better=False
    )
    result = compare([Covariance()], {"d": (X, Y[:, :n_labels])}, 1, 12, metrics=own)
    split = make_split(X, Y[:, :n_labels], 0)
    chances = MLkNN().fit(split.X_train, split.Y_train).predict_proba(split.X_test)
    expected = [f(split.Y_test, chances) for f in (metrics.one_error, roc_auc_score, first_label)]
    expected.insert(2, f1_score(split.Y_test, chances > 0.5, average="micro"))
    np.testing.assert_allclose(
        result.table.loc[0, list(own)].tolist(), np.multiply(expected, [1, 1, 1, -1])
    )
    assert result.metrics == {"one_error": False, "AUC": True, "f1": True, "=loss": True}
    assert result.means().equals(result.means("one_error"))
    assert "AUC" in result.summary()
    assert ",'=loss," in result.to_csv()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": {"m": lambda model, X, y: np.nan}}, "'m' is nan"),
        ({"metrics": {"m": lambda model, X, y: model.predict(X + 1)}}, "only ask"),
        ({"metrics": "neg_brier_score", "classifier": RidgeClassifier()}, "predict_proba"),
    ],
)
def test_a_metric_that_cannot_be_had_fails_its_runs(options, message):
    assert (
        compare([Covariance()], DATA, 1, 3, **options).failures["error"].str.contains(message).sum()
        == 2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["best"]}, "no metric 'best'"),
        ({"metrics": [roc_auc_score]}, "in a dict"),
        ({"metrics": {"auc": roc_auc_score}}, "make_scorer"),
        ({"metrics": {"k": "coverage"}}, "other than"),
        ({"ks": [0.5, 2.0]}, "shares"),
        ({"cv": "clients"}, "own client_ids"),
        ({"cv": "sites"}, "cv"),
        ({"cv": [(range(60), range(50, 100))]}, "not among them"),
        ({"cv": [(range(60), range(60, 101))]}, "pairs"),
        ({"cv": {"e": 3}}, r"cv names \['e'\]"),
        ({"cv": 3, "test_sets": DATA}, "cannot have cv"),
        ({"test_sets": {"d": (X[:, :5], Y)}}, "features have the shape"),
        ({"test_sets": {"d": (X, Y[:5])}}, "test set's X has 100 rows"),
        ({"datasets": {"d": (X * [np.nan, *[1] * 11], Y)}, "preprocess": MinMaxScaler()}, "After"),
    ],
)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_bad_options_are_refused_before_any_work(options, message, tmp_path):
    arguments = {"selectors": [Covariance()], "datasets": DATA, "checkpoint": tmp_path / "c"}
    with pytest.raises(ValueError, match=message):
        compare(**arguments | options)
    assert not any(tmp_path.iterdir())
