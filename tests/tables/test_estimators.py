"""What the loaders would not take as numbers, an estimator does not either."""

import numpy as np
import pandas as pd
import pytest

from skfedfs import MLkNN

DAYS = pd.to_datetime(["2024-01-01", None] * 15)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    ("values", "what"),
    [(DAYS, "dates"), (DAYS - DAYS[0], "dates"), (["1", "2"] * 15, "categories")],
)
def test_categories_and_dates_are_refused(library, values, what):
    X = pd.DataFrame({"a": pd.Categorical(values) if what == "categories" else values})
    if library != "pandas":
        module = pytest.importorskip(library)
        X = module.from_pandas(X) if library == "polars" else module.table(X)
    with pytest.raises(ValueError, match=f"{what}.* in column 'a'"):
        MLkNN().fit(X, np.arange(30) % 2)


def test_a_target_with_nearly_as_many_classes_as_rows_gets_a_warning():
    with pytest.warns(UserWarning, match="24 classes in 24 rows"):
        MLkNN().fit(np.arange(24.0)[:, None], np.arange(24) * 7)
