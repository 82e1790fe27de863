from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toy_method import MeanSelector, toy_data

from skfedfs.federation import AdaptiveSelection, Federation, RandomSelection, Screening
from skfedfs.federation.faults import SignFlip, Slow

X, Y, IDS = toy_data()
PROFILES = {i: {"compute": i / 5, "network": i / 5} for i in range(6)}


def fit(selection, n_rounds=6, X=X, Y=Y, seed=0, **parts):
    federation = Federation(selection=selection, **parts)
    return MeanSelector(n_rounds=n_rounds, federation=federation, random_state=seed).fit(X, Y, IDS)


def asked(selector):
    return [record["clients"] for record in selector.history_]


def test_random_selection_averages_over_those_who_took_part():
    selector = fit(RandomSelection(0.5))
    for record, total in zip(selector.history_, selector.totals_, strict=True):
        assert len(record["clients"]) == 3
        assert list(record["left_out"].values()) == ["not selected"] * 3
        assert_allclose(total.arrays["x"], X[np.isin(IDS, record["clients"])].mean(axis=0))
    assert asked(selector) == asked(fit(RandomSelection(0.5)))
    assert asked(selector) != asked(fit(RandomSelection(0.5), seed=1))
    assert len(fit(RandomSelection(0.01)).history_[0]["clients"]) == 1


def test_profiles_decide_and_a_waiting_client_gains_priority():
    options = {"profiles": PROFILES, "relevance_weight": 0}
    assert asked(fit(AdaptiveSelection(waiting_bonus=0, **options))) == [[3, 4, 5]] * 6
    turns = Counter(np.concatenate(asked(fit(AdaptiveSelection(**options), n_rounds=30))))
    assert 0 < turns[0] < turns[5]


def test_a_threshold_takes_all_above_it_and_at_least_one():
    options = {"profiles": PROFILES, "relevance_weight": 0, "waiting_bonus": 0}
    assert asked(fit(AdaptiveSelection(threshold=0.7, **options), 1)) == [[4, 5]]
    assert asked(fit(AdaptiveSelection(threshold=9, **options), 1)) == [[5]]


@pytest.mark.parametrize("relevance", ["loss", "distance"])
def test_the_client_with_most_to_add_is_kept(relevance):
    rule = AdaptiveSelection(
        0.5, compute_weight=0, network_weight=0, relevance=relevance, waiting_bonus=0
    )
    odd = (IDS == 0)[:, None]
    selector = fit(rule, 8, X + 5 * odd, np.where(odd, 1, Y))
    assert all(0 in clients for clients in asked(selector)[3:])


def test_a_client_that_is_screened_out_is_not_taken_for_relevant():
    rule = AdaptiveSelection(4 / 6, compute_weight=0, network_weight=0)
    history = fit(rule, 30, screening=Screening(), faults={2: SignFlip()}).history_
    turns = sum(record["left_out"][2] != "not selected" for record in history)
    assert 0 < turns < 10


def test_measured_timings_avoid_a_slow_client():
    rule = AdaptiveSelection(5 / 6, relevance_weight=0, waiting_bonus=0)
    selector = fit(rule, faults={3: Slow(1000)})
    assert all(3 not in clients for clients in asked(selector))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profiles": {0: PROFILES[0]}}, "no profile for client 1"),
        ({"profiles": {0: {"compute": 2, "network": 1}}}, "profile of client 0"),
        ({"compute_weight": 0, "relevance_weight": 0, "network_weight": 0}, "one weight"),
    ],
)
def test_bad_profiles_and_weights_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(AdaptiveSelection(**options))
