import numpy as np
import pytest
from numpy.testing import assert_allclose
from toy_method import MeanSelector, toy_data

from skfedfs.federation import Clustering, Compression, Federation, RandomSelection

X, Y, IDS = toy_data()


def fit(clustering, X=X, n_rounds=3, exact=False, **parts):
    federation = Federation(clustering=clustering, **parts)
    return MeanSelector(n_rounds=n_rounds, exact=exact, federation=federation).fit(X, Y, IDS)


def mean_of_means(X, groups):
    means = [np.mean([X[i == IDS].mean(axis=0) for i in group], axis=0) for group in groups]
    return np.mean(means, axis=0)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "clustering",
    [Clustering(1), Clustering(2, by="update"), Clustering(3, every=1), Clustering(50)],
    ids=repr,
)
def test_two_weighted_levels_equal_the_flat_average(clustering, exact):
    assert_allclose(fit(clustering, exact=exact).scores_, X.mean(axis=0))


def test_clients_heard_late_join_a_cluster():
    selector = fit(Clustering(2), n_rounds=6, selection=RandomSelection(0.5))
    for record, total in zip(selector.history_, selector.totals_, strict=True):
        assert_allclose(total.arrays["x"], X[np.isin(IDS, record["clients"])].mean(axis=0))


def test_the_unweighted_mean_follows_clusters_of_similar_updates():
    apart = np.where((IDS < 2)[:, None], X[:, ::-1], X)
    selector = fit(Clustering(2, weighted=False), apart)
    assert_allclose(selector.scores_, mean_of_means(apart, [[0, 1], [2, 3, 4, 5]]))


def test_profiles_form_the_clusters():
    profiles = {i: {"east": 100.0 * (i in (1, 4)), "north": 5} for i in range(6)}
    selector = fit(Clustering(2, profiles=profiles, weighted=False))
    assert_allclose(selector.scores_, mean_of_means(X, [[1, 4], [0, 2, 3, 5]]))
    with pytest.raises(ValueError, match="equally many"):
        fit(Clustering(profiles=profiles | {0: [1.0]}))


def test_changing_clusters_follow_the_updates(monkeypatch):
    formed, form = [], Clustering._form
    monkeypatch.setattr(Clustering, "_form", lambda *args: formed.append(1) or form(*args))
    fit(Clustering(2), n_rounds=5)
    assert len(formed) == 1
    fit(Clustering(2, every=2), n_rounds=5)
    assert len(formed) == 1 + 3


@pytest.mark.parametrize("compression", [None, Compression(0.1)])
def test_each_level_has_its_own_byte_count(compression):
    flat = fit(None, compression=compression).history_[1]
    clustered = fit(Clustering(2), compression=compression).history_[1]
    assert flat["bytes_to_clusters"] == 0
    assert clustered["bytes_to_clusters"] == flat["bytes_up"]
    assert flat["bytes_up"] / 3 < clustered["bytes_up"] < flat["bytes_up"] / 2


@pytest.mark.parametrize("seed", range(10))
def test_a_least_size_is_kept(seed):
    points = dict(enumerate(np.random.default_rng(seed).standard_cauchy((10, 2))))
    sizes = np.bincount(list(Clustering(3)._form(points, min_size=3).values()))
    assert len(sizes) == 3
    assert sizes.min() >= 3
