"""What a site uploads for forward selection, in words."""

from skfedfs.federation import Disclosure
from skfedfs.summaries import words

DISCLOSURE = Disclosure(
    "chooses columns",
    "how many rows have each label, each column's sum over those rows, and sums of products "
    "of columns: enough to fit any linear model on them",
    {
        **words.KNOTS,
        "xxx": "the sum of each column's cubes",
        "y": "for each label, how many rows have it, and how many do not record it",
        "tt": "how much each label varies here",
        "xy": "the sum of each column over the rows with each label",
        "yy": "for each two labels, how often they occur together",
        "pairs": "for each two columns, the sum of their products",
        "gram": "the sums of the products of a few columns with every column",
        "inner": "the sums of products within one column's curve, or within one group",
        "xxtt": "how much each column varies here, times how much each label does",
        "wild": "for each column, whether a few far values make up nearly all its variance",
        "scan": "for each two columns, sums of their product times the model's error",
    },
    words.RATES | {"xy": "how strongly each column goes with each label"},
)
