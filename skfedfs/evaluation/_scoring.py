"""Score a set of columns by the classifier that is trained on them."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfedfs._utils import Array, Matrix, dense, varying_columns
from skfedfs._validation import check_client_ids
from skfedfs.classifiers import MLkNN
from skfedfs.evaluation._measures import DEFAULT_METRICS, Answers, Metrics
from skfedfs.evaluation._nested import call_with_ids
from skfedfs.evaluation._split import Split
from skfedfs.metrics import label_scores

_TRANSFORMATIONS = {
    "binary_relevance": "BinaryRelevance",
    "classifier_chain": "ClassifierChain",
    "label_powerset": "LabelPowerset",
}
CLASSIFIERS = ("mlknn", "per_client_mlknn", *_TRANSFORMATIONS)


def score_columns(
    classifier: Any, split: Split, columns: Any, metrics: Metrics = DEFAULT_METRICS
) -> dict[str, float]:
    """Return the test metrics of `classifier`, which is a name or an estimator."""
    X, Y, X_test = split.X_train[:, columns], split.Y_train, split.X_test[:, columns]
    if classifier != "per_client_mlknn":
        return _answer(classifier, X, Y, split.client_ids, X_test).measure(split.Y_test, metrics)
    clients = check_client_ids(split.client_ids, len(Y)).values()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"k=\d+ needs")
        each = [
            _answer("mlknn", X[rows], Y[rows], None, X_test).measure(split.Y_test, metrics)
            for rows in clients
        ]
    sizes = [len(rows) for rows in clients]
    return {name: float(np.average([m[name] for m in each], weights=sizes)) for name in metrics}


def _answer(classifier: Any, X: Matrix, Y: Array, client_ids: Any, X_test: Matrix) -> Answers:
    """Train, and return the scores and predictions for `X_test`."""
    if classifier == "mlknn":
        scores = MLkNN().fit(X, Y).predict_proba(X_test)
        return Answers(X_test, scores, scores > 0.5, True)
    # Most classifiers refuse a label that never varies, and a split often leaves a rare one so.
    varies = varying_columns(Y)
    predicted = np.tile(Y[0], (X_test.shape[0], 1))
    scores = predicted.astype(np.float64)
    if not varies.any():
        return Answers(X_test, scores, predicted, True)
    model = _transformation(classifier) if isinstance(classifier, str) else clone(classifier)
    if sparse.issparse(X):  # scikit-multilearn takes sparse matrices, but not sparse arrays.
        X, X_test = sparse.csr_matrix(X), sparse.csr_matrix(X_test)
    call_with_ids(model, "fit", X, Y[:, varies], client_ids)
    predicted[:, varies] = dense(model.predict(X_test)).reshape(len(scores), -1)
    if type(model).__name__ == "LabelPowerset":
        found = _powerset_probabilities(model, X_test, varies.sum())
    else:
        found = label_scores(model, X_test).reshape(len(scores), -1)[:, -varies.sum() :]
    # A decision function is not confined to [0, 1], so constant labels go outside its range.
    scores[:] = np.where(Y[0] == 1, found.max() + 1, found.min() - 1)
    scores[:, varies] = found
    return Answers(X_test, scores, predicted, hasattr(model, "predict_proba"))


def _transformation(name: str) -> Any:
    from skmultilearn import problem_transform

    base = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return getattr(problem_transform, _TRANSFORMATIONS[name])(base, require_dense=[True, True])


def _powerset_probabilities(model: Any, X: Matrix, n_labels: int) -> Array:
    """Do as ``LabelPowerset.predict_proba``, which fills a sparse matrix one entry at a time."""
    members = np.zeros((len(model.reverse_combinations_), n_labels))
    for combination, labels in enumerate(model.reverse_combinations_):
        members[combination, labels] = 1
    return model.classifier.predict_proba(dense(X) if model.require_dense[0] else X) @ members
