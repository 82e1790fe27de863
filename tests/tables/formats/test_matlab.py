import struct

import numpy as np
import pytest
from scipy import io, sparse

from skfedfs._utils import dense
from skfedfs.datasets import load_file, load_files

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(20.0).reshape(5, 4) % 7
Y = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0], [0, 0, 1.0]])


def save_text(file, name, value, h5py):
    """Store strings as a character matrix, and objects as a cell array of them."""
    if value.dtype.kind == "U":
        width = max(map(len, value))
        codes = np.array([[ord(letter) for letter in text.ljust(width)] for text in value], "u2")
        item, kind = file.create_dataset(name, data=codes.T), "char"
    else:
        item, kind = file.create_dataset(name, (len(value), 1), h5py.ref_dtype), "cell"
        for at, text in enumerate(value):
            item[at, 0] = save_text(file, f"#refs#/{name}{at}", np.array([text]), h5py).ref
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item


def save_hdf5(path, variables):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if value.dtype.kind in "OU":
                save_text(file, name, value, h5py)
                continue
            if sparse.issparse(value):
                value, item = sparse.csc_array(value), file.create_group(name)
                item.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
                item["data"] = value.data.astype(float)
                item["ir"], item["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            else:
                item = file.create_dataset(name, data=value.T.astype(float))
            item.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[io.savemat, save_hdf5], ids=["v5", "v7.3"])
def save(request, tmp_path):
    def run(**variables):
        request.param(tmp_path / "data.mat", variables)
        return tmp_path / "data.mat"

    return run


