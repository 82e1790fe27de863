"""What a site uploads for the logistic model, in words."""

from skfedfs.federation import Disclosure
from skfedfs.summaries import words

DISCLOSURE = Disclosure(
    "trains a logistic model",
    "in each round, sums over the rows that tell how the model errs and how to improve it",
    {
        **words.KNOTS,
        "n": "for each column and label, how many rows have a value",
        "x": "the sum of each column, of each term of its curve, and of each label",
        "xx": "the sums of their squares, and how much each label varies here",
        "losses": "for each label, the summed error of the model that is being tried",
        "gradients": "the sum of each column, with each row weighted by the model's error on it",
        "curvature": "sums of products of columns, weighted by the model's doubt about each row",
        "repeated": "whether at least five patients here have several rows; if so, one more "
        "round sums products of the errors and columns in each two rows of a patient",
        "pairs": "sums of products of the errors and columns in each two rows of a patient",
        "sites": "for each label, the square of this site's intercept, and how certain that is",
        "pooled": "for each label, how far the cases here differ from those that the model expects",
        "risks": "for each label, how many rows with and without it have each predicted risk",
    },
    {
        **words.RATES,
        "lengths": "how many rows have values of each overall size",
        "counts": "how many rows have each number of labels",
        "peaks": "one sum for how much of a row's size its largest values take",
        "x": "the sum of each column",
        "y": "the sum of each label",
        "xy": "the sum of each column over the rows with each label",
        "xx": "for each two columns, the sum of their products",
    },
)
