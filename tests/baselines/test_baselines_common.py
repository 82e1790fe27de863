"""What every rival owes its users."""

import sys
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import check_random_state

from skfedfs import _memory, baselines
from skfedfs.baselines import (
    FeatureElectionSelector,
    FedCMFSSelector,
    FMLFSSelector,
    FuzzyFMFSSelector,
    MLCOPRASSelector,
    MOEADSelector,
    NSGA3Selector,
    OriginalOrderSelector,
    PDMFSSelector,
    PerClientSelector,
    RandomSelector,
    Reconstruction,
    SSFMLFSSelector,
)
from skfedfs.federation import Compression, DifferentialPrivacy, Federation

pytestmark = pytest.mark.filterwarnings("error")

ALL = [getattr(baselines, name) for name in baselines.__all__]
LEARNING = [cls for cls in ALL if cls not in (OriginalOrderSelector, RandomSelector)]
EVOLUTIONARY = [MOEADSelector, NSGA3Selector]
FEDERATED = [FMLFSSelector, FuzzyFMFSSelector, FedCMFSSelector]
PLANTED = [4, 9, 13]


def make(cls, **params):
    selector = cls(MLCOPRASSelector()) if cls is PerClientSelector else cls()
    small = {"population_size": 4, "n_generations": 2, "n_iterations": 2, "max_iter": 5}
    known = selector.get_params()
    params = small | {"random_state": 0} | params
    return selector.set_params(**{name: params[name] for name in params if name in known})


def planted(n_rows=300, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 15)) * (rng.random((n_rows, 15)) < density)
    noisy = X[:, PLANTED] + 0.05 * rng.normal(size=(n_rows, 3))
    return X, noisy > 0.55 * density**0.5, rng.integers(3, size=n_rows)


# SSFMLFS compares rows by the correlation of their labels, and most sparse rows here have none.
@pytest.mark.parametrize(
    ("cls", "density"),
    [
        (cls, density)
        for cls in LEARNING
        for density in (1.0, 0.09)
        if cls not in EVOLUTIONARY and (cls, density) != (SSFMLFSSelector, 0.09)
    ],
)
def test_planted_columns_are_found(cls, density):
    # FMLFS's fronts also hold the most distant columns, and PDMFS thins by redundancy alone.
    k = 8 if cls in (FMLFSSelector, PDMFSSelector) else 3
    # At LRDG's default weights the graph of rows can outweigh a rare label.
    params = {"n_iterations": 10, "max_iter": 50, "label_weight": 1.0 if density == 1 else 10.0}
    for seed in range(3):
        selector = make(cls, n_features_to_select=k, **params).fit(*planted(600, density, seed))
        assert selector.get_support()[PLANTED].all()


@pytest.mark.parametrize("cls", EVOLUTIONARY)
def test_evolution_finds_planted_columns(cls):
    selector = make(cls, n_features_to_select=4, population_size=30, n_generations=25)
    # One run turns on rounding, which differs between BLAS builds. Chance finds 3.2 of the 12.
    runs = [selector.fit(*planted(200, seed=seed)).get_support()[PLANTED] for seed in range(4)]
    assert np.sum(runs) >= 9


@pytest.mark.parametrize(
    "selector",
    [*map(make, ALL), PerClientSelector(make(NSGA3Selector), n_jobs=2, random_state=0)],
    ids=lambda selector: type(selector).__name__,
)
def test_a_seeded_fit_leaves_warnings_and_the_global_generator_alone(selector):
    generator = check_random_state(None)
    before = generator.get_state()
    selector.fit(*planted(120))
    np.testing.assert_equal(generator.get_state(), before)
    with pytest.raises(UserWarning, match="heard"):
        warnings.warn("heard", stacklevel=1)


@pytest.mark.parametrize("density", [0.5, 0.08])
@pytest.mark.parametrize("cls", ALL)
def test_sparse_input_and_a_second_fit_give_the_same_scores(cls, density):
    X, Y, ids = planted(120, density)
    expected = make(cls).fit(X, Y, ids).scores_
    np.testing.assert_array_equal(make(cls).fit(X, Y, ids).scores_, expected)
    found = make(cls).fit(sparse.coo_matrix(X), sparse.csc_array(Y), ids).scores_
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def awkward(case):
    X, Y, ids = planted(40, 0.08 if case.startswith("sparse") else 1.0)
    Y[:2] = [[1, 0, 1], [0, 1, 0]]
    if case.endswith("constants and copies"):
        X[:, 0], X[:, 1], X[:, 2] = 0.1, 0, X[:, 4]
        Y = np.column_stack([Y, Y[:, 0], np.zeros(40), np.ones(40)])
    elif case.endswith("timestamps"):
        X[:, 0] = X[:, 1] = 1.7e9 + 1e7 * np.arange(40)
    elif case == "one label":
        Y = Y[:, :1]
    elif case == "one feature":
        X = X[:, 4:5]
    elif case == "tiny clients":
        ids[:4] = [7, 8, 9, 9]
    elif case == "two rows":
        X, Y, ids = X[:2], Y[:2], None
    elif case == "wide":
        X, Y, ids = X[:6], Y[:6], None
    elif case in ("huge", "minute"):
        X *= 1e30 if case == "huge" else 1e-30
    return (sparse.csr_array(X) if case.startswith("sparse") else X), Y, ids


