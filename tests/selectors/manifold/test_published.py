"""What the two published selectors do beyond the checks common to all selectors."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from literal_manifold import Literal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skfedfs import FederatedAGFDOSelector, FederatedForwardSelector, FederatedHBCPSOSelector, MLkNN
from skfedfs.federation import ClientError, Setting, Total
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.selectors import BaseFederatedSelector
from skfedfs.selectors.manifold import _centered, _ridge

pytestmark = pytest.mark.filterwarnings("error")

AGFDO = FederatedAGFDOSelector(3, n_rounds=2, n_generations=15, random_state=0)
HBCPSO = FederatedHBCPSOSelector(3, n_rounds=2, n_swarm_iter=15, random_state=0)
both = pytest.mark.parametrize("selector", [AGFDO, HBCPSO], ids=["agfdo", "hbcpso"])
PLANTED = [2, 5, 9]
IDS = np.arange(210) % 3


def but(selector, **parameters):
    return clone(selector).set_params(**parameters)


def planted(seed=0):
    X = (np.random.default_rng(seed).random((210, 20)) < 0.3).astype(float)
    return X, X[:, PLANTED]


def upload(selector, X, Y, guide=None):
    method = selector._make_method(Setting(X.shape[1], Y.shape[1]))
    rng, request = np.random.default_rng(0), {} if guide is None else {"scores": guide}
    state = method.prepare(X, Y, rng)
    answer = method.update(X, Y, state, request, rng)
    assert all(type(array) is np.ndarray and array.dtype.kind in "biuf" for array in state.values())
    return answer


EVERY_ANCHOR = but(AGFDO, anchor_diversity=0)  # or else one is left, however many may be
FREE = but(AGFDO, init="random")
ABLATIONS = [
    (AGFDO, {"n_anchors": 0}),
    (AGFDO, {"anchor_diversity": 0}),
    (EVERY_ANCHOR, {"n_anchors": 1}),
    (AGFDO, {"n_generations": 0}),
    (AGFDO, {"domain": "original"}),
    (AGFDO, {"sparsity": 1.0}),
    (HBCPSO, {"max_speed": 0}),
    (HBCPSO, {"breeding_interval": None}),
    (HBCPSO, {"n_swarm_iter": 0}),
    (HBCPSO, {"graph_weight": 0}),
    (HBCPSO, {"label_weight": 0}),
    (HBCPSO, {"sparsity": 0}),
    (HBCPSO, {"n_inner_iter": 0}),
    (HBCPSO, {"scale": "standard"}),
    (AGFDO, {"scale": "standard"}),
]
SHARED = {"n_rounds": 1, "population_size": 9, "sparsity_share": 0.2, "n_neighbors": 9}
SHARED |= {"max_rows": 30, "random_state": 1}
#: Another value for every other parameter, beside a selector in which it has a part.
CHANGES = [
    (AGFDO, SHARED | {"fit_weight": 3, "label_weight": 3, "n_structure_iter": 3, "init": "random"}),
    (AGFDO, {"init_spread": 0.3, "search_radius": 0.1, "anchor_weight": 0.2, "exploration": 2}),
    (AGFDO, {"perturbation": 0.3, "elite_mixing": 0.9, "consistency": 5, "momentum": 0.1}),
    (FREE, {"seeded_share": 0.9, "seeded_spread": 0.3, "global_pull": 0.9}),
    (HBCPSO, SHARED | {"init_range": 1, "global_floor": 0.5, "n_gates": 3, "max_gate": 5}),
    (HBCPSO, {"initial_inertia": 0.1, "final_inertia": 0.9, "personal_acceleration": 0.5}),
    (HBCPSO, {"line_acceleration": 0.5}),
    (but(HBCPSO, breeding_interval=2), {"stall_limit": 1}),
    (but(HBCPSO, n_rounds=4), {"tol": 0.9}),
    (but(HBCPSO, n_inner_iter=5), {"inner_tol": 0.9}),
]


@cache
def scores_of(selector):
    return clone(selector).fit(*planted(), IDS).scores_


@pytest.mark.parametrize(("selector", "ablation"), ABLATIONS)
def test_each_ablation_takes_effect_and_finds_planted_columns(selector, ablation):
    fitted = but(selector, **ablation).fit(*planted(), IDS)
    assert fitted.get_support(indices=True).tolist() == PLANTED
    assert abs(fitted.scores_ - scores_of(selector)).max() > 1e-9


@pytest.mark.parametrize(
    ("selector", "name", "value"),
    [(selector, *change) for selector, changes in CHANGES for change in changes.items()],
)
def test_every_other_parameter_takes_effect(selector, name, value):
    assert abs(scores_of(but(selector, **{name: value})) - scores_of(selector)).max() > 1e-9


@both
def test_the_parameters_of_the_private_route_take_effect(selector):
    private = Setting(20, 3, mechanism="gaussian")
    votes = [
        but(selector, **change)
        ._make_method(private)
        .update(*(part[:24] for part in planted()), {}, {}, np.random.default_rng(0))["scores"]
        for change in ({}, {"block_size": 12}, {"block_sparsity_share": 0.1})
    ]
    assert all(abs(other - votes[0]).max() > 1e-9 for other in votes[1:])


@both
def test_no_parameter_is_left_untried(selector):
    tried = {n for s, changes in ABLATIONS + CHANGES if type(s) is type(selector) for n in changes}
    tried |= {"block_size", "block_sparsity_share", *BaseFederatedSelector._parameter_constraints}
    assert selector.get_params().keys() - tried == set()


def test_the_search_alone_finds_planted_columns():
    fitted = but(AGFDO, init="random", n_generations=100).fit(*planted(), IDS)
    assert fitted.get_support(indices=True).tolist() == PLANTED
    with pytest.raises(ValueError, match="nothing would rank"):
        but(AGFDO, init="random", n_generations=0).fit(*planted())


@both
@pytest.mark.parametrize("large", [False, True])
def test_storage_units_and_offsets_change_nothing(selector, large, monkeypatch):
    if large:
        monkeypatch.setattr(_centered, "SMALL", 0)
        monkeypatch.setattr(_centered, "FILLED", 0.5)
        monkeypatch.setattr(_ridge, "LARGEST_DIRECT", 0)
    X, Y = planted()
    expected = clone(selector).fit(X, Y, IDS)
    stored = clone(selector).fit(sparse.csc_array(X), sparse.csr_array(Y), IDS)
    assert_array_equal(stored.scores_, expected.scores_)
    for moved in (X * 1000, X * 1e-200, X * 1e300, X + 1e9 * (np.arange(20) < 4)):
        fitted = clone(selector).fit(moved, Y, IDS)
        assert_array_equal(fitted.ranking_, expected.ranking_)
        assert_allclose(fitted.scores_, expected.scores_, atol=1e-6)


@both
def test_a_fixed_penalty_on_values_that_would_overflow_is_refused(selector):
    X, Y = planted()
    with pytest.raises(ClientError, match='use sparsity="auto"'):
        but(selector, sparsity=1.0).fit(X * 1e200, Y)


@both
@pytest.mark.parametrize("sparsity", ["auto", 0, 0.1, 1e12])
@pytest.mark.parametrize("shape", [(2, 1), (2, 6), (3, 40), (100, 4), (70, 200)])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_awkward_clients_upload_finite_positive_scores(selector, sparsity, shape, unit):
    X = np.random.default_rng(0).normal(size=shape) * unit
    X = np.hstack([X, X, np.full((len(X), 1), 0.1)])
    answer = upload(but(selector, sparsity=sparsity), X, np.arange(len(X))[:, None] % 2.0)
    assert np.isfinite(answer["loss"])
    assert answer["scores"][-1] == 0 < answer["scores"][:-1].min()
    assert answer["scores"].max() < 1.01


@both
def test_a_client_with_nothing_to_say_uploads_zeros(selector):
    X, Y = planted()
    for rows in [(X[:1], Y[:1]), (X, np.ones_like(Y)), (np.ones_like(X), Y)]:
        assert not upload(selector, *rows)["scores"].any()


@both
def test_a_column_that_varies_only_outside_the_kept_rows_beats_a_constant_one(selector):
    X, Y = planted()
    X = np.hstack([X, np.eye(len(X))[:, :8], np.zeros((len(X), 1))])
    scores = upload(but(selector, max_rows=20), X, Y)["scores"]
    assert scores[-1] == 0 < scores[:-1].min()


@both
@pytest.mark.parametrize("factor", [-1, 0, 1e300])
def test_any_finite_global_vector_is_harmless(selector, factor):
    scores = upload(selector, *planted(), np.linspace(-0.1, 1, 20) * factor)["scores"]
    assert sorted(np.argsort(-scores)[:3]) == PLANTED


@both
@pytest.mark.parametrize("searched", [False, True])
def test_a_fit_that_leaves_most_rows_unread_for_lack_of_ids_warns(selector, searched):
    def fit(max_rows, ids=None):
        estimator = but(selector, max_rows=max_rows, n_rounds=1)
        if searched:
            steps = [("select", FederatedForwardSelector(3)), ("classify", MLkNN())]
            grid = {"select": [steps[0][1], estimator]}
            estimator = FederatedGridSearchCV(Pipeline(steps), grid, cv=2, references=False)
        estimator.fit(*planted(), ids)

    with pytest.warns(UserWarning, match="no client_ids.* only 100 of 210"):
        fit(100)
    fit(105)
    fit(20, np.zeros(210, int))


@both
def test_a_malformed_request_is_refused(selector):
    with pytest.raises(ValueError, match="shape"):
        selector._make_method(Setting(5, 2)).plan({"scores": np.zeros(4)})


def test_structure_scores_equal_the_literal_ones():
    X, Y = (part[:40] for part in planted())
    literal = Literal.agfdo(X, Y, gamma=1.0)
    U = np.random.default_rng(0).random((20, 3))
    for _ in range(15):
        U = literal.w_step(literal.f_step(U), U)
    norms = np.linalg.norm(U, axis=1)
    expected = (norms - norms.min()) / np.ptp(norms)
    answer = upload(but(AGFDO, sparsity=1.0, n_generations=0), X, Y)
    assert_allclose(answer["scores"], expected, atol=1.01e-4)  # the tie-break
    assert_allclose(answer["loss"] * 40, literal.fitness(expected), rtol=1e-8)

    guide = np.linspace(0, 1, 20)
    guided = upload(but(AGFDO, sparsity=1.0, n_generations=0), X, Y, guide)
    assert_allclose(guided["loss"], answer["loss"] * (1 + 0.05 * abs(expected - guide).mean()))


@both
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_search_in_single_precision_works_in_any_unit(selector, unit):
    X, Y = planted()
    off = {"n_generations": 0} if selector is AGFDO else {"n_swarm_iter": 0}
    selector = but(selector, sparsity=1.0, **({} if selector is AGFDO else {"n_inner_iter": 0}))
    losses = [upload(each, X * unit, Y)["loss"] for each in (selector, but(selector, **off))]
    assert losses[0] < losses[1]


def test_the_searches_lower_the_objective():
    X, Y = planted()
    assert upload(AGFDO, X, Y)["loss"] < upload(but(AGFDO, n_generations=0), X, Y)["loss"]
    plain = but(HBCPSO, n_inner_iter=0, n_swarm_iter=100)
    assert upload(plain, X, Y)["loss"] < upload(but(plain, n_swarm_iter=0), X, Y)["loss"]


def test_the_global_vector_decides_between_copies_of_a_column():
    X, Y = planted()
    X[:, 0] = X[:, 2]
    for liked, other in [(0, 2), (2, 0)]:
        guide = np.ones(20)
        guide[other] = -1
        scores = upload(HBCPSO, X, Y, guide)["scores"]
        assert scores[liked] > 10 * scores[other] > 0


def serve(selector, *averages):
    server = selector._make_method(Setting(2, 1)).server([5], np.random.default_rng(0))
    for average in averages:
        assert server.request() is not None
        server.receive(Total({"scores": np.array(average), "loss": np.ones(())}, 5, 1))
    assert server.request() is None
    return server.scores


def test_the_servers_smooth_and_stop():
    assert_allclose(serve(AGFDO, [1.0, 0.0], [0.0, 1.0]), [0.7, 0.3])
    assert_allclose(serve(but(HBCPSO, n_rounds=9), [1.0, 0.0], [0.0, 1.0], [0.0, 1.0]), [0, 1])
    assert_allclose(serve(HBCPSO, [1.0, 0.5], [0.0, 0.0]), [1.0, 0.5])


@both
def test_wide_sparse_input_stays_sparse_and_within_the_memory_estimate(selector):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 12_000), density=0.001, format="csr", random_state=rng)
    Y = sparse.csr_array(rng.random((4000, 3)) < 0.3).astype(float)
    X = sparse.hstack([Y, X], format="csr")
    selector = but(selector, n_rounds=1)
    tracemalloc.start()
    try:
        selector.fit(X, Y, np.zeros(4000, int))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]
    estimate = selector._make_method(Setting(X.shape[1], 3)).memory([4000], 1, X.nnz / 48e6)
    assert peak < 8 * 4000**2 / 2
    assert peak / 1.5 < estimate < 4 * peak
