"""Which rows and labels the published selectors read: gaps in Y, samples, and types of X."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector, _rows
from skfedfs.federation import (
    Clustering,
    Compression,
    DifferentialPrivacy,
    Federation,
    SecureSum,
    Setting,
    Total,
)
from skfedfs.selectors.manifold import _unrecorded

pytestmark = pytest.mark.filterwarnings("error", "ignore:test_seed")

AGFDO = FederatedAGFDOSelector(4, n_rounds=2, n_generations=10, random_state=0)
HBCPSO = FederatedHBCPSOSelector(4, n_rounds=2, n_swarm_iter=10, random_state=0)
both = pytest.mark.parametrize("selector", [AGFDO, HBCPSO], ids=["agfdo", "hbcpso"])
# The search scatters the scores of a single site by a factor of two.
steady = pytest.mark.parametrize(
    "selector", [clone(AGFDO).set_params(n_generations=0), HBCPSO], ids=["agfdo", "hbcpso"]
)
IDS = np.arange(1000) % 4


def but(selector, **parameters):
    return clone(selector).set_params(**parameters)


def table(n_rows=1000):
    """Return rows in which label j follows column j, for j up to 3."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    return X, (X[:, :4] + rng.normal(size=(n_rows, 4)) / 2 > 0).astype(float)


def hidden(Y, rows):
    Y = Y.copy()
    Y[rows, 0] = np.nan
    return Y


def upload(selector, X, Y, request, **facts):
    method, rng = selector._make_method(Setting(20, Y.shape[1], **facts)), np.random.default_rng(0)
    method.plan(request)
    return method.update(X, Y, method.prepare(X, Y, rng), request, rng)


@both
@pytest.mark.parametrize("mechanism", [None, "gaussian"])
def test_a_site_that_lacks_a_label_answers_as_if_there_were_no_such_label(selector, mechanism):
    X, Y = table(90)
    selector, request = but(selector, max_rows=70), {"boost": np.array([4.0, 1, 1, 1])}
    facts = {"mechanism": mechanism, "unrecorded": True}
    lacking = upload(selector, X, hidden(Y, slice(None)), request, **facts)
    without = upload(selector, X, Y[:, 1:], {}, mechanism=mechanism)
    assert_allclose(lacking["scores"], without["scores"], rtol=1e-9)


@steady
@pytest.mark.parametrize("rows", [IDS > 0, np.arange(1000) >= 400], ids=["sites", "rows"])
def test_a_column_keeps_its_score_when_few_record_its_label(selector, rows):
    X, Y = table()
    gaps = hidden(Y, rows)
    whole, unknown, never = (
        (scores := clone(selector).fit(X, labels, IDS).scores_)[0] / scores[1:4].mean()
        for labels in (Y, gaps, np.nan_to_num(gaps))
    )
    assert 0.65 < unknown / whole < 1.2
    assert never / whole < 0.5


@both
def test_a_gap_is_not_read_as_no(selector):
    X, Y = table()
    gaps = hidden(Y, X[:, 9] > 0)  # so the column only says where the label is recorded
    unknown, never = (clone(selector).fit(X, y, IDS) for y in (gaps, np.nan_to_num(gaps)))
    assert unknown.get_support(indices=True).tolist() == [0, 1, 2, 3]
    assert unknown.scores_[9] < 0.3 * unknown.scores_[0]
    assert never.scores_[9] > 0.7 * never.scores_[0]
    stored = clone(selector).fit(sparse.csr_array(X), sparse.csr_array(gaps), IDS)
    assert_array_equal(stored.scores_, unknown.scores_)


@both
def test_a_few_rows_do_not_speak_for_all(selector):
    X, Y = table()
    ids = np.where(np.arange(1000) < 15, 4, IDS)
    scores = clone(selector).fit(X, hidden(Y, ids < 4), ids).scores_
    assert scores[4:].max() < 0.4 * scores[1:4].min()


@steady
@pytest.mark.parametrize(
    "parts",
    [
        {"encryption": SecureSum()},
        {"compression": Compression(0.5, 8)},
        {"clustering": Clustering(2)},
    ],
    ids=min,
)
def test_the_census_passes_through_the_parts_of_a_federation(selector, parts):
    X, Y = table()
    fitted = but(selector, federation=Federation(**parts)).fit(X, hidden(Y, IDS > 0), IDS)
    assert fitted.n_iter_ == 3
    assert fitted.scores_[0] > 0.6 * fitted.scores_[1:4].mean()


@both
def test_a_site_or_a_label_with_nothing_recorded_does_no_harm(selector):
    X, Y = table()
    Y[IDS == 0], Y[:, 3] = np.nan, np.nan
    assert set(np.argsort(clone(selector).fit(X, Y, IDS).ranking_)[:3]) == {0, 1, 2}
    with pytest.raises(ValueError, match=r"No column has a score|No label varies"):
        clone(selector).fit(X, Y * np.nan, IDS)


def test_the_sample_prefers_rows_that_record_a_rare_label():
    X, Y = table()
    Y[30:, 0], Y[500:] = np.nan, np.nan
    method = but(AGFDO, max_rows=100)._make_method(Setting(20, 4, unrecorded=True))
    rows = method.prepare(X, Y, np.random.default_rng(0))["rows"]
    assert len(rows) == 100 and rows.max() < 500
    assert np.count_nonzero(rows < 30) > 20  # 3 by chance


