"""scikit-learn takes one or two labels for a binary problem. Its scorers must see all."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, get_scorer, make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedAFCClassifier, FederatedLogisticRegression, MLkNN

X, NOISE = np.hsplit(np.random.default_rng(0).normal(size=(80, 4)), [3])
LABELS = (X + NOISE > 0).astype(int)
MODELS = [
    FederatedAFCClassifier(n_rounds=2, random_state=0),
    FederatedLogisticRegression(),
    MLkNN(),
]


@pytest.mark.parametrize("n_labels", [1, 2, 3])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_scikit_learns_ranking_scorers_see_every_label(model, n_labels):
    Y = LABELS[:, :n_labels]
    pipe = make_pipeline(model).fit(X, Y)
    assert model.classes_.tolist() == list(range(n_labels))
    for name, metric in {
        "roc_auc": roc_auc_score,
        "average_precision": average_precision_score,
    }.items():
        expected = pytest.approx(metric(Y, model.predict_proba(X)))
        assert get_scorer(name)(model, X, Y) == expected
        assert get_scorer(name)(pipe, X, Y) == expected


@pytest.mark.parametrize("n_labels", [1, 2, 3])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_scorer_of_probabilities_gets_all_of_them(model, n_labels):
    Y = LABELS[:, :n_labels]
    model.fit(X, Y)
    scorer = make_scorer(roc_auc_score, response_method="predict_proba")
    assert scorer(model, X, Y) == pytest.approx(roc_auc_score(Y, model.predict_proba(X)))