LAYOUTS = {
    "plain": {"X": X, "Y": Y},
    "signed": {"data": X, "target": 2 * Y - 1},
    "transposed": {"data": X, "target": Y.T},
    "both transposed": {"features": X.T, "labels": Y.T},
    "integers": {"X": X.astype("u1"), "Y": (2 * Y - 1).astype("i1")},
    "sparse labels": {"X": X, "Y": sparse.csc_array(Y.T > 0)},
    "sparse signed labels": {"X": X, "Y": sparse.csc_array(2 * Y - 1)},
    "sparse features": {"X": sparse.csc_array(X), "Y": Y},
    "parts, one square and one signed": {
        "test_data": X[3:],
        "test_target": 2 * Y[3:].T - 1,
        "train_data": X[:3],
        "train_target": Y[:3].T,
    },
    "whole features beside parts": {
        "X": X,
        "X_train": X[:4],
        "Y_train": Y[:4],
        "X_test": X[4:],
        "Y_test": Y[4:],
    },
    "whole beside parts": {"X": X, "Y": Y, "X_train": X[:2], "Y_train": Y[:2]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(save, layout):
    data = load_file(save(**LAYOUTS[layout]))
    assert sparse.issparse(data.data) == (layout == "sparse features")
    np.testing.assert_array_equal(dense(data.data), X)
    np.testing.assert_array_equal(data.target, Y)
    assert data.target_names == ["y0", "y1", "y2"]


def test_square_labels_are_ambiguous(save):
    path = save(X=X[:3], Y=Y[:3])
    with pytest.raises(ValueError, match=r"two ways.*variables="):
        load_file(path)
    np.testing.assert_array_equal(load_file(path, variables=("X", "Y")).target, Y[:3])
    np.testing.assert_array_equal(load_file(path, variables=("X", "Y.T")).target, Y[:3].T)


@pytest.mark.parametrize(("labels", "name"), [(Y, "Y"), (Y.T, "Y.T")])
def test_as_many_features_as_labels_are_not_taken_for_samples(save, labels, name):
    path = save(X=X[:, :3].T, Y=labels)
    with pytest.raises(ValueError, match=rf"two ways.*\('X.T', '{name}'\)"):
        load_file(path)
    np.testing.assert_array_equal(load_file(path, variables=("X.T", name)).target, Y)


@pytest.mark.parametrize("kind", [object, str], ids=["cells", "characters"])
def test_files_are_matched_by_their_stored_names(save, write, kind):
    features, labels = np.array(["age", "größe", "c", "d"], kind), np.array(["flu", "p", "q"], kind)
    north = write(save(X=X, Y=Y, feature_names=features, labelNames=labels).read_bytes(), "n.mat")
    i, j = [2, 0, 3, 1], [2, 1, 0]
    south = save(X=X[:, i], Y=Y[:, j], feature_names=features[i], labelNames=labels[j])
    data = load_files([north, south])
    assert (data.feature_names, data.target_names) == (list(features), list(labels))
    np.testing.assert_array_equal(data.data, np.vstack([X, X]))
    np.testing.assert_array_equal(data.target, np.vstack([Y, Y]))
    with pytest.raises(ValueError, match="not a list of 4 names"):
        load_file(path := save(X=X, Y=Y, feature_names=labels))
    assert load_file(path, accept="feature_names").feature_names[0] == "x0"


def test_no_row_is_read_twice_or_left_out_silently(save):
    np.testing.assert_array_equal(load_file(save(X=X, X_train=X[:3], X_test=X[3:]), False).data, X)
    with pytest.raises(ValueError, match="'X_test', 'Y_test' may be more rows"):
        load_file(save(X=X, Y=Y, X_test=X, Y_test=Y))
    signed = 2 * Y - 1
    signed[0, 0] = np.nan
    data = load_file(save(X_train=X, Y_train=Y, X_test=X, Y_test=signed), missing="drop")
    np.testing.assert_array_equal(data.target, np.vstack([Y, Y[1:]]))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("names", [("X", "Y", "Xt", "Yt"), ("Xtrain", "Ytrain", "held", "truth")])
def test_more_rows_under_unknown_names_are_a_doubt(save, names, turn):
    path = save(**dict(zip(names, [X, turn(Y), X[:2], turn(Y[:2])], strict=True)))
    with pytest.raises(ValueError, match=f"'{names[2]}', '{names[3]}' .* not read"):
        load_file(path)
    np.testing.assert_array_equal(load_file(path, accept="*").data, X)
    np.testing.assert_array_equal(load_file(path, variables=names[2:]).target, Y[:2])


def test_summaries_beside_the_data_are_not_taken_for_more_rows(save):
    path = save(X=X, Y=Y, mean=X[:1], prior=Y[:1], cov=X.T @ X, weights=X.T @ Y, scaled=X / 7)
    np.testing.assert_array_equal(load_file(path).data, X)


def test_features_and_labels_do_not_swap_roles(save):
    path = save(X=X > 2, Y=Y)
    for count in (3, -3):
        np.testing.assert_array_equal(load_file(path, count).target, Y)
    with pytest.raises(ValueError, match="count of -2 does not fit"):
        load_file(path, -2)
    with pytest.raises(ValueError, match="cannot tell the features"):
        load_file(save(Y=Y), False)
    with pytest.raises(ValueError, match=r"1\.5 is not a label"):
        load_file(save(X=X, Y=X[:, :1] + 1.5))


def test_objects_and_empty_matrices_are_passed_over(tmp_path, write):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    # How MATLAB stores a string, a date or a table: class 17, which has no shape.
    flags = element(6, struct.pack("<II", 17, 0))
    note = element(14, flags + b"".join(element(1, s) for s in (b"note", b"MCOS", b"string")))
    empty = np.zeros((0, 0))
    io.savemat(tmp_path / "a.mat", {"X_train": X, "Y_train": Y, "X_test": empty, "Y_test": empty})
    content = (tmp_path / "a.mat").read_bytes()
    data = load_file(write(content[:128] + note + content[128:], "b.mat"))
    np.testing.assert_array_equal(np.hstack([data.data, data.target]), np.hstack([X, Y]))


def test_other_names_one_matrix_and_classes(save):
    path = save(A=X, B=Y)
    with pytest.raises(ValueError, match=r"'A', 'B'.*variables="):
        load_file(path)
    np.testing.assert_array_equal(load_file(path, variables=("A", "B")).target, Y)
    np.testing.assert_array_equal(load_file(save(all=np.hstack([X, Y])), -3).target, Y)
    np.testing.assert_array_equal(load_file(save(X=X, Y=Y), False).data, X)
    data = load_file(save(X=X, Y=np.array([[1], [3], [3], [2], [1]])))
    assert (data.target_names, data.target.argmax(1).tolist()) == (["1", "2", "3"], [0, 2, 2, 1, 0])


def test_refusals(save, write):
    with pytest.raises(ValueError, match="numbers of samples"):
        load_file(save(X=X, Y=Y[:2]))
    with pytest.raises(ValueError, match=r"row 2, column 'x2'.*missing="):
        load_file(save(X=np.where(X == 6, np.nan, X), Y=Y))
    with pytest.raises(ValueError, match="damaged"):
        load_file(write(save(X=X, Y=Y).read_bytes()[:-40], "cut.mat"))
    with pytest.raises(ValueError, match="save -v7"):
        load_file(write("# Created by Octave 8.4.0\n# name: X\n", "text.mat"))


def test_an_absurd_header_is_refused(tmp_path, write):
    io.savemat(tmp_path / "data.mat", {"X": X, "Y": Y})
    content = (tmp_path / "data.mat").read_bytes()
    content = content.replace(struct.pack("<ii", 5, 4), struct.pack("<ii", 10**6, 10**6), 1)
    with pytest.raises(ValueError, match="limit of 500,000,000"):
        load_file(write(content, "data.mat"))


def test_hdf5_is_not_followed_into_absurd_sizes_or_other_files(tmp_path):
    h5py = pytest.importorskip("h5py")
    path, other = tmp_path / "data.mat", tmp_path / "other.mat"
    save_hdf5(path, {"Y": Y})
    save_hdf5(other, {"X": X})
    with h5py.File(path, "a") as file:
        file.create_dataset("huge", shape=(10**6, 10**6), dtype="f8", chunks=(10, 10))
        file["X"] = h5py.ExternalLink(str(other), "X")
    with pytest.raises(ValueError, match="limit of 500,000,000"):
        load_file(path, variables=("huge", "Y"))
    with pytest.raises(ValueError, match="no numeric matrix 'X'"):
        load_file(path, variables=("X", "Y"))


def test_sparse_labels_beside_dense_features_are_never_dense(save, monkeypatch):
    path = save(X=X, Y=sparse.csc_array(sparse.eye(5, 40)))
    monkeypatch.setattr("skfedfs.tables._table.MAX_CELLS", 100)
    assert load_file(path, sparse_target=True).target.nnz == 5
    mixed = load_file(path, ["y1"], columns=["y0", "x1", "y2", "x0"])
    np.testing.assert_array_equal(mixed.data.T, [np.eye(5)[0], X[:, 1], np.eye(5)[2], X[:, 0]])
