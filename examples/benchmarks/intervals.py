"""How often the intervals of a study's report hold what its final model really does."""

import warnings

import numpy as np
import pandas as pd
from _common import write_table
from scipy.special import expit
from scipy.stats import qmc

from skfedfs import FederatedLogisticRegression
from skfedfs.model_selection import FederatedGridSearchCV

MEASURES = {
    "roc_auc": "ROC AUC",
    "observed_expected": "observed / expected",
    "calibration_slope": "slope",
    "brier": "Brier score",
}
#: Sites, their mean number of patients, and the rows of each patient.
DESIGNS = [(3, 600, 1), (5, 150, 3), (20, 120, 1), (60, 20, 1)]
N_LABELS, SEEDS = 100, range(3)
WEIGHTS = np.array([0.9, 0.6, 0.4, 0])
POPULATION = qmc.MultivariateNormalQMC(np.zeros(4), seed=0).random(2048)


def real_risks(X, site):
    level, strength = site
    return expit(level + np.outer(X @ WEIGHTS, strength))


def truth(logits, real, shares):
    """Return the four measures over sites with these real risks and shares of the rows."""
    order, risks, areas = np.argsort(logits, axis=0), expit(logits), []
    for on in (np.take_along_axis(each, order, 0) for each in real):
        off = 1 - on
        areas.append((on * (off.cumsum(0) - off / 2)).sum(0) / on.sum(0) / off.sum(0))
    area = np.average(areas, axis=0, weights=shares[:, None] * np.mean(real, axis=1))
    real = np.average(real, axis=0, weights=shares)
    design, line = np.stack([np.ones_like(logits), logits]), np.tile([0.0, 1], (N_LABELS, 1))
    for _ in range(8):
        fitted = expit(np.einsum("inl,li->nl", design, line))
        hessian = np.einsum("inl,jnl->lij", design * fitted * (1 - fitted), design)
        line += np.linalg.solve(hessian, (design * (real - fitted)).sum(1).T[..., None])[..., 0]
    brier = (real * (1 - risks) ** 2 + (1 - real) * risks**2).mean(0)
    return area, real.sum(0) / risks.sum(0), line[:, 1], brier


def covered(n_sites, n_patients, repeats, seed):
    """Run one study, in which every label is a draw of its own."""
    rng = np.random.default_rng(seed)
    *sites, new = rng.normal([[-2], [1]], [[0.5], [0.2]], (n_sites + 1, 2, N_LABELS))
    sizes = rng.integers(n_patients // 2, 3 * n_patients // 2, n_sites)
    patients = np.arange(sizes.sum()).repeat(repeats)
    ids = np.arange(n_sites).repeat(sizes)[patients]
    X = 0.8 * rng.normal(size=(sizes.sum(), 4))[patients] + 0.6 * rng.normal(size=(len(ids), 4))
    real = np.vstack([real_risks(X[ids == k], site) for k, site in enumerate(sites)])
    Y = 1 * (rng.random((sizes.sum(), N_LABELS))[patients] < real)
    study = FederatedGridSearchCV(FederatedLogisticRegression(), {}).fit(X, Y, ids, patients)

    logits, evidence = study.decision_function(POPULATION), study.evidence_
    overall = evidence.performance.query("intercept == 'pooled'")
    here = truth(logits, [real_risks(POPULATION, site) for site in sites], sizes)
    there = truth(logits, [real_risks(POPULATION, new)], np.ones(1))
    for name, at_sites, at_new in zip(MEASURES, here, there, strict=True):
        between = evidence.between_sites[evidence.between_sites["measure"] == name]
        for kind, value, ends in [
            ("the study's sites", at_sites, overall[[f"{name}_low", f"{name}_high"]]),
            ("a new site", at_new, between[["new_low", "new_high"]]),
        ]:
            low, high = ends.to_numpy().T
            design = f"{n_sites} × {n_patients}" + f", {repeats} rows each" * (repeats > 1)
            for hit in ((low <= value) & (value <= high))[np.isfinite(low)]:
                yield kind, design, MEASURES[name], hit


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    keys = ["interval for", "sites × patients"]
    hits = [hit for design in DESIGNS for seed in SEEDS for hit in covered(*design, seed)]
    hits = pd.DataFrame(hits, columns=[*keys, "measure", "hit"])
    table = hits.pivot_table("hit", keys, "measure", sort=False)
    write_table("intervals", table.sort_index(level=0, ascending=False, sort_remaining=False), 2)
