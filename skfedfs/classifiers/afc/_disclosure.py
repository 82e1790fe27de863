"""What a site uploads for the AFC classifier, in words."""

from skfedfs.federation import Disclosure
from skfedfs.summaries import words

DISCLOSURE = Disclosure(
    "trains a neural network",
    "sums and squares of each column, which labels it records, and in each round how training "
    "here changed the weights or, for SCAFFOLD, the mean gradient too",
    {
        **words.LOSS,
        **words.RECORDED,
        "summary": "each column's typical size, mean, mean square and share that is not zero",
        "wild": "a column's variance, if a few far values make up nearly all of it",
        "coef*": "how training on the rows here changed one layer's weights",
        "intercept*": "how training on the rows here changed one layer's intercepts",
        "control_*": "for SCAFFOLD, one layer's mean gradient over the rows here, or its change",
    },
    {
        "labels": "for each label, how many rows have it",
        "gaps": "for each label, how many rows do not record it",
        "columns": "the sum of each column",
        "coef*": "the sum of the rows' gradients for one layer's weights",
        "intercept*": "the sum of the rows' gradients for one layer's intercepts",
    },
)
