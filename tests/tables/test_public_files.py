import numpy as np
import pytest
from scipy import sparse
from scipy.io import arff

from skfedfs.datasets import load_file

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = {
    "yahoo/Arts.mat": (5000, 462, 26),
    "yahoo/Education.mat": (5000, 550, 33),
    "yahoo/Entertainment.mat": (5000, 640, 21),
    "yahoo/Health.mat": (5000, 612, 32),
    "yahoo/Recreation.mat": (5000, 606, 22),
    "yahoo/Reference.mat": (5000, 793, 33),
    "yahoo/Science.mat": (5000, 743, 40),
    "yahoo/Social.mat": (5000, 1047, 39),
    "mulan/emotions.arff": (593, 72, 6),
    "mulan/flags.arff": (194, 19, 7),
    "mulan/enron.arff": (1702, 1001, 53),
    "mulan/medical.arff": (978, 1449, 45),
    "mulan/bibtex.arff": (7395, 1836, 159),
    "meka/VirusGO.arff": (207, 749, 6),
}
LABELS_PER_ROW = {"Arts": 1.6360, "Education": 1.4606, "Social": 1.2834}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(data_dir, name):
    path = data_dir / name
    data = load_file(path, accept="*" if path.stem == "flags" else None)  # as the papers count
    n, d, n_labels = SHAPES[name]
    assert (data.data.shape, data.target.shape) == ((n, d), (n, n_labels))
    assert (len(data.feature_names), len(data.target_names)) == (d, n_labels)
    assert data.data.dtype == np.float64
    assert np.unique(data.target).tolist() == [0, 1]
    assert sparse.issparse(data.data) == (path.stem in {"enron", "medical", "bibtex", "VirusGO"})
    if sparse.issparse(data.data):
        assert (data.data.format, data.data.indices.dtype) == ("csr", np.int32)
    if path.stem in LABELS_PER_ROW:
        assert data.target.sum(axis=1).mean() == pytest.approx(LABELS_PER_ROW[path.stem], abs=5e-5)


def test_the_xml_wins_over_a_stale_count(data_dir):
    data = load_file(data_dir / "mulan/medical.arff")
    assert all(name.startswith("Class-") for name in data.target_names)


def test_both_parts_of_scene_find_one_xml(data_dir):
    data = load_file([data_dir / f"mulan/scene-{part}.arff" for part in ("train", "test")])
    assert (data.data.shape, data.target.shape) == ((2407, 294), (2407, 6))


def test_values_equal_those_of_scipys_reader(data_dir):
    rows, meta = arff.loadarff(data_dir / "mulan/emotions.arff")
    data = load_file(data_dir / "mulan/emotions.arff")
    assert data.feature_names + data.target_names == meta.names()
    expected = np.column_stack([rows[name].astype(float) for name in meta.names()])
    np.testing.assert_array_equal(np.hstack([data.data, data.target]), expected)
