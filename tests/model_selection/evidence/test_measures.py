"""One site's figures against outside references, and the coverage of all intervals."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects

from skfedfs.model_selection.evidence import _between_sites as between
from skfedfs.model_selection.evidence._measures import MEASURES, ScoredRows, performance_of


def draw(rng, n_rows, n_draws, shift=0.3, slope=0.8, repeats=1):
    """Return risks and labels, with a column for each draw. A patient's rows are much alike."""
    x = rng.normal(-2, 1.2, (n_rows // repeats, n_draws)).repeat(repeats, axis=0)
    luck = rng.random((n_rows // repeats, n_draws)).repeat(repeats, axis=0)
    luck = np.where(rng.random(x.shape) < 0.8, luck, rng.random(x.shape))
    return expit(x), 1.0 * (luck < expit(shift + slope * (x + 2) - 2))


def truth(shift=0.3, slope=0.8):
    """Return the four measures of the population of `draw`, by quadrature."""
    z = np.linspace(-5, 5, 401)[:, None]
    share, risk, real = (
        stats.norm.pdf(z) / 40,
        expit(1.2 * z - 2),
        expit(shift + slope * 1.2 * z - 2),
    )
    on, off = share * real, share * (1 - real)
    area = (on * (off.cumsum(axis=0) - off / 2)).sum(axis=0) / on.sum(axis=0) / off.sum(axis=0)
    brier = (on * (1 - risk) ** 2 + off * risk**2).sum(axis=0)
    return np.array([area, on.sum(axis=0) / (share * risk).sum(), slope + 0 * area, brier])


def test_figures_are_those_of_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(0)
    risks, Y = draw(rng, 600, 2, repeats=3)
    risks, weights, groups = risks.round(2).clip(0.01), rng.gamma(2, size=600), np.arange(600) // 3
    Y[::7, 1] = np.nan
    for j, row in performance_of(risks, Y, weights, groups).iterrows():
        y, p, w = (each[~np.isnan(Y[:, j])] for each in (Y[:, j], risks[:, j], weights))
        assert (row["rows"], row["events"]) == (len(y), y.sum())
        assert row["roc_auc"] == pytest.approx(roc_auc_score(y, p, sample_weight=w), abs=1e-12)
        assert row["brier"] == pytest.approx(brier_score_loss(y, p, sample_weight=w), abs=1e-12)
        poisson = sm.GLM(y, np.ones(len(y)), sm.families.Poisson(), exposure=p, var_weights=w)
        ratio = poisson.fit()
        assert row["observed_expected"] == pytest.approx(np.exp(ratio.params[0]))
        line = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial(), var_weights=w).fit()
        assert row["calibration_slope"] == pytest.approx(line.params[1], abs=1e-4)


def test_intervals_are_the_cluster_robust_ones_of_statsmodels():
    risks, Y = draw(np.random.default_rng(1), 900, 1, repeats=3)
    p, y, groups = risks[:, 0], Y[:, 0], np.arange(900) // 3
    row = performance_of(p, y, groups=groups).iloc[0]
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}}
    ratio = sm.Poisson(y, np.ones(900), exposure=p).fit(disp=False, **robust)
    assert_allclose(row.filter(like="observed_expected_"), np.exp(ratio.conf_int()[0]), rtol=1e-3)
    t = stats.t(y.sum() - 1).interval(0.95)
    line = sm.Logit(y, sm.add_constant(logit(p))).fit(disp=False, **robust)
    expected = line.params[1] + line.bse[1] * np.array(t)
    assert_allclose(row.filter(like="calibration_slope_"), expected, atol=2e-3)
    mean = sm.OLS((p - y) ** 2, np.ones(900)).fit(**robust)
    ends = logit(row["brier"]) + mean.bse * t / row["brier"] / (1 - row["brier"])
    assert_allclose(row.filter(like="brier_"), expit(ends), rtol=1e-3)


def test_the_interval_of_the_roc_auc_is_delongs():
    risks, Y = draw(np.random.default_rng(2), 800, 1)
    p, y = risks[:, 0].round(2), Y[:, 0]
    pairs = (np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2
    error = np.hypot(stats.sem(pairs.mean(axis=0)), stats.sem(pairs.mean(axis=1)))
    area, t = pairs.mean(), np.array(stats.t(y.sum() - 1).interval(0.95))
    expected = expit(logit(area) + t * error / area / (1 - area))
    assert_allclose(performance_of(p, y).filter(like="roc_auc_").iloc[0], expected, atol=2e-4)


def test_a_weight_is_as_many_rows_of_one_patient_in_any_unit():
    rng = np.random.default_rng(3)
    (risks, Y), times = draw(rng, 2000, 2), rng.integers(0, 4, 2000)
    rows = np.arange(2000).repeat(times)
    repeated = performance_of(risks[rows], sparse.csr_array(Y[rows]), groups=rows)
    weighted = performance_of(risks, Y, 1e-6 * times)
    assert_allclose(weighted.iloc[:, 3:], repeated.iloc[:, 3:], rtol=2e-3)
    assert weighted["rows"].tolist() == [np.count_nonzero(times)] * 2


@pytest.mark.parametrize(("n_rows", "repeats"), [(100, 1), (450, 1), (450, 3)])
def test_intervals_cover(n_rows, repeats):
    risks, Y = draw(np.random.default_rng(4), n_rows, 500, repeats=repeats)
    table = performance_of(risks, Y, groups=np.arange(n_rows) // repeats).dropna()
    for name, real in zip(MEASURES, truth()[:, 0], strict=True):
        covered = (table[f"{name}_low"] <= real) & (real <= table[f"{name}_high"])
        assert 0.915 < covered.mean() < 0.99, name


def test_what_cannot_or_must_not_be_shown_is_nan():
    p = np.linspace(0.05, 0.3, 40)
    Y = np.column_stack([0 * p, p > 0.28, p > 0.06, p > 0.2, p * np.nan])
    none, three, nearly_all, separated, unrecorded = (
        row for _, row in performance_of(np.tile(p[:, None], 5), Y).iterrows()
    )
    assert none["events"] == none["observed_expected"] == 0
    assert none["observed_expected_high"] == pytest.approx(stats.chi2(2).ppf(0.975) / 2 / p.sum())
    assert np.isnan(none[["roc_auc", "calibration_slope"]]).all()
    for row in three, nearly_all, unrecorded:
        assert row["events":].isna().all()
    assert separated["roc_auc"] == pytest.approx(1)
    assert np.isnan(separated[["roc_auc_low", "calibration_slope"]]).all()
    constant = performance_of(0 * p + 0.4, Y[:, 3]).iloc[0]
    assert constant["roc_auc"] == pytest.approx(0.5)
    assert np.isnan(constant["calibration_slope"])


@pytest.mark.parametrize(("shift", "slope"), [(5, 1), (0, 0.05), (1, -1), (0, 4)])
def test_the_slope_of_a_bad_model_is_found(shift, slope):
    risks, Y = draw(np.random.default_rng(5), 800, 1, shift, slope)
    expected = sm.Logit(Y, sm.add_constant(logit(risks))).fit(disp=False).params[1]
    assert performance_of(risks, Y)["calibration_slope"][0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("risks", "Y", "says"),
    [([0.1], [0, 1], "shape"), ([], [], "need rows"), ([2], [1], "0 to 1"), ([1], [2], "0, 1")],
)
def test_bad_arguments_are_named(risks, Y, says):
    with pytest.raises(ValueError, match=says):
        performance_of(risks, Y)


def summarise(terms):
    n_sites = sum(each[0] > 0 for each in terms)
    variances = between.variances_of(moments := sum(map(between.moment_sums, terms)))
    weighted = sum(between.weighted_sums(each, variances) for each in terms)
    return dict(zip(between.SUMMARY, between.summary_of(n_sites, moments, weighted), strict=True))


def test_with_variances_inverse_to_sizes_the_summary_is_dersimonian_and_lairds():
    sizes, values = np.array([20.0, 35, 50, 90, 200]), np.array([0.5, 1.3, 0.8, 1.4, 0.9])
    terms = [
        np.full((4, 1, 3), [n, x, 1 / n]).transpose(2, 0, 1)
        for n, x in zip(sizes, values, strict=True)
    ]
    found = {name: each[2, 0] for name, each in summarise(terms).items()}
    expected = combine_effects(values, 1 / sizes, method_re="dl")
    assert found["deviation"] ** 2 == pytest.approx(expected.tau2)
    assert found["p_value"] == pytest.approx(expected.test_homogeneity().pvalue)
    assert found["mean"] == pytest.approx(expected.mean_effect_re)
    t, variance = (
        np.array(stats.t(4).interval(0.95)),
        max(expected.var_hksj_re, expected.var_eff_w_re),
    )
    assert_allclose([found["low"], found["high"]], found["mean"] + t * variance**0.5)
    new = found["mean"] + t * (variance + expected.tau2) ** 0.5
    assert_allclose([found["new_low"], found["new_high"]], new)


@pytest.mark.parametrize(("n_sites", "n_rows"), [(4, 300), (12, 120)])
def test_a_new_site_falls_in_the_prediction_interval(n_sites, n_rows):
    rng, n_draws = np.random.default_rng(6), 200

    def site():
        return rng.normal(0, 0.5, n_draws), rng.normal(1, 0.2, n_draws)

    sizes = rng.integers(n_rows // 2, 3 * n_rows // 2, n_sites)
    drawn = [draw(rng, n, n_draws, *site()) for n in sizes]
    found = summarise([between.site_terms(ScoredRows(p[:, None, None], y)) for p, y in drawn])
    new = truth(*site())
    covered = ((found["new_low"] <= new) & (new <= found["new_high"])).mean(axis=1)
    assert covered.min() > 0.87
    assert covered.mean() < 0.985


def test_sites_that_are_alike_are_seldom_said_to_differ():
    rng = np.random.default_rng(7)
    drawn = [draw(rng, n_rows, 400) for n_rows in (60, 120, 240)]
    found = summarise([between.site_terms(ScoredRows(p[:, None, None], y)) for p, y in drawn])
    assert 0.02 < (found["p_value"][1] < 0.05).mean() < 0.1
