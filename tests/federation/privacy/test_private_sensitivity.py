"""No row moves a private upload by more than its plan states, and none makes a client fail."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedAFCClassifier,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs._data import Data
from skfedfs._metric_table import SUMMED
from skfedfs.federation import DifferentialPrivacy, Federation, Host, Setting, build_run, federate
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.model_selection.scoring._private import PrivateScoring

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
MECHANISMS = pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
D, L, NAN = 6, 3, np.nan
SHAPES = [np.ones(D), np.eye(D)[0], np.eye(D)[1], np.array([1, 1e-300, -1e-200, 0, 0.3, -0.7])]
ROWS = [np.zeros(D), *(row * size for row in SHAPES for size in (2, -2, 1e308, -1e308, 5e-324))]
LABELS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1], [NAN] * 3, [1, NAN, 0]]
EVEN = {"start": np.full(D, -1.0), "step": np.full(D, 0.2), "bins": np.array(10.0)}
FINEST = EVEN | {"step": np.full(D, 5e-324)}
RATES = {"rates": np.array([0.0, 0.4, 1.0])}
CUTS = RATES | {"most": np.array(1.0), "radius": np.array(1.0)}
WITHIN = FederatedForwardSelector(1, site_effects="remove")
#: Each release: its step, its request, and the share of its bound that these rows must reach.
RELEASES = {
    "sizes of values": (FederatedImputer(), {}, 0.999),
    "even bins": (FederatedScaler(), EVEN, 0.999),
    "finest bins": (FederatedScaler(), FINEST, 0.999),
    "bounded sizes": (FederatedScaler(bounds=(0.5, 3)), {}, 0.999),
    "bounded bins": (FederatedScaler(bounds=(-3, 0.5)), EVEN, 0.999),
    "label rates": (FederatedForwardSelector(1), {}, 0.7),
    "table with gaps": (FederatedForwardSelector(1), RATES, 0.999),
    "halves": (WITHIN, RATES, 0.7),
    "shortlist": (WITHIN, RATES | {"columns": np.array([0, 0, 1])}, 0.7),
    "sizes of rows": (FederatedLogisticRegression(), {}, 0.85),
    "cut label rates": (FederatedLogisticRegression(), {"most": np.array(1.0)}, 0.65),
    "covariances": (FederatedLogisticRegression(), CUTS, 0.95),
}


def most_moved(method, request, X, Y, rows, labels, form=np.asarray):
    """Replace the first row by each of these; return the largest move, as a share of the bound."""
    plan, uploads = method.plan(request), []
    for X[0], Y[0] in product(rows, labels):
        upload = method.client().update(form(X), Y, {}, request, np.random.default_rng(0))
        assert {name: np.shape(array) for name, array in upload.items()} == plan.shapes
        uploads.append(plan._flatten(upload))
    assert np.isfinite(uploads).all()
    return {
        "gaussian": pdist(uploads).max() / plan.release.l2,
        "laplace": pdist(uploads, "cityblock").max() / plan.release.l1,
    }


@MECHANISMS
@pytest.mark.parametrize("name", RELEASES)
def test_no_row_moves_a_release_beyond_its_sensitivity(name, mechanism):
    step, request, reached = RELEASES[name]
    method = step._make_method(Setting(D, L, mechanism=mechanism, unrecorded=True))
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(8, D)).round(), 1.0 * (rng.random((8, L)) < 0.4)
    labels, rows = LABELS, ROWS
    if hasattr(step, "_learnt"):
        labels, rows = LABELS[:1], [*ROWS, np.full(D, NAN)]
    form = sparse.csr_array if mechanism == "laplace" else np.asarray
    moved = most_moved(method, request, X, Y, rows, labels, form)
    assert reached**2 < moved[mechanism] <= 1
    assert max(moved.values()) <= 1 or name == "table with gaps"


@MECHANISMS
@pytest.mark.parametrize("n_rows", [1, 2, 5, 6])
@pytest.mark.parametrize("tied", [False, True])
def test_halves_keep_their_bound_when_another_row_changes_sides(mechanism, n_rows, tied):
    method = WITHIN._make_method(Setting(1, L, mechanism=mechanism))
    X, Y = np.arange(n_rows)[:, None] // (1.0 + 2 * tied), np.tile([0.0, 0, 1], (n_rows, 1))
    moved = most_moved(method, {}, X, Y, [[-1], [0], [1], [2.5], [9]], LABELS[:4])[mechanism]
    assert moved <= 1
    assert moved > 0.999 or tied or n_rows == 1


PRIVATE = tuple(name for name in SUMMED if name != "pooled_roc_auc")


@MECHANISMS
@pytest.mark.parametrize("multiclass", [False, True])
@pytest.mark.parametrize("metrics", [*((name,) for name in PRIVATE), PRIVATE])
def test_no_row_moves_the_scores_beyond_their_sensitivity(metrics, multiclass, mechanism):
    method = PrivateScoring(Setting(L, L, multiclass, mechanism), metrics)
    X, Y = np.random.default_rng(0).random((12, L)), np.zeros((12, L))
    rows = [np.zeros(L), np.ones(L), np.eye(L)[0], 1 - np.eye(L)[0]]
    assert 0.33 < most_moved(method, {}, X, Y, rows, LABELS)[mechanism] <= 1


@pytest.mark.parametrize(
    ("step", "asked"),
    [
        (FederatedScaler(), EVEN | {"bins": np.array(1e9)}),
        (FederatedScaler(), EVEN | {"step": np.zeros(D)}),
        (FederatedLogisticRegression(), CUTS | {"radius": np.array(0.0)}),
        (FederatedLogisticRegression(), CUTS | {"rates": np.full(L, -1.0)}),
        (FederatedLogisticRegression(), CUTS | {"most": np.array(0.1)}),
        (WITHIN, RATES | {"columns": np.arange(D)}),
        (WITHIN, RATES | {"columns": np.array([0, 1, D])}),
    ],
)
def test_requests_outside_the_bounds_are_refused(step, asked):
    method = step._make_method(Setting(D, L, mechanism="gaussian", unrecorded=True))
    with pytest.raises(ValueError, match=r"bins|request|columns"):
        method.plan(asked)


@pytest.mark.filterwarnings("ignore:overflow")
def test_no_result_can_make_one_row_overflow_in_a_later_stage():
    private = Federation(privacy=DifferentialPrivacy())
    pipe = make_pipeline(FederatedScaler(clip=1e308), FederatedAFCClassifier(scale=False))
    search = federate(FederatedGridSearchCV(pipe, {}, cv=2), private)
    run = build_run(search, Setting(D, L), ["a"], 0)
    run.accept(0, {"centre": np.zeros(D), "scale": np.ones(D)})
    with pytest.raises(ValueError, match="larger than a private fit can give"):
        run.accept(1, {"coef0": np.full((D, L), 1e300), "intercept0": np.zeros(L)})
    run.accept(1, {"coef0": np.full((D, L), 1e50), "intercept0": np.zeros(L)})
    host = Host("a", Data(np.array(ROWS), np.zeros((len(ROWS), L))), run)
    assert np.isfinite(host.inputs(2)[0]).all()
