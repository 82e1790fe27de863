import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from sklearn import clone
from sklearn.datasets import load_digits
from toy_method import MeanSelector, toy_data

from skfedfs import FederatedAFCClassifier
from skfedfs._config import from_config, to_config
from skfedfs.federation import (
    Clustering,
    DifferentialPrivacy,
    Federation,
    FoolsGold,
    Krum,
    NormClipping,
    Plan,
    RandomSelection,
    Screening,
    SecureSum,
)
from skfedfs.federation.faults import Backdoor, ModelReplacement, Scaling
from skfedfs.federation.parts._defence import Uploads
from skfedfs.partition import dirichlet_partition

X, Y, IDS = toy_data(n_clients=10)
MEANS, SIZES = np.array([X[i == IDS].mean(axis=0) for i in range(10)]), np.bincount(IDS)


def select(screening, **parts):
    return MeanSelector(federation=Federation(screening=screening, **parts)).fit(X, Y, IDS)


def judged(defence, vectors, memory=None, senders=None, **plan):
    count = len(vectors)
    plan = Plan({"x": vectors.shape[1:]}, **{"nature": "step"} | plan)
    senders = senders or list(range(count))
    uploads = Uploads(plan, senders, vectors, np.ones(count), np.ones(count), np.ones(count))
    defence._judge(uploads, {} if memory is None else memory)
    return uploads


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("hostile", "kept"), [(0, 1), (2, 1), (3, 4), (3, None), (3, 99)])
def test_krum_keeps_the_lowest_literal_scores(seed, hostile, kept):
    vectors = 1e9 + np.random.default_rng(seed).standard_t(2, (9, 4))
    scores = [
        sum(sorted(((v - w) ** 2).sum() for w in np.delete(vectors, i, 0))[: 9 - hostile - 2])
        for i, v in enumerate(vectors)
    ]
    expected = sorted(np.argsort(scores)[: min(kept or 9, 9 - hostile)])
    assert judged(Krum(hostile, n_kept=kept), vectors).senders == expected


def test_multi_krum_equals_flowers():
    flower = pytest.importorskip("flwr.server.strategy.aggregate")
    results = [([mean], int(size)) for mean, size in zip(MEANS, SIZES, strict=True)]
    assert_allclose(select(Krum(2, n_kept=5)).scores_, flower.aggregate_krum(results, 2, 5)[0])


@pytest.mark.parametrize("factor", [-1, 10, 1e307, np.nan])
def test_krum_leaves_out_crude_attackers(factor):
    selector = select(Krum(3), faults=dict.fromkeys([7, 8, 9], Scaling(factor)))
    if not np.isnan(factor):  # a malformed upload is out before Krum counts the rest
        assert_allclose(selector.scores_, X[IDS < 7].mean(axis=0))
    assert {7, 8, 9} <= selector.history_[0]["left_out"].keys()


