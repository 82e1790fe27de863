"""Forward selection by refitting a regression on the rows, for every candidate."""

import numpy as np

from skfedfs.federation import Total
from skfedfs.summaries import CurveKnots, Curves


def basis(column, curves):
    """Return a column, or the terms of its curve as the manual defines them from its knots."""
    if not curves:
        return column[:, None]
    method = CurveKnots(1)
    server = method.server([], None)
    while (request := server.request()) is not None:
        server.receive(Total(method.update(column[:, None], None, {}, request, None), 0, 0))
    levels = Curves(server.result).knots[:, 0]
    knots = np.unique(levels)
    places = (np.linspace(0, 1, len(knots)) + (knots - knots[0]) / np.ptp(knots)) / 2
    r = np.interp(column, knots, places)
    bends = np.unique(levels[[2, 4]].clip(knots[1], knots[-2])) if len(knots) > 2 else []
    return np.column_stack([r, *(np.abs(r - c) for c in np.interp(bends, knots, places))])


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
    centred = T * np.sqrt((~np.isnan(Y)).mean(axis=0))
    if curves:
        T /= np.linalg.norm(T, axis=0)

    def fit(chosen, ridge):
        Z = np.hstack([np.empty((len(X), 0)), *(blocks[g] for g in chosen)])
        within = Z - intercepts @ np.linalg.lstsq(intercepts, Z, rcond=None)[0]
        penalty = np.diag(np.sqrt(ridge * (within**2).sum(axis=0)))
        A = np.block([[intercepts, Z], [np.zeros((len(penalty), intercepts.shape[1])), penalty]])
        B = np.vstack([T, np.zeros((len(penalty), T.shape[1]))])
        weights, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-10)
        return ((A @ weights - B) ** 2).sum(axis=0), rank

    def discounted(chosen, g):
        """Add up the gains of a block's terms, each as a Poisson deviance at its own sites."""
        Z = np.hstack([blocks[each] for each in [*chosen, g]])
        Z = Z - intercepts @ np.linalg.lstsq(intercepts, Z, rcond=None)[0]
        Z /= np.linalg.norm(Z, axis=0)
        Q, R = np.linalg.qr(np.vstack([Z, np.sqrt(ridge) * np.eye(Z.shape[1])]))
        own, n, rates = slice(-blocks[g].shape[1], None), len(X), np.nanmean(Y, axis=0)
        steps = (Q[:n] * np.sign(R.diagonal())).T[own] @ T
        spread = (centred**2).mean(axis=0)
        skews = np.outer(np.sqrt(n) * (Z[:, own] ** 3).sum(axis=0), (1 - 2 * rates) / spread**0.5)
        u = (steps * skews).clip(min=1e-4)
        sizes = intercepts.sum(axis=0)
        noise = (Z[:, own].T ** 2 @ intercepts / (sizes - 1)) @ (intercepts.T @ T**2)
        inflation = (noise * (sizes - 1).sum()).clip(min=1)
        return (steps**2 * 2 * ((1 + u) * np.log1p(u) - u) / u**2 / inflation).sum(axis=0)

    picks, gains = [], []
    while len(picks) < k:
        before, (left, rank) = fit(picks, ridge)[0], fit(picks, 0)
        merits, drops = {}, {}
        for g in [g for g in include if g not in picks][:1] or blocks.keys() - picks:
            drops[g] = before - fit([*picks, g], ridge)[0]
            charge = (fit([*picks, g], 0)[1] - rank - 1) * left / (len(X) - rank)
            worth = discounted(picks, g) if curves else drops[g]
            merits[g] = np.linalg.norm((worth - charge).clip(min=0), focus)
        picks.append(max(merits, key=merits.get))
        gains.append(drops[picks[-1]].sum() / (T**2).sum())
    return picks, gains


def picked(selector, groups=None):
    """List the groups that a fitted selector keeps, in its order."""
    columns = np.argsort(selector.ranking_)[: selector.get_support().sum()]
    return list(
        dict.fromkeys((columns if groups is None else np.asarray(groups)[columns]).tolist())
    )
