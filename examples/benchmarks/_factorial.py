"""Measure every combination of some factors, each remembered on disk."""

from functools import partial
from itertools import product

import pandas as pd
from _common import memo


def runs(topic, measure, **factors):
    """Return a row for each combination, with the dict that `measure` makes of it."""
    return pd.DataFrame(
        dict(zip(factors, key, strict=True)) | memo(topic, key, partial(measure, *key))
        for key in product(*factors.values())
    )
