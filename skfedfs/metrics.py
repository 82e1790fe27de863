"""The usual multi-label metrics, and scorers that use them in a search.

Every metric takes true labels as a 0/1, -1/+1 or boolean matrix, dense or sparse. The four ranking
metrics take a score per label, and count a tie against the classifier: tied labels all get the
worst of their ranks, as in scikit-learn. A row with no labels cannot be ranked wrongly, so it
counts as perfect in those four: average precision 1, and coverage, ranking loss and one-error 0.

A scorer is called as ``scorer(estimator, X, y)``, and higher is always better, so the scorers of
coverage, one-error and the losses negate the metric. Scorers also accept one class per row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfedfs._metric_table import METRICS
from skfedfs._utils import Array, dense
from skfedfs._validation import check_labels

__all__ = [
    "average_precision",
    "average_precision_scorer",
    "coverage",
    "coverage_scorer",
    "hamming_loss",
    "hamming_loss_scorer",
    "macro_f1",
    "macro_f1_scorer",
    "micro_f1",
    "micro_f1_scorer",
    "one_error",
    "one_error_scorer",
    "ranking_loss",
    "ranking_loss_scorer",
]


def average_precision(y_true: Any, y_score: Any) -> float:
    """Share of true labels among those ranked at or above a true label. Higher is better.

    It is averaged over a row's true labels and then over rows, and equals
    :func:`sklearn.metrics.label_ranking_average_precision_score`.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True labels. A row with none counts as 1.

    y_score : {array-like, sparse matrix} of shape (n_samples, n_labels)
        Probabilities or other scores.

    Returns
    -------
    float
        A value in (0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import average_precision
    >>> average_precision([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.1, 0.5]])
    0.75
    """
    row, rank, hits, n_true = rank_true_labels(*_check_scores(y_true, y_score))
    total = np.bincount(row, hits / rank, minlength=len(n_true))
    return float(np.where(n_true > 0, total / np.maximum(n_true, 1), 1).mean())


def coverage(y_true: Any, y_score: Any) -> float:
    """Mean number of steps down the ranking to a row's last true label. Lower is better.

    When every row has a label, it is :func:`sklearn.metrics.coverage_error` minus 1.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True labels. A row with none counts as 0 steps.

    y_score : {array-like, sparse matrix} of shape (n_samples, n_labels)
        Probabilities or other scores.

    Returns
    -------
    float
        A value in [0, n_labels − 1].

    Examples
    --------
    >>> from skfedfs.metrics import coverage
    >>> coverage([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.1, 0.5]])
    0.5
    """
    truth, scores = _check_scores(y_true, y_score)
    lowest = np.where(truth, scores, np.inf).min(axis=1, keepdims=True)
    return float(np.maximum((scores >= lowest).sum(axis=1) - 1, 0).mean())


def ranking_loss(y_true: Any, y_score: Any) -> float:
    """Share of a row's (true, false) label pairs that are tied or out of order. Lower is better.

    It is averaged over rows, and equals :func:`sklearn.metrics.label_ranking_loss`.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True labels. A row with none, or with all, counts as 0.

    y_score : {array-like, sparse matrix} of shape (n_samples, n_labels)
        Probabilities or other scores.

    Returns
    -------
    float
        A value in [0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import ranking_loss
    >>> ranking_loss([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.1, 0.5]])
    0.25
    """
    truth, scores = _check_scores(y_true, y_score)
    row, rank, hits, n_true = rank_true_labels(truth, scores)
    wrong = np.bincount(row, rank - hits, minlength=len(n_true))
    return float((wrong / np.maximum(n_true * (truth.shape[1] - n_true), 1)).mean())


def one_error(y_true: Any, y_score: Any) -> float:
    """Share of rows in which a false label has the highest score. Lower is better.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True labels. A row with none counts as no error.

    y_score : {array-like, sparse matrix} of shape (n_samples, n_labels)
        Probabilities or other scores. A false label that ties for the top is an error.

    Returns
    -------
    float
        A value in [0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import one_error
    >>> one_error([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.1, 0.5]])
    0.5
    """
    truth, scores = _check_scores(y_true, y_score)
    on_top = scores == scores.max(axis=1, keepdims=True)
    return float(((on_top & ~truth).any(axis=1) & truth.any(axis=1)).mean())


def hamming_loss(y_true: Any, y_pred: Any) -> float:
    """Share of the label matrix that is predicted wrongly. Lower is better.

    Parameters
    ----------
    y_true, y_pred : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True and predicted labels. Rows with none count like any other.

    Returns
    -------
    float
        A value in [0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import hamming_loss
    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.25
    """
    truth, predicted = _check_predictions(y_true, y_pred)
    return float((truth != predicted).mean())


def macro_f1(y_true: Any, y_pred: Any) -> float:
    """Mean over labels of each label's F1 score. Higher is better.

    Parameters
    ----------
    y_true, y_pred : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True and predicted labels. A label that is never true and never predicted counts as 0.

    Returns
    -------
    float
        A value in [0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import macro_f1
    >>> macro_f1([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.5
    """
    return _f1(*_check_predictions(y_true, y_pred), axis=0)


def micro_f1(y_true: Any, y_pred: Any) -> float:
    """F1 score over all entries of the label matrix. Higher is better.

    Parameters
    ----------
    y_true, y_pred : {array-like, sparse matrix} of shape (n_samples, n_labels)
        True and predicted labels. If neither holds any label, the score is 0.

    Returns
    -------
    float
        A value in [0, 1].

    Examples
    --------
    >>> from skfedfs.metrics import micro_f1
    >>> micro_f1([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.8
    """
    return _f1(*_check_predictions(y_true, y_pred), axis=None)


def _f1(truth: Array, predicted: Array, axis: int | None) -> float:
    total = truth.sum(axis=axis) + predicted.sum(axis=axis)
    return float(np.mean(2 * (truth & predicted).sum(axis=axis) / np.maximum(total, 1)))


def rank_true_labels(truth: Array, scores: Array) -> tuple[Array, Array, Array, Array]:
    """Per true label: its row, its rank, and the true labels up to that rank. Then row totals."""
    order = np.argsort(-scores, axis=1)
    scores, truth = (np.take_along_axis(M, order, axis=1) for M in (scores, truth))
    ends_a_tie = np.ones_like(truth)
    ends_a_tie[:, :-1] = scores[:, :-1] != scores[:, 1:]
    ends = np.flatnonzero(ends_a_tie)
    row, place = np.divmod(ends[np.searchsorted(ends, np.flatnonzero(truth))], truth.shape[1])
    hits = truth.cumsum(axis=1)
    return row, place + 1, hits[row, place], hits[:, -1]


def _label_matrix(y: Any, name: str) -> Array:
    try:
        Y, classes = check_labels(y)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from error
    if classes is not None:
        raise ValueError(
            f"{name} must be a label matrix, but it holds one class per row. "
            "Give each class a 0/1 column, or use a scorer, which does that."
        )
    return dense(Y) == 1


def _check_shapes(truth: Array, other: Array, name: str) -> None:
    if truth.shape != other.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but {name} has shape {other.shape}.")


def _check_scores(y_true: Any, y_score: Any) -> tuple[Array, Array]:
    truth, scores = _label_matrix(y_true, "y_true"), dense(y_score).astype(np.float64)
    _check_shapes(truth, scores, "y_score")
    if not np.isfinite(scores).all():
        row = np.isfinite(scores).all(axis=1).argmin()
        raise ValueError(f"y_score contains NaN or infinity, first at row {row}.")
    return truth, scores


def _check_predictions(y_true: Any, y_pred: Any) -> tuple[Array, Array]:
    truth, predicted = _label_matrix(y_true, "y_true"), _label_matrix(y_pred, "y_pred")
    _check_shapes(truth, predicted, "y_pred")
    return truth, predicted


@dataclass(frozen=True, repr=False)
class Scorer:
    """Scores a fitted classifier.

    ``make_scorer`` would hand the metric one column of a binary problem, and would not line up
    the classes of a test fold with those of the classifier.
    """

    metric: Callable[[Any, Any], float]

    @property
    def ranks(self) -> bool:
        return METRICS[self.metric.__name__].ranks

    @property
    def sign(self) -> int:
        return METRICS[self.metric.__name__].sign

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        return self.sign * self.metric(*_respond(estimator, X, y, ranks=self.ranks))

    def __repr__(self) -> str:
        return f"{self.metric.__name__}_scorer"


def _respond(estimator: Any, X: Any, y: Any, *, ranks: bool) -> tuple[Array, Array]:
    """Return the true labels and a classifier's scores or predictions, as matching matrices."""
    Y, classes = check_labels(y)
    truth = dense(Y)
    answer = label_scores(estimator, X) if ranks else dense(estimator.predict(X))
    if classes is None:
        answer = answer.reshape(len(truth), -1)
        # A classifier may take a single label column for two classes.
        return truth, answer[:, -1:] if truth.shape[1] == 1 else answer

    known = np.asarray(estimator.classes_)
    unseen = classes[~np.isin(classes, known)]
    columns = np.concatenate([known, unseen])
    truth = classes[truth.argmax(axis=1), None] == columns
    if not ranks:
        return truth, answer.reshape(-1, 1) == columns
    if answer.ndim == 1:
        answer = np.column_stack([-answer, answer])
    last = np.nextafter(answer.min(), -np.inf)
    return truth, np.column_stack([answer, np.full((len(truth), len(unseen)), last)])


def label_scores(estimator: Any, X: Any) -> Array:
    if not hasattr(estimator, "predict_proba"):
        if not hasattr(estimator, "decision_function"):
            raise ValueError(
                "A ranking metric needs predict_proba or decision_function, and "
                f"{type(estimator).__name__} has neither. Use Hamming loss or an F1 score."
            )
        return dense(estimator.decision_function(X))
    scores = estimator.predict_proba(X)
    if not isinstance(scores, list):
        return dense(scores)
    # One array per label, with a single column where the label never varied in training.
    pairs = zip(scores, estimator.classes_, strict=True)
    return np.column_stack([part[:, values == 1].sum(axis=1) for part, values in pairs])


#: Scorer for :func:`average_precision`.
average_precision_scorer = Scorer(average_precision)
#: Scorer for :func:`coverage`, negated.
coverage_scorer = Scorer(coverage)
#: Scorer for :func:`ranking_loss`, negated.
ranking_loss_scorer = Scorer(ranking_loss)
#: Scorer for :func:`one_error`, negated.
one_error_scorer = Scorer(one_error)
#: Scorer for :func:`hamming_loss`, negated.
hamming_loss_scorer = Scorer(hamming_loss)
#: Scorer for :func:`macro_f1`.
macro_f1_scorer = Scorer(macro_f1)
#: Scorer for :func:`micro_f1`.
micro_f1_scorer = Scorer(micro_f1)

#: The scorers above, by the names of their metrics.
SCORERS = {
    scorer.metric.__name__: scorer
    for scorer in (
        *(average_precision_scorer, coverage_scorer, ranking_loss_scorer, one_error_scorer),
        *(hamming_loss_scorer, macro_f1_scorer, micro_f1_scorer),
    )
}
