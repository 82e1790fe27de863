"""A linear model of the labels from noisy covariances, restated as log-odds."""

import numpy as np
from scipy.special import logit

from skfedfs._utils import Array

#: The values that a covariance may have before the noise, as shares of the largest: fine near 0.
_GRID = np.linspace(-1, 1, 41) * np.abs(np.linspace(-1, 1, 41))
_EM_STEPS = 40
#: No one column takes a label's chance below this share of its rate.
_FLOOR = 0.1


def shrunk(values: Array, noise: float) -> Array:
    """Move noisy values towards their mean, by the share of their variance that is noise."""
    if len(values) < 4:
        return values
    return values.mean() + (values - values.mean()) * (1 - noise**2 / max(values.var(), noise**2))


def denoised_gram(gram: Array, noise: float) -> Array:
    """Shrink a covariance matrix whose diagonal has this noise, and other entries 1/√2 of it."""
    variances = shrunk(np.diag(gram), noise).clip(noise / np.sqrt(2))
    others = gram - np.diag(np.diag(gram))
    power = (others**2).sum() / max(others.size - len(others), 1)
    return others * (1 - noise**2 / max(2 * power, noise**2)) + np.diag(variances)


def posterior_means(values: Array, scales: Array, noise: float) -> Array:
    """Estimate noisy values, of which each is its scale times a draw from one unknown law.

    That law is fitted to the values themselves by EM (empirical Bayes). So if few of them stand
    out, the rest go to zero, and if many do, all are kept.
    """
    top = 1.2 * np.abs(values / np.maximum(scales, np.quantile(scales, 0.7))).max()
    scales = scales[..., None] * max(top, noise)
    away, variance = values[..., None] - scales * _GRID, (scales * np.gradient(_GRID) / 2) ** 2
    variance += noise**2
    logs = -(away**2 / variance + np.log(variance)) / 2
    likelihood = np.exp(logs - logs.max(axis=-1, keepdims=True)).reshape(-1, len(_GRID)) + 1e-100
    law = np.full(len(_GRID), 1 / len(_GRID))
    for _ in range(_EM_STEPS):
        law = law * (1 / (likelihood @ law) @ likelihood) / len(likelihood)
    posterior = (likelihood * law / (likelihood @ law)[:, None]).reshape(away.shape)
    return values - (posterior * away * noise**2 / variance).sum(axis=-1)


def discriminant(
    gram: Array, cross: Array, rates: Array, ridge: float, reach: float, multiclass: bool
) -> tuple[Array, Array]:
    """Return each label's weights, and its logit at the columns' means.

    Ridge regression gives each column's effect on a probability. Its weight is the slope of the
    log-odds between a value `reach` deviations above its mean and one 1/`reach` below, which are
    the two values of a column with that skew. For normal columns and weak effects this is Fisher's
    discriminant, and so near the logistic fit.
    """
    values, vectors = np.linalg.eigh(gram)
    values = values.clip(0)[:, None]
    rotated = vectors.T @ cross / (values + ridge)
    slopes = vectors @ rotated
    explained = (values * rotated**2).sum(axis=0) / (rates * (1 - rates))

    def log_odds(shift: Array) -> Array:
        return logit((rates + slopes * shift).clip(_FLOOR * rates, 1 - _FLOOR * (1 - rates)))

    deviations = np.sqrt(np.diag(gram))[:, None]
    up, down = deviations * reach, deviations / reach
    weights = (log_odds(up) - log_odds(-down)) / (up + down)
    weights /= 1 - explained.clip(max=0.6) / reach**2
    # The more the logits spread, the further from even the middle one lies, at the same rate.
    stretch = np.sqrt(1 + np.pi / 8 * (values * (vectors.T @ weights) ** 2).sum(axis=0))
    if multiclass:
        return (weights * (1 - rates)).T, np.log(rates) * stretch
    return weights.T, logit(rates) * stretch