def test_filled_labels_keep_the_stated_share_of_their_covariances():
    X, Y = table(200)
    gaps = hidden(Y, slice(50, None))
    filled, share = _unrecorded.fill(gaps), _unrecorded.strength(gaps)
    assert_array_equal(filled[:, 1:], Y[:, 1:])
    assert_allclose(share, [0.25 * 250 / 100, 1, 1, 1])
    recorded = np.cov(X[:50, 0], Y[:50, 0], bias=True)[0, 1]
    assert_allclose(np.cov(X[:, 0], filled[:, 0], bias=True)[0, 1], share[0] * recorded)


def test_a_boost_reveals_nothing_of_a_label_with_few_cases():
    X, Y = table(100)
    Y[:, 0] = np.arange(100) < 4
    assert_array_equal(_unrecorded.lift(X, Y, np.array([1e9, 1, 1, 1])), np.ones(20))


@both
@pytest.mark.parametrize("mechanism", [None, "gaussian"])
def test_a_malformed_census_or_boost_is_refused(selector, mechanism):
    plain, census = (Setting(20, 4, mechanism=mechanism, unrecorded=u) for u in (False, True))
    for setting, request in [
        (plain, _unrecorded.census_request()),
        (plain, {"boost": np.ones(4)}),
        (census, {}),
        (census, {"boost": np.ones(3)}),
        (census, {"boost": np.zeros(4)}),
        (census, {"boost": np.full(4, 1e300)}),
    ]:
        with pytest.raises(ValueError, match=r"expected|must lie between"):
            selector._make_method(setting).plan(request)


@both
@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize(
    "asked", [_unrecorded.census_request(), {"boost": np.array([1e12, 3, 1, 1])}]
)
def test_one_row_with_gaps_moves_a_release_by_no_more_than_stated(selector, mechanism, asked):
    X, Y = table(18)
    Y = hidden(Y, slice(0, None, 2))
    facts = {"mechanism": mechanism, "unrecorded": True}
    release = selector._make_method(Setting(20, 4, **facts)).plan(asked).release
    moves = []
    for each in (selector, but(selector, scale=None)):  # unscaled, one row can rule its block
        (before,) = upload(each, X, Y, asked, **facts).values()
        for row, labels in enumerate([1.0, np.nan, 0.0, np.nan, 1.0, 0.0]):
            other_X, other_Y = X.copy(), Y.copy()
            other_X[row], other_Y[row] = 1e6 * np.eye(20)[row], labels
            (after,) = upload(each, other_X, other_Y, asked, **facts).values()
            moves.append(after - before)
    l1, l2 = (np.linalg.norm(moves, order, axis=1).max() for order in (1, 2))
    assert 0.5 < max(l1 / release.l1, l2 / release.l2) <= 1


def test_noise_alone_boosts_no_label():
    method = AGFDO._make_method(Setting(20, 4, mechanism="gaussian", unrecorded=True))
    server = method.server([1000], np.random.default_rng(0))
    server.receive(Total({"recorded": np.array([1090.0, 920, 1000, 100])}, 1000, 1, noise=50))
    assert_allclose(server.request()["boost"], [1, 1, 1, 1050 / 250])


@both
def test_a_private_census_and_the_votes_share_one_budget(selector):
    X, Y = table(600)
    federation, ids = Federation(privacy=DifferentialPrivacy(30.0, test_seed=0)), IDS[:600]
    fitted = but(selector, federation=federation).fit(X[:, :8], hidden(Y, ids > 1)[:, :2], ids)
    assert set(np.argsort(fitted.ranking_)[:2]) == {0, 1}
    assert fitted.n_iter_ == 2
    assert fitted.privacy_spent_[:2] == pytest.approx((30.0, 1e-5))


@both
@pytest.mark.parametrize("max_rows", [2, 40, 100, None])
def test_the_rows_said_to_be_covered_are_those_kept(selector, max_rows):
    X, Y = table(60)
    method = but(selector, max_rows=max_rows)._make_method(Setting(20, 4))
    assert method.rows_covered(60) == len(method.prepare(X, Y, np.random.default_rng(0))["rows"])


@both
def test_included_columns_come_first_and_groups_stay_whole(selector):
    groups = np.arange(20)
    groups[15] = 2
    selector = but(selector, n_features_to_select=5, include=[7], feature_groups=groups)
    assert selector.fit(*table(), IDS).get_support(indices=True).tolist() == [0, 1, 2, 3, 7, 15]
    assert selector.ranking_[7] == 1
    with pytest.raises(ValueError, match="include"):
        but(selector, include=[20])._make_method(Setting(20, 4))


@both
def test_mapped_float32_rows_and_sparse_labels_are_not_copied(selector, tmp_path, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 2**15)
    rng, ids = np.random.default_rng(0), np.arange(40_000) % 2
    X = np.memmap(tmp_path / "X", np.float32, "w+", shape=(40_000, 200))
    X[:] = rng.random(X.shape, np.float32)
    X[:, -2:] = 0
    X[-1, -2] = 1  # which only a look at every block can find
    Y = sparse.random_array((40_000, 200), density=0.005, format="csr", random_state=rng) > 0
    selector = but(selector, max_rows=60, n_rounds=1)
    tracemalloc.start()
    try:
        selector.fit(X, Y, ids)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert selector.ranking_[-2:].tolist() == [199, 200]
    assert selector.scores_[-2] > 0
    assert_array_equal(selector.scores_, clone(selector).fit(X.astype(float), Y, ids).scores_)
