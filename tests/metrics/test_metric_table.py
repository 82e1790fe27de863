import numpy as np
import pytest
from sklearn.metrics import get_scorer

from skfedfs._metric_table import METRICS, SUMMED, heading
from skfedfs.metrics import SCORERS
from skfedfs.model_selection import Scoring, metrics_of

Y = np.eye(3)[[0, 1, 2, 0, 1, 2]]


def summed(chances):
    return metrics_of(Scoring(3, False).sums(chances, Y), False)


@pytest.mark.parametrize("name", METRICS)
def test_right_answers_are_better_than_wrong_ones(name):
    right, wrong = 0.1 + 0.8 * Y, 0.9 - 0.8 * Y
    if name in SUMMED:
        gain = summed(right)[name] - summed(wrong)[name]
    else:
        gain = SCORERS[name].metric(Y, right) - SCORERS[name].metric(Y, wrong)
    assert METRICS[name].sign * gain > 0
    for alias in METRICS[name].sklearn:
        assert get_scorer(alias)._sign == METRICS[name].sign


def test_headings():
    names = "roc_auc", "macro_f1", "hamming_loss", "f1_samples", "mAP"
    assert [*map(heading, names)] == ["ROC AUC", "Macro F1", "Hamming loss", "F1 samples", "mAP"]
