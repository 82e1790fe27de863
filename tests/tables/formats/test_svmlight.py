import gzip

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from skfedfs.datasets import load_file, load_files

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("name", ["data.svm", "data.txt", "data"])
def test_what_scikit_learn_writes_comes_back(tmp_path, name, zero_based):
    rng = np.random.default_rng(0)
    X, Y = rng.integers(-1, 2, (30, 6)) / 4, rng.integers(0, 2, (30, 12))
    X[[3, 4, 29]], Y[[0, 4, 29]] = 0, 0
    dump_svmlight_file(X, Y, str(tmp_path / name), multilabel=True, zero_based=zero_based)
    data = load_file(tmp_path / name)
    np.testing.assert_array_equal(data.data.toarray(), X)
    np.testing.assert_array_equal(data.target, Y)
    assert data.feature_names[0] == ("x0" if zero_based else "x1")
    assert data.numbered_columns and data.labels_from_tags


def test_files_that_use_other_columns_are_aligned(write):
    middle = write("2 1:1 2:2 # a note\r\n", "a.svm")
    first = write(gzip.compress(b"0, 10 0:3 1:4\n"), "b.svm.gz")
    last = write("2 3:5\n", "c.svm")
    data = load_files([middle, first, last])
    assert data.feature_names == ["x0", "x1", "x2", "x3"]
    assert data.data.toarray().tolist() == [[0, 1, 2, 0], [3, 4, 0, 0], [0, 0, 0, 5]]
    assert data.target_names == ["0", "2", "10"]
    assert data.target.tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert data.client_ids.tolist() == ["a", "b", "c"]
    chosen = load_file(middle, False, columns=["x9", "x2", "x0"])
    assert chosen.data.toarray().tolist() == [[0, 2, 0]]
    with pytest.raises(ValueError, match="no column 'age'"):
        load_file(middle, False, columns=["age"])


def test_a_line_of_sizes(write):
    data = load_file(write("2 4 3\n0,2 1:1\n1 2:2\n", "train.txt"), sparse_target=True)
    assert data.data.toarray().tolist() == [[0, 1, 0, 0], [0, 0, 2, 0]]
    assert data.target.toarray().tolist() == [[1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:1\n\n1 1:x\n1 1:1\n", "line 3.*not an svmlight row"),
        ("1 1:1\n1 2:1 2:1\n", "line 2.*not an svmlight row"),
        ("1 1:1\n1 1:nan\n", "line 2, column 'x1'.*missing"),
        ("0.5 1:1\n", "line 1.*whole numbers"),
        ("1 1:1\n1 2000000000:1\n", "line 2.*limit of 5,000,000"),
        ("1 99999999999999999999:1\n", "line 1.*limit of 5,000,000"),
        ("1 999999999999 3\n1 1:1\n", "line 1.*limit of 5,000,000"),
        ("999999999999 3 3\n1 1:1\n", "line 1.*limit of 100,000,000"),
        ("2 3 3\n1 1:1\n", "declares 2 rows, but 1 follow"),
        ("# nothing\n", "no rows"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(ValueError, match=rf"data\.svm.*{message}"):
        load_file(write(text, "data.svm"))


def test_a_count_does_not_turn_features_into_labels(write):
    with pytest.raises(ValueError, match="keeps its labels apart"):
        load_file(write("0,2 1:1 2:1\n1 3:1\n", "data.svm"), -1)
