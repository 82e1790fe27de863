"""Whole runs under the secure sum that agrees its keys once."""

from math import comb

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from toy_method import MeanSelector, toy_data

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import (
    Clustering,
    DifferentialPrivacy,
    Federation,
    Fold,
    Host,
    Plan,
    RandomSelection,
    Screening,
    SecureSum,
)
from skfedfs.federation.faults import Scaling
from skfedfs.federation.privacy._groups import hidden_groups
from skfedfs.federation.privacy._pairwise import partners, partners_per_side
from skfedfs.federation.privacy._vector_layout import Mask, VectorLayout, formats_of
from skfedfs.model_selection import FederatedGridSearchCV

pytestmark = pytest.mark.filterwarnings("ignore:test_seed")
DATA = make_federated_multilabel(
    360, 8, 3, n_clients=6, n_informative=3, n_redundant=0, random_state=0
)
SEARCH = FederatedGridSearchCV(
    Pipeline([("select", FederatedForwardSelector()), ("model", FederatedLogisticRegression())]),
    {"select__n_features_to_select": [2, 3]},
    cv=2,
    references=False,
)


def secure(**parts):
    return Federation(encryption=SecureSum(), **parts)


def search(federation=None, X=DATA.data, **params):
    estimator = clone(SEARCH).set_params(federation=federation, **params)
    return estimator.fit(X, DATA.target, DATA.client_ids)


def assert_same(found, expected, X=DATA.data):
    scores = [each.cv_results_["mean_test_score"] for each in (found, expected)]
    assert_allclose(*scores, rtol=1e-9)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.fixture
def messages(monkeypatch):
    """The steps in each message that one client gets."""
    seen, handle = [], Host.handle

    def watch(host, packet):
        if host.name == "0":
            parts = packet.header.get("parts", {"": packet.header}).values()
            seen.append([part["step"] for part in parts])
        return handle(host, packet)

    monkeypatch.setattr(Host, "handle", watch)
    return seen


def test_a_round_of_a_search_is_one_exchange_and_one_vector(messages):
    hidden = search(secure())
    assert messages == [["hello"], ["keys"], ["agree"]] + [["mask"]] * len(hidden.history_)
    assert_same(hidden, search())


def test_a_search_that_may_skip_clients_shares_each_exchanges_five_steps(messages):
    hidden = search(secure(on_client_error="skip"))
    steps = [["keys"], ["share"], ["mask"], ["confirm"], ["unmask"]]
    assert messages == [["hello"], *steps * len(hidden.history_)]
    assert_same(hidden, search())


@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_a_search_is_exact_in_any_unit(unit):
    X = DATA.data * np.resize([unit, 1], 8)
    assert_same(search(secure(), X), search(None, X), X)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_clients_may_work_on_threads_or_in_processes(backend):
    X, Y, ids = toy_data(4)
    with parallel_config(backend):
        selector = MeanSelector(n_rounds=2, federation=secure(), n_jobs=2).fit(X, Y, ids)
    assert_allclose(selector.scores_, X.mean(axis=0), rtol=1e-14)


@pytest.mark.parametrize(
    ("aside", "few"),
    [
        (["abc", "def"], None),
        (["ab"], "'a' and 'b'"),
        (["abcd", "abc"], "'d'"),
        (["abcdefgh"], "'i'"),
    ],
)
def test_every_set_that_follows_by_subtraction_needs_three_clients(aside, few):
    folds = [Fold(), Fold(0, 5), *(Fold(clients=tuple(names)) for names in aside)]
    if few is None:
        assert hidden_groups(folds, "abcdefghi") == [[*"abc"], [*"def"], [*"ghi"]]
    else:
        with pytest.raises(ValueError, match=f"reveal the sums of {few} alone"):
            hidden_groups(folds, "abcdefghi")


