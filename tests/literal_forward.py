"""Forward selection by refitting a regression on the rows, for every candidate."""

import numpy as np

from skfedfs.summaries._quantiles import RoughKnots


def basis(column, curves):
    """Return a column, and its hinges at the thirds where they are neither flat nor straight."""
    knots = np.unique(np.quantile(column, [1 / 3, 2 / 3], method="lower")) if curves else []
    inside = [knot for knot in knots if column.min() < knot < column.max()]
    return np.column_stack([column, *(np.maximum(column - knot, 0) for knot in inside)])


def find_knots_exactly(monkeypatch):
    monkeypatch.setattr(RoughKnots, "tolerance", 0)
    monkeypatch.setattr(RoughKnots, "rank_tolerance", 0)


def refit(X, Y, k, *, sites=None, curves=False, groups=None, include=(), ridge=0.01, focus=2):
    """Return the groups picked and their gains. With `sites`, each has an intercept."""
    groups = np.arange(X.shape[1]) if groups is None else np.asarray(groups)
    sites = np.zeros(len(X)) if sites is None else sites
    intercepts = np.equal.outer(sites, np.unique(sites)).astype(float)
    blocks = {
        g: np.hstack([basis(column, curves) for column in X[:, groups == g].T])
        for g in dict.fromkeys(groups.tolist())
    }

    T = np.zeros(Y.shape)
    for label, values in enumerate(Y.T):
        known = ~np.isnan(values)
        means = np.linalg.lstsq(intercepts[known], values[known], rcond=None)[0]
        T[known, label] = (values[known] - intercepts[known] @ means) / np.sqrt(known.mean())

    def fit(chosen, ridge):
        Z = np.hstack([np.empty((len(X), 0)), *(blocks[g] for g in chosen)])
        within = Z - intercepts @ np.linalg.lstsq(intercepts, Z, rcond=None)[0]
        penalty = np.diag(np.sqrt(ridge * (within**2).sum(axis=0)))
        A = np.block([[intercepts, Z], [np.zeros((len(penalty), intercepts.shape[1])), penalty]])
        B = np.vstack([T, np.zeros((len(penalty), T.shape[1]))])
        weights, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-10)
        return ((A @ weights - B) ** 2).sum(axis=0), rank

    picks, gains = [], []
    while len(picks) < k:
        before, (left, rank) = fit(picks, ridge)[0], fit(picks, 0)
        merits, drops = {}, {}
        for g in [g for g in include if g not in picks][:1] or blocks.keys() - picks:
            drops[g] = before - fit([*picks, g], ridge)[0]
            charge = (fit([*picks, g], 0)[1] - rank - 1) * left / (len(X) - rank)
            merits[g] = np.linalg.norm((drops[g] - charge).clip(min=0), focus)
        picks.append(max(merits, key=merits.get))
        gains.append(drops[picks[-1]].sum() / (T**2).sum())
    return picks, gains


def picked(selector, groups=None):
    """List the groups that a fitted selector keeps, in its order."""
    columns = np.argsort(selector.ranking_)[: selector.get_support().sum()]
    return list(
        dict.fromkeys((columns if groups is None else np.asarray(groups)[columns]).tolist())
    )