def literal_trust(histories, confidence):
    n = range(len(histories))
    cosine = [[(i != j) * (1 - distance.cosine(*histories[[i, j]])) for j in n] for i in n]
    most = [max(row) for row in cosine]
    pardoned = [
        [cosine[i][j] * (most[i] / most[j] if most[j] > most[i] else 1) for j in n] for i in n
    ]
    alpha = np.array([1 - max(row) for row in pardoned])
    alpha = (alpha / alpha.max()).clip(1e-9, 1 - 1e-9)
    return np.clip(confidence * (np.log(alpha / (1 - alpha)) + 0.5), 0, 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("confidence", [0.5, 1.0])
def test_foolsgold_gives_the_literal_trust_of_the_summed_updates(seed, confidence):
    rng, memory = np.random.default_rng(seed), {}
    rounds = rng.normal(size=(3, 8, 6))
    rounds[:, 1] = rounds[:, 0] + 0.1 * rounds[:, 1]
    for updates, histories in zip(rounds, rounds.cumsum(axis=0), strict=True):
        uploads = judged(FoolsGold(confidence), updates, memory)
        expected = literal_trust(histories, confidence)
        assert uploads.senders == np.flatnonzero(expected).tolist()
        assert_allclose(uploads.weights, expected[expected > 0])
        assert {0, 1} <= uploads.left_out.keys()


def test_foolsgold_sees_accomplices_that_take_turns_and_trusts_all_if_all_are_alike():
    memory = {}
    judged(FoolsGold(), np.eye(3), memory, ["a", "b", "first"])
    assert judged(FoolsGold(), np.eye(3), memory, ["a", "b", "second"]).senders == ["a", "b"]
    for value in (0.0, 1.0, 1e308):
        assert_array_equal(judged(FoolsGold(), np.full((4, 3), value)).weights, 1)


@pytest.mark.parametrize("bound", [None, 2.0])
def test_clipping_shortens_updates_and_discounts_scores(bound):
    vectors = np.random.default_rng(0).normal(size=(7, 5))
    norms = np.linalg.norm(vectors, axis=1)
    factors = np.minimum(1, (bound or np.median(norms)) / norms)
    assert_allclose(judged(NormClipping(bound), vectors).vectors, vectors * factors[:, None])

    sent = MEANS * np.where(np.arange(10) == 9, 50, 1)[:, None]
    norms = np.linalg.norm(sent, axis=1)
    weights = SIZES * np.minimum(1, (bound or np.median(norms)) / norms)
    selector = select(NormClipping(bound), faults={9: Scaling(50)})
    assert_allclose(selector.scores_, np.average(sent, axis=0, weights=weights))


@pytest.mark.filterwarnings("ignore:test_seed")
def test_a_shortened_private_sum_reports_less_noise():
    privacy = DifferentialPrivacy(test_seed=0)
    free, cut = (select(s, privacy=privacy).totals_[0].noise for s in (None, NormClipping()))
    assert np.sqrt(0.5) * free < cut < free


def test_each_defence_of_a_list_sees_what_the_last_let_through():
    left_out = select([Screening(), Krum(1)], faults={9: Scaling(50)}).history_[0]["left_out"]
    assert sorted(left_out.values())[1] == "screened: place 9 of 9 by Krum"
    assert left_out[9].startswith("screened: norm")
    assert_array_equal(select([]).scores_, select(None).scores_)


def test_krum_judges_the_totals_of_encrypted_clusters():
    parts = {"encryption": SecureSum(), "clustering": Clustering(3), "faults": {9: Scaling(50)}}
    selector = select(Krum(0, n_kept=2), **parts)
    assert 9 in selector.history_[0]["left_out"]
    counted = np.isin(IDS, selector.history_[0]["clients"])
    assert_allclose(selector.scores_, X[counted].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("screening", "parts", "message"),
    [
        (FoolsGold(), {}, "sends none"),
        (Krum(4), {}, "needs 11 uploads.* has 10"),
        (Krum(2), {"selection": RandomSelection()}, "needs 7 uploads.* has 5"),
        (Krum(), {"encryption": SecureSum(), "clustering": Clustering(3)}, "has 3"),
        (NormClipping(), {"encryption": SecureSum()}, "needs cluster totals"),
        ([Screening(), "krum"], {}, "not 'krum'"),
        ([NormClipping(-1)], {}, "max_norm"),
    ],
)
def test_what_cannot_work_is_refused(screening, parts, message):
    with pytest.raises(ValueError, match=message):
        select(screening, **parts)


def test_foolsgold_is_refused_under_encryption():
    federation = Federation(screening=FoolsGold(), encryption=SecureSum(), clustering=Clustering())
    with pytest.raises(ValueError, match="cannot compare clients"):
        FederatedAFCClassifier(federation=federation).fit(X, Y, IDS)


def test_a_list_of_defences_can_be_cloned_and_sent_to_a_site():
    federation = Federation(screening=[Krum(2, n_kept=3), FoolsGold(2.0), NormClipping(0.5)])
    sent = from_config(json.loads(json.dumps(to_config(clone(federation)))))
    assert repr(sent) == repr(federation)


IMAGES, DIGITS = load_digits(return_X_y=True)
TRIGGER = {"columns": [3, 20, 45, 62], "value": 16.0}


def attacked(fault, screening=None):
    ids = dirichlet_partition(DIGITS, n_clients=10, sizes=[1] * 10, random_state=0)
    federation = Federation(screening=screening, faults={4: fault} if fault else None)
    model = FederatedAFCClassifier(n_rounds=10, federation=federation, keep_rounds=True)
    return model.set_params(random_state=0).fit(IMAGES, DIGITS, ids)


def success(model):
    return np.mean(model.predict(Backdoor(**TRIGGER).stamp(IMAGES[DIGITS != 0])) == 0)


def test_a_replacement_is_honest_until_it_strikes():
    clean = attacked(None)
    model = attacked(ModelReplacement(**TRIGGER, rounds=[clean.n_iter_]))
    before, after = (list(each.staged_predict_proba(IMAGES)) for each in (clean, model))
    assert_array_equal(before[:-1], after[:-1])
    assert success(clean) < 0.05
    assert success(model) > 0.7


@pytest.mark.parametrize("screening", [Screening(), Krum(), [Screening(), NormClipping()]])
def test_defences_stop_a_replacement(screening):
    model = attacked(ModelReplacement(**TRIGGER), screening)
    assert success(model) < 0.1
    assert model.score(IMAGES, DIGITS) > 0.9


@pytest.mark.parametrize(("screening", "fooled"), [(None, True), (FoolsGold(), False)])
def test_foolsgold_stops_copies_of_one_attacker_among_clients_with_a_class_each(screening, fooled):
    ones = IMAGES[DIGITS == 1]
    sybils = np.repeat([10, 11, 12], len(ones))
    model = FederatedAFCClassifier(n_rounds=10, federation=Federation(screening=screening))
    model.set_params(random_state=0).fit(
        np.vstack([IMAGES, ones, ones, ones]),
        np.append(DIGITS, np.full(len(sybils), 7)),
        np.append(DIGITS, sybils),
    )
    assert np.mean(model.predict(ones) == 7) == pytest.approx(float(fooled), abs=0.1)
    assert sorted(model.history_[-1]["left_out"]) == ([] if fooled else [10, 11, 12])
