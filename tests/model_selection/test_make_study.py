"""A study with no option."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skfedfs.federation import DifferentialPrivacy, Federation, federate
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import make_study, save_report

RNG = np.random.default_rng(0)
IDS = np.repeat(["east", "north", "west"], 300)
Z = RNG.normal(size=(900, 6))
ODDS = np.c_[2 * Z[:, 0], 1.5 * Z[:, 1] ** 2 - 1] + 2 * (IDS == "west")[:, None] - 1
Y = pd.DataFrame(1 * (ODDS + RNG.logistic(size=ODDS.shape) > 0), columns=["flu", "gout"])
X = pd.DataFrame(Z * [1e-3, 1e4, 1, 1, 1, 1] + 5, columns=list("abcdef"))
X = X.assign(c=X["c"] + 3 * (IDS == "west")).mask(RNG.random(Z.shape) < 0.1)


def quick(*arguments, **options):
    return make_study(*arguments, cv=2, **options).set_params(references=False)


def test_a_raw_table_needs_no_option(tmp_path):
    study = make_study(cv=2).fit(X, Y, IDS)
    assert list(study.best_estimator_.named_steps) == ["select", "classify"]
    assert set(study.evidence_.columns) == {"a", "b"}
    own, pooled = study.predict_proba(X, client_ids=IDS), study.predict_proba(X)
    assert_allclose(own[IDS == "west"].mean(axis=0), Y[IDS == "west"].mean(), atol=0.02)
    assert (own - pooled)[IDS == "west"].min() > 0
    save_pipeline(study, tmp_path / "study.json")
    saved = load_pipeline(tmp_path / "study.json")
    assert_allclose(saved.predict_proba(X[["b", "a"]]), pooled)
    pd.testing.assert_frame_equal(saved.evidence_.effects, study.evidence_.effects)


def test_a_sparse_table_gets_lines_unless_curves_are_asked_for():
    rows = sparse.csr_array(Z * (Z > 0))
    for options, terms in [({}, "linear"), ({"terms": "curves"}, "curves")]:
        steps = quick(2, **options).fit(rows, Y, IDS).best_estimator_
        assert [step.terms for step in steps] == [terms] * 2


def test_lines_take_missing_values_too():
    steps = quick(2, terms="linear").fit(X, Y, IDS).best_estimator_.named_steps
    assert list(steps) == ["impute", "select", "classify"]


@pytest.mark.filterwarnings("ignore::skfedfs.federation.PrivacyWarning")
def test_a_private_study_needs_no_option():
    federation = Federation(privacy=DifferentialPrivacy(200.0))
    for study in (make_study(federation=federation), federate(make_study([1, 2]), federation)):
        study.fit(X.assign(a=X["a"] - 5), Y, IDS)
        assert study.privacy_spent_.epsilon == pytest.approx(200)
        assert "a" in study.evidence_.columns
        assert np.isfinite(study.predict_proba(X, client_ids=IDS)).all()
        assert np.isnan(study.cv_results_["mean_fit_time"]).all()


def test_an_empty_list_is_a_result(tmp_path):
    study = make_study(cv=2).fit(X[["d", "e", "f"]], Y, IDS)
    assert (study.evidence_.columns, len(study.evidence_.effects)) == ([], 0)
    save_pipeline(study, tmp_path / "study.json")
    saved = load_pipeline(tmp_path / "study.json")
    assert_allclose(saved.predict_proba(X[["d", "e", "f"]])[0], Y.mean(), atol=0.01)
    save_report(saved, tmp_path / "study.html")
    assert "No column is related" in (tmp_path / "study.html").read_text(encoding="utf-8")


def test_a_column_that_gives_the_labels_away_is_in_the_evidence():
    assert quick(2).fit(X, Y, IDS).evidence_.leaks == []
    assert quick(2).fit(X.assign(total=Y.sum(axis=1)), Y, IDS).evidence_.leaks == ["total"]


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("everywhere", [True, False])
def test_frames_between_the_steps_raise_no_warning(everywhere, tmp_path):
    study = make_study(2, cv=2, terms="linear")
    if not everywhere:
        study.estimator.set_output(transform="pandas")
    with config_context(transform_output="pandas" if everywhere else "default"):
        study.fit(X, Y, IDS)
        assert_allclose(study.predict_proba(X), study.best_estimator_.predict_proba(X))
        assert study.score(X, Y) < 0
        save_report(study, tmp_path / "study.html")
        save_pipeline(study, tmp_path / "study.json")
        saved = load_pipeline(tmp_path / "study.json")
        assert_allclose(saved.predict_proba(X), study.predict_proba(X))


def test_a_pipeline_routes_ids_and_groups_and_scores():
    with config_context(enable_metadata_routing=True):
        pipe = Pipeline([("copy", FunctionTransformer()), ("study", quick(2))])
        pipe.fit(X, Y, client_ids=IDS, groups=np.arange(900) // 2)
        assert pipe.score(X, Y) == pipe[-1].score(X, Y)
        assert_allclose(pipe.predict_proba(X, client_ids=IDS), pipe[-1].predict_proba(X, IDS))
