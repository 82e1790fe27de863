"""Whole fits, which must come out alike under either scheme."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from toy_method import MeanSelector, toy_data

from skfedfs import FederatedAGFDOSelector, FederatedForwardSelector, FederatedHBCPSOSelector
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import (
    ClientError,
    Clustering,
    DifferentialPrivacy,
    Federation,
    Paillier,
    Screening,
    SecureSum,
)
from skfedfs.federation.engine._summand import Summand
from skfedfs.federation.faults import Failing, Scaling, Slow

pytestmark = pytest.mark.filterwarnings(
    "ignore:Client .* failed", "ignore:A Paillier key of", "ignore:test_seed"
)


@pytest.fixture(params=[SecureSum(), Paillier(key_bits=512)], ids=["secure sum", "Paillier"])
def scheme(request):
    return request.param


def fit(data, scheme, n_rounds=1, exact=False, **parts):
    federation = Federation(encryption=scheme, on_client_error="skip", timeout=50, **parts)
    return MeanSelector(n_rounds=n_rounds, exact=exact, federation=federation).fit(*data)


def means(data, clients):
    X, _, ids = data
    return X[np.isin(ids, clients)].mean(axis=0)


@pytest.mark.parametrize(("exact", "largest"), [(False, 14), (True, 40)])
def test_totals_equal_the_plain_ones_at_any_scale(scheme, exact, largest):
    X, Y, ids = toy_data(4, 12)
    X = X * np.logspace(-20, largest, 12) * np.resize([1, -1], 12)
    X[:, 5] = 0
    plain, hidden = (fit((X, Y, ids), each, 2, exact) for each in (None, scheme))
    assert_allclose(hidden.scores_, plain.scores_, rtol=1e-15)
    assert_allclose(hidden.history_[1]["objective"], plain.history_[1]["objective"], rtol=1e-15)


@pytest.mark.parametrize(
    "selector",
    [
        FederatedForwardSelector(4, gram="whole"),
        FederatedForwardSelector(4, gram="columns"),
        FederatedAGFDOSelector(4, n_rounds=2, n_generations=5, random_state=0),
        FederatedHBCPSOSelector(4, n_rounds=2, n_swarm_iter=5, random_state=0),
    ],
    ids=["whole Gram", "Gram columns", "AGFDO", "HBCPSO"],
)
def test_the_selectors_pick_the_same_columns(scheme, selector):
    data = make_federated_multilabel(
        150, 12, 3, n_clients=3, n_informative=5, n_redundant=2, random_state=0
    )
    X = data.data
    if isinstance(selector, FederatedForwardSelector):
        X = X * np.resize([1e9, 1, 1e-6], 12) + np.resize([0, 1e9, 0, 0, 0, 0], 12)
    plain = clone(selector).fit(X, data.target, data.client_ids)
    hidden = clone(selector).set_params(federation=Federation(encryption=scheme), n_jobs=2)
    hidden.fit(X, data.target, data.client_ids)
    assert_array_equal(hidden.ranking_, plain.ranking_)
    assert_allclose(hidden.scores_, plain.scores_, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("fault", [Failing([1]), Slow(60, [1]), Scaling(np.nan), Scaling(1e60)])
def test_a_client_lost_in_the_first_round_stays_out(scheme, fault, exact):
    data = toy_data(4, 6)
    selector = fit(data, scheme, 2, exact, faults={1: fault})
    assert [record["clients"] for record in selector.history_] == [[0, 2, 3]] * 2
    assert_allclose(selector.scores_, means(data, [0, 2, 3]), rtol=1e-14)


@pytest.mark.parametrize("fault", [Failing([2]), Slow(60, [2])])
def test_a_client_lost_later_stops_the_fit(scheme, fault):
    data = toy_data(5, 6)
    with pytest.warns(UserWarning, match="The fit stops with the result of round 1"):
        selector = fit(data, scheme, 3, faults={1: fault})
    assert len(selector.totals_) == 1
    assert_allclose(selector.scores_, means(data, range(5)), rtol=1e-14)
    with pytest.raises(ClientError, match="round 2 needs 5 clients, but 4 of 5 are left"):
        fit(data, scheme, 3, exact=True, faults={1: fault})


def test_two_clients_are_never_summed(scheme):
    with pytest.raises(ClientError, match=r"needs 3 clients, but 2 of 3 .* Client 1 failed"):
        fit(toy_data(3, 6), scheme, faults={1: Failing([1])})


@pytest.mark.parametrize("delta", [1e-5, 0.0])
@pytest.mark.parametrize(
    ("contributors", "lost", "noises"), [(None, [], 1), (3, [], 5 / 3), (3, [0, 4], 1)]
)
def test_the_shares_add_up_to_the_whole_noise(delta, contributors, lost, noises):
    X, Y, ids = toy_data(5, 10_000)
    privacy = DifferentialPrivacy(1.0, delta, min_contributors=contributors, test_seed=0)
    faults = {client: Failing(step="mask") for client in lost}
    selector = fit((X, Y, ids), SecureSum(), privacy=privacy, faults=faults)
    (total,) = selector.totals_
    noise = total.arrays["x"] - X[~np.isin(ids, lost)].sum(axis=0)
    whole = 3.7306 * 100 if delta else np.sqrt(2) * 10_000
    assert total.noise == pytest.approx(whole * np.sqrt(noises), rel=1e-4)
    assert noise.std() == pytest.approx(total.noise, rel=0.04)
    assert selector.privacy_spent_.contributors == (contributors or 5)


def test_both_schemes_carry_the_same_noise():
    data, privacy = toy_data(4, 6), DifferentialPrivacy(test_seed=0)
    masked = fit(data, SecureSum(), privacy=privacy)
    assert_array_equal(fit(data, Paillier(key_bits=512), privacy=privacy).scores_, masked.scores_)


@pytest.mark.parametrize(("contributors", "lost"), [(None, [0]), (4, [0, 1])])
def test_no_total_holds_too_few_shares_of_noise(scheme, contributors, lost):
    privacy = DifferentialPrivacy(min_contributors=contributors)
    with pytest.raises(ClientError, match=f"needs {contributors or 5} clients"):
        fit(toy_data(5, 6), scheme, privacy=privacy, faults=dict.fromkeys(lost, Failing([1])))


def test_with_noise_the_clients_may_change(scheme):
    privacy = DifferentialPrivacy(min_contributors=3)
    selector = fit(toy_data(4, 6), scheme, 3, privacy=privacy, faults={1: Failing([2])})
    assert [len(record["clients"]) for record in selector.history_] == [4, 3, 4]


def three_clusters(size):
    return Clustering(3, profiles={client: [client // size] for client in range(3 * size)})


def test_clusters_give_the_flat_average(scheme):
    data = toy_data(9, 6)
    selector = fit(data, scheme, 2, clustering=three_clusters(3))
    assert_allclose(selector.scores_, means(data, range(9)), rtol=1e-14)


def test_screening_leaves_out_the_cluster_of_an_attacker(scheme):
    data = toy_data(9, 6)
    parts = {"clustering": three_clusters(3), "screening": Screening(), "faults": {4: Scaling(100)}}
    selector = fit(data, scheme, 2, **parts)
    assert [list(record["left_out"]) for record in selector.history_] == [[3, 4, 5]] * 2
    assert_allclose(selector.scores_, means(data, [0, 1, 2, 6, 7, 8]), rtol=1e-14)


def test_a_client_screened_for_a_malformed_answer_stays_out(scheme, monkeypatch):
    handle = Summand.respond

    def spoil(self, packet):
        answer = handle(self, packet)
        if self.name == "5" and packet.header["round"] == 1:
            answer.arrays.clear()
        return answer

    monkeypatch.setattr(Summand, "respond", spoil)
    data, others = toy_data(12, 6), [client for client in range(12) if client != 5]
    selector = fit(data, scheme, 2, clustering=three_clusters(4), screening=Screening())
    assert [record["clients"] for record in selector.history_] == [others] * 2


@pytest.mark.parametrize(
    ("encryption", "module"),
    [
        (SecureSum(), "cryptography"),
        (SecureSum(), "shamirs"),
        (Paillier(), "phe"),
        (Paillier(), "gmpy2"),
    ],
)
def test_a_missing_library_is_named_before_any_round(encryption, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="'crypto' extra"):
        fit(toy_data(), encryption)
