"""Python, the command line and files give one result, however they are called."""

import contextvars

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression, FederatedScaler
from skfedfs.cli import main
from skfedfs.io import load_pipeline, load_selection, predict_file, transform_file
from skfedfs.model_selection import FederatedGridSearchCV

X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)).round(3), columns=list("abcd"))
Y = pd.DataFrame({"ill": X.a > 0, "odd": abs(X.c) > 1}).astype(int)
STEPS = [FederatedForwardSelector(2), FederatedScaler(), FederatedLogisticRegression()]


@pytest.fixture
def select(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.join(Y).to_csv("rows.csv", index=False)
    return lambda flags: main(f"select rows.csv --labels ill,odd -o out.json {flags}".split())


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_the_labels_may_be_named_y_or_Y(step):
    use = "predict_proba" if step.role == "classifier" else "transform"
    expected = getattr(clone(step).fit(X, Y), use)(X)
    for name in "yY":
        assert_array_equal(getattr(clone(step).fit(X, **{name: Y}), use)(X), expected)
        if use == "transform":
            assert_array_equal(clone(step).fit_transform(X, **{name: Y}), expected)
    with pytest.raises(TypeError, match="twice"):
        clone(step).fit(X, Y, Y=Y)
    with pytest.raises(ValueError, match="client_ids has 2"):
        (failed := clone(step).fit(X, Y)).fit(X, Y, [0, 1])
    with pytest.raises(NotFittedError):
        getattr(failed, use)(X)


@pytest.mark.parametrize("load", [load_selection, load_pipeline])
def test_a_saved_selector_keeps_its_gains_and_curves(select, load):
    assert select("-k 2 --terms curves") == 0
    expected = FederatedForwardSelector(2, terms="curves").fit(X, Y)
    assert_allclose(load("out.json").gains_, expected.gains_)
    assert load("out.json").curves_.tolist() == expected.curves_.tolist() == [2]


def test_python_applies_a_study_to_a_file_as_the_commands_do(select):
    assert select("-k 2 --model logistic") == 0
    study = load_pipeline("out.json")
    risks = predict_file("out.json", "rows.csv")
    assert list(risks) == ["ill", "odd"]
    assert_allclose(risks, study.predict_proba(X))
    rows = transform_file(study, "rows.csv", n_features_to_select=1)
    assert rows.feature_names == ["a"] and study[0].get_support().sum() == 2
    assert_array_equal(rows.data, X[["a"]])


def test_a_stage_runs_in_its_callers_context():
    mark, seen = contextvars.ContextVar("mark", default=None), set()

    class Watching(FederatedScaler):
        def _adopt(self, server, setting):
            seen.add(mark.get())
            super()._adopt(server, setting)

    mark.set("the caller's")
    pipe = make_pipeline(Watching(), FederatedLogisticRegression())
    FederatedGridSearchCV(pipe, {}, cv=2, references=False).fit(X, Y)
    assert seen == {"the caller's"}
