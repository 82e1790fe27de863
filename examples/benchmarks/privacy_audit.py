"""A lower bound on ε, from telling two neighbouring tables apart by what a client sends."""

import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from _common import memo, write_table
from scipy.stats import beta, norm
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression, FederatedScaler
from skfedfs.federation import DifferentialPrivacy, Federation, Participant, federate
from skfedfs.federation.privacy._accounting import gaussian_epsilon

EPSILON, DELTA, N_FITS, BATCH = 1.0, 1e-5, 1000, 100
PIPELINES = {
    "scaler, selector, model": make_pipeline(
        FederatedScaler(), FederatedForwardSelector(2), FederatedLogisticRegression()
    ),
    "selector within sites": make_pipeline(FederatedForwardSelector(1, site_effects="remove")),
}


def neighbours():
    """Return two tables that differ in their first row, by about as much as a row can."""
    tables = []
    for sign in (-1, 1):
        X, Y = np.tile(np.linspace(-1, 1, 41)[:, None], 2), np.tile([0.0, 0, 1], (41, 1))
        X[0], Y[0] = sign * 1e6, [1, 0, 0]
        tables.append((X, Y))
    return tables


def guess(name, side, noise, seed):
    """Fit on one table, and return which of the two makes the uploads likelier."""
    tables, seen = neighbours(), []
    upload, scale = Participant._upload, DifferentialPrivacy._scale

    def watched(self, packet, plan, contributors):
        arrays = upload(self, packet, plan, contributors)
        deviation = scale(self.federation.privacy, plan.release)
        seen.append((self.method, packet.arrays, plan, plan._flatten(arrays), deviation))
        return arrays

    privacy = DifferentialPrivacy(EPSILON, DELTA, test_seed=2 * seed + side)
    with (
        patch.object(Participant, "_upload", watched),
        patch.object(DifferentialPrivacy, "_scale", lambda *args: noise * scale(*args)),
        warnings.catch_warnings(action="ignore"),
    ):
        pipe = federate(PIPELINES[name], Federation(privacy=privacy))
        ids = {f"{step}__client_ids": np.zeros(41, int) for step in pipe.named_steps}
        pipe.fit(*tables[side], **ids)

    misfits = []
    for X, Y in tables:
        misfit, uploads = 0.0, iter(seen)
        for step in pipe:
            for _ in step.history_:
                method, request, plan, sent, deviation = next(uploads)
                exact = plan._flatten(method.client().update(X, Y, {}, request, None))
                misfit += np.sum(((sent - exact) / deviation) ** 2)
            X = step._apply(X)
        misfits.append(misfit)
    return int(np.argmin(misfits))


def count_errors(name, side, noise, start):
    return sum(guess(name, side, noise, seed) != side for seed in range(start, start + BATCH))


def audit(name, noise):
    keys = [[(name, side, noise, at) for at in range(0, N_FITS, BATCH)] for side in (0, 1)]
    errors = np.array([sum(memo("audit", k, partial(count_errors, *k)) for k in ks) for ks in keys])
    # Clopper-Pearson limits on both error rates hold together with a chance of 95%.
    separation = norm.isf(beta.ppf(0.975, errors + 1, N_FITS - errors)).sum()
    return {
        "pipeline": name,
        "noise": "as claimed" if noise == 1 else "halved",
        "wrong guesses": errors.mean() / N_FITS,
        "ε is at least": gaussian_epsilon(1 / separation, DELTA) if separation > 0 else 0.0,
    }


if __name__ == "__main__":
    rows = [audit(name, noise) for name in PIPELINES for noise in (1, 0.5)]
    write_table("privacy_audit", pd.DataFrame(rows), digits=3, index=False)