@pytest.mark.parametrize("count", [3, 16, 17, 18, 40])
def test_masks_cancel_and_it_takes_sixteen_colluding_clients_to_part_the_others(count):
    X, Y, ids = toy_data(count, 3)
    assert_allclose(MeanSelector(federation=secure()).fit(X, Y, ids).scores_, X.mean(axis=0))

    names = list(map(str, range(count)))
    shares = np.array([[b in partners(a, names) for b in names] for a in names], dtype=np.int32)
    assert (shares.sum(axis=1) == min(count - 1, 16)).all()
    # Menger: count the paths from client 0 that have no other client in common.
    split = sparse.csr_array(
        np.block([[0 * shares, np.eye(count, dtype=np.int32)], [shares, 0 * shares]])
    )
    for other in np.flatnonzero(shares[0] == 0)[1:]:
        assert maximum_flow(split, count, other).flow_value == 16


def test_clusters_share_an_exchange_and_can_be_screened(messages):
    X, Y, ids = toy_data(9, 6)
    clusters = Clustering(3, profiles={client: [client // 3] for client in range(9)})
    federation = secure(clustering=clusters, screening=Screening(), faults={4: Scaling(100)})
    selector = MeanSelector(n_rounds=2, federation=federation).fit(X, Y, ids)
    assert_allclose(selector.scores_, X[ids // 3 != 1].mean(axis=0), rtol=1e-14)
    assert messages[3:] == [["mask"]] * 2


def test_with_noise_and_selection_both_protocols_give_the_same_totals():
    def totals(on_client_error):
        privacy, selection = DifferentialPrivacy(test_seed=0), RandomSelection(0.6)
        federation = secure(privacy=privacy, selection=selection, on_client_error=on_client_error)
        selector = MeanSelector(n_rounds=4, federation=federation).fit(*toy_data(6))
        assert len({tuple(record["clients"]) for record in selector.history_}) > 1
        return [total.arrays["x"] for total in selector.totals_]

    assert_array_equal(totals("raise"), totals("skip"))


def test_the_history_counts_every_byte_of_a_shared_total(monkeypatch):
    sizes, handle = [], Host.handle

    def watch(host, packet):
        answer = handle(host, packet)
        parts = answer.parts.values() if "step" in answer.header else [answer]
        sizes.extend(part.nbytes for part in parts)
        return answer

    monkeypatch.setattr(Host, "handle", watch)
    assert sum(record["bytes_up"] for record in search(secure()).history_) == sum(sizes)


@pytest.mark.parametrize(("weighted", "n_bytes"), [(False, 8), (True, 40)])
def test_each_array_has_its_own_format_in_one_vector(weighted, n_bytes):
    plan = Plan(
        {"a": (2,), "n": (5000,), "b": (), "z": (0,)}, False, counts=("n",), unitless=("z",)
    )
    other = Plan({"h": (3,), "s": (2,)}, averaged=False, bounds={"h": 1000})
    layout = VectorLayout(formats_of(plan, True, weighted, 4) + formats_of(other, False, False, 4))
    values = np.r_[1e40, -1e-25, np.arange(5000.0), -3, 1000, -1000, 2.0**-50, 1e-20, -1e15]
    assert 8 * layout.n_words == 3 * 40 + 5000 * n_bytes + 3 * 8 + 2 * 24
    total = layout.zeros()
    for added in True, False, False, True:
        masked = layout.mask(layout.limbs(values, 4), [Mask(bytes(32), added)])
        layout.add(total, layout.words(masked))
    assert_array_equal(layout.decode(total), 4 * values)


@pytest.mark.parametrize(("value", "problem"), [(-1024, "could overflow"), (np.nan, "NaN")])
def test_a_value_beyond_its_bound_is_refused(value, problem):
    plan = Plan({"h": (2,)}, averaged=False, bounds={"h": 1000})
    with pytest.raises(ValueError, match=problem):
        VectorLayout(formats_of(plan, True, False, 4)).limbs(np.array([1.0, value]), 4)


@pytest.mark.parametrize(("share", "most"), [(1 / 3, 1e-7), (1 / 2, 1e-3)])
def test_the_chance_that_colluding_clients_cut_the_ring_is_as_the_guide_says(share, most):
    """They must fill the seats that follow two others. No count of clients does worse."""
    for count in range(18, 2100):
        bad, seats = int(share * count), 2 * partners_per_side(count)
        assert comb(count - bad, 2) * comb(bad, seats) / comb(count - 2, seats) < most
