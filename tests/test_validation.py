import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from skfedfs._utils import dense, import_extra
from skfedfs._validation import check_client_ids, check_features, check_fit_input, check_labels

Y = np.array([[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    "spelling",
    [
        Y.tolist(),
        Y.astype(bool),
        Y.astype(object),
        2 * Y - 1,
        sparse.coo_matrix(Y),
        sparse.csc_array(2 * Y - 1),
        pd.DataFrame(Y).astype("boolean"),
        pd.DataFrame({"a": Y[:, 0].astype(bool), "b": Y[:, 1]}),
    ],
)
def test_every_spelling_of_labels_gives_the_same_matrix(spelling):
    labels, classes = check_labels(spelling)
    assert_array_equal(dense(labels), Y)
    assert classes is None
    assert sparse.issparse(labels) == sparse.issparse(spelling)


@pytest.mark.parametrize("y", [["b", "a", "b"], [7, 3, 7], [[7], [3], [7]], [7.0, 3.0, 7.0]])
def test_classes_become_one_column_each(y):
    labels, classes = check_labels(y)
    assert labels.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert classes.tolist() == sorted(set(np.ravel(y).tolist()))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0, 1], [1, 2]], "2 in column 1, row 1"),
        ([[0, 1], [-1, 1]], "-1 in column 0, row 1"),
        (sparse.csr_array([[0, 1], [-1, 1]]), "-1.0 in column 0, row 1"),
        (pd.DataFrame({"a": [0, 1], "b": [np.nan, 1]}), "nan in column 'b'"),
        (pd.DataFrame({"a": [0, 1], "b": ["yes", "no"]}), "'yes' in column 'b'"),
        (pd.DataFrame({"a": [0, 1], "b": [1, None]}, dtype="Int64"), "nan in column 'b'"),
        ([0.5, 1.0], "continuous"),
        (["a", None], "missing class"),
        (np.zeros((2, 0)), "empty"),
        ([["a"], ["a", "b"], []], "MultiLabelBinarizer"),
        ([{"a"}, {"b"}], "MultiLabelBinarizer"),
        (pd.Series([["a"], ["b"]]), "MultiLabelBinarizer"),
        (pd.DataFrame({"tags": [np.array([1]), np.array([1, 2])]}), "MultiLabelBinarizer"),
    ],
)
def test_a_value_that_is_no_label_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        check_labels(y)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([10, 2, 10], {2: [1], 10: [0, 2]}),
        (np.array([10.0, 2.0, 10.0]), {2: [1], 10: [0, 2]}),
        (pd.Series(["b", "a", "b"], dtype="string"), {"a": [1], "b": [0, 2]}),
        (pd.Categorical(["b", "a", "b"], categories=["z", "b", "a"]), {"a": [1], "b": [0, 2]}),
        (pd.DataFrame({"site": ["b", "a", "b"]}), {"a": [1], "b": [0, 2]}),
        (None, {0: [0, 1, 2]}),
    ],
)
def test_ids_group_the_rows(ids, expected):
    groups = check_client_ids(ids, 3)
    assert [(key, rows.tolist()) for key, rows in groups.items()] == list(expected.items())


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a", None, "b"], "missing the client of row 1"),
        (["a", "b", np.nan], "missing the client of row 2"),
        (["a", " ", "b"], "missing the client of row 1"),
        (pd.array([1, None, 2], dtype="Int64"), "missing the client of row 1"),
        ([1, "1", 2], "mixes integers and strings"),
        ([1.5, 2, 3], "1.5"),
        ([1, 2], "3 rows but client_ids has 2"),
        ("site", "pass the column itself"),
    ],
)
def test_bad_ids_are_named(ids, message):
    with pytest.raises(ValueError, match=message):
        check_client_ids(ids, 3)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2], "town": ["3", "Köln"]}, "'Köln' in column 'town', row 1"),
        ({"a": [1, 2], "town": pd.Categorical(["x", "y"])}, "categories in column 'town'"),
        ({"a": [1, 2], "day": pd.date_range("2020", periods=2)}, "times in column 'day'"),
        ({10: [1, 2], 20: [1, np.nan]}, "NaN in column '20', first at row 1"),
        ({"a": pd.arrays.SparseArray([0.0, 1.0])}, "'a' of X is sparse with a fill value of nan"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(columns, message):
    with pytest.raises(ValueError, match=message):
        check_features(BaseEstimator(), pd.DataFrame(columns), reset=True)


def test_an_arrow_tables_column_is_named():
    table = pytest.importorskip("pyarrow").table({"a": [0, 1], "b": [1, 2]})
    with pytest.raises(ValueError, match="2 in column 'b', row 1"):
        check_labels(table)


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r'Drawing needs absent_module.*"\.\[plot\]"'):
        import_extra("absent_module.part", "plot", "Drawing")


@pytest.mark.parametrize(
    ("index", "problem"),
    [([3, 2, 1, 0], "different orders"), ([4, 5, 6, 7], "different rows"), ([0, 0, 1, 2], "rows")],
)
@pytest.mark.parametrize("name", ["y", "client_ids"])
def test_indexes_that_do_not_pair_up_get_a_warning(name, index, problem):
    inputs = dict.fromkeys(["y", "client_ids"], pd.Series([0, 1, 0, 1]))
    X = pd.DataFrame(np.eye(4))
    with warnings.catch_warnings(action="error"):
        check_fit_input(BaseEstimator(), X, **inputs)
    with pytest.warns(UserWarning, match=f"{problem}. Rows are paired by position"):
        check_fit_input(BaseEstimator(), X, **inputs | {name: inputs[name].set_axis(index)})