@pytest.mark.parametrize(
    "case",
    [
        *("constants and copies", "sparse constants and copies", "timestamps", "sparse timestamps"),
        *("one label", "one feature", "tiny clients", "two rows", "wide", "huge", "minute"),
    ],
)
@pytest.mark.parametrize("cls", ALL)
def test_awkward_input_is_ranked_in_silence(cls, case, capfd):
    X, Y, ids = awkward(case)
    selector = make(cls, max_iter=50).fit(X, Y, ids)
    assert np.isfinite(selector.scores_).all()
    assert sorted(selector.ranking_) == list(range(1, X.shape[1] + 1))
    if case.endswith("copies"):
        assert selector.ranking_[:2].min() > X.shape[1] - 2 - case.startswith("sparse") * 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "cls", [cls for cls in LEARNING if "estimator" not in make(cls).get_params()]
)
def test_a_job_too_large_is_refused(cls, monkeypatch):
    monkeypatch.setattr(_memory, "available_memory", lambda: 1e8)
    X = sparse.eye_array(200, 50_000, format="csr")
    with pytest.raises(MemoryError, match=r"would need about .* columns"):
        make(cls).fit(X, np.arange(200) % 2)


@pytest.mark.parametrize("cls", ALL)
def test_reconstructions_say_so(cls):
    outline = cls in (MLCOPRASSelector, FeatureElectionSelector, SSFMLFSSelector, *FEDERATED)
    assert ("reconstruction" in cls.__doc__) == outline
    assert issubclass(cls, Reconstruction) == outline


@pytest.mark.parametrize("cls", FEDERATED)
def test_bytes_grow_with_clients_and_not_with_rows(cls):
    def sent(n_rows, n_clients):
        X, Y, _ = planted(n_rows)
        history = make(cls).fit(X, Y, np.arange(n_rows) % n_clients).history_
        return sum(record["bytes_up"] for record in history)

    assert sent(200, 2) == sent(400, 2) == sent(400, 4) / 2
    assert sent(200, 2) > 2 * 8 * (15 * 14 / 2 + 15 * 3)


@pytest.mark.parametrize("cls", [FuzzyFMFSSelector, FedCMFSSelector])
def test_exact_sums_depend_on_neither_split_nor_units(cls):
    X, Y, ids = planted()
    expected = make(cls).fit(X, Y).scores_
    np.testing.assert_allclose(make(cls, n_jobs=2).fit(X, Y, ids).scores_, expected, atol=1e-8)
    moved = X * np.logspace(0, 6, 15) + 1e8
    np.testing.assert_allclose(make(cls).fit(moved, Y, ids).scores_, expected, atol=1e-5)
    with pytest.raises(ValueError, match="exact sums"):
        make(cls, federation=Federation(compression=Compression(keep=0.5))).fit(X, Y, ids)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", [*FEDERATED, PerClientSelector])
def test_privacy_is_refused(cls):
    federation = Federation(privacy=DifferentialPrivacy(epsilon=1.0, delta=1e-5))
    with pytest.raises(ValueError, match="does not support differential privacy"):
        make(cls, federation=federation).fit(*planted())


def test_fmlfs_needs_a_client_whose_labels_vary():
    X, Y, _ = planted()
    with pytest.raises(ValueError, match="No column has a score"):
        FMLFSSelector().fit(X, Y[:, :1], client_ids=Y[:, 0])


@pytest.mark.parametrize("cls", EVOLUTIONARY)
def test_missing_pymoo_names_the_extra(cls, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymoo", None)
    with pytest.raises(ImportError, match="'baselines' extra"):
        make(cls).fit(*planted())


@pytest.mark.parametrize("cls", EVOLUTIONARY)
def test_the_search_spends_its_budget_on_capped_rows(cls, monkeypatch):
    shapes = []

    def loss(self, weights):
        shapes.append((len(self.X), self.n_train))
        return weights[0]

    monkeypatch.setattr("skfedfs.baselines._hamming.HammingLoss.__call__", loss)
    make(cls, population_size=6, n_generations=5, max_rows=50).fit(*planted())
    assert shapes == [(50, 35)] * 30


def test_the_floors_ignore_the_labels():
    X, Y, _ = planted()
    assert OriginalOrderSelector().fit(X, Y).ranking_.tolist() == list(range(1, 16))
    first, same, other = (
        RandomSelector(random_state=seed).fit(X, labels).ranking_.tolist()
        for seed, labels in [(0, Y), (0, Y[::-1]), (1, Y)]
    )
    assert first == same != other
