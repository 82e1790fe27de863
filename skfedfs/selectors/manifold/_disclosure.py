"""What a site uploads for the published selectors, in words."""

from skfedfs.federation import Disclosure
from skfedfs.summaries import words

DISCLOSURE = Disclosure(
    "chooses columns",
    "in each round, one score for each column, and one for the fit",
    {"scores": "a score for each column, from a fit on the rows here"}
    | words.LOSS
    | words.RECORDED,
    {"scores": "the votes of small blocks of rows for each column"} | words.RECORDED,
)
