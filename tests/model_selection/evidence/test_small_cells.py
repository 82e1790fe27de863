"""No count of one to four rows is in the evidence, or follows from it by subtraction."""

import numpy as np
import pandas as pd
import pytest

from skfedfs import FederatedLogisticRegression
from skfedfs._rows import is_few
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.model_selection.evidence._risk_groups import _cell_starts
from skfedfs.model_selection.evidence._small_cells import shown_parts

RNG = np.random.default_rng(0)
IDS = np.repeat(list("abcde"), [80, 70, 60, 50, 3])
N = len(IDS)


def marks(**events):
    """Mark the first rows of each site."""
    return 1.0 * (pd.Series(IDS).groupby(IDS).cumcount() < pd.Series(IDS).map(events).fillna(0))


WARD = RNG.permutation(np.repeat(list("pqrs"), [3, 40, 100, N - 143]))
X = pd.get_dummies(WARD, prefix="ward", prefix_sep="=", dtype=float)
X["age"] = np.where(np.arange(N) % 90 == 7, np.nan, RNG.normal(60, 10, N))
X["seldom"] = np.where(np.arange(N) % 90 == 9, RNG.normal(size=N), np.nan)
X["drug"] = 1.0 * ((np.arange(N) < 2) | (np.arange(N) > 240))
Y = pd.DataFrame({"flu": marks(a=30, b=20, c=2), "gout": marks(a=3), "rash": marks(a=9, b=9, c=9)})
Y.loc[[70, 71], "rash"] = np.nan


def fitted(Y):
    model = FederatedLogisticRegression(terms="curves")
    return FederatedGridSearchCV(model, {}, cv=2).fit(X, Y, IDS).evidence_


@pytest.fixture(scope="module")
def evidence():
    return fitted(Y)


def test_what_is_shown_and_what_is_left_are_never_few():
    rng = np.random.default_rng(1)
    for parts in rng.poisson(rng.gamma(1, 12, (300, 5, 2))):
        total = parts.sum(axis=0)
        shown = shown_parts(1.0 * parts, total)
        assert not is_few(parts[shown]).any()
        assert not (shown.any() and is_few(total - parts[shown].sum(axis=0)).any())
        assert shown.all() or is_few(parts).any()


@pytest.mark.parametrize(
    ("counts", "starts"),
    [
        ([[9, 5, 5, 5, 0], [4, 1, 5, 2, 2]], [0, 2]),
        ([[9, 9], [1, 3]], []),
        ([[1e30, 9, 1e30], [1e30, 9, 1e30]], [0, 1, 2]),
    ],
)
def test_each_range_of_risk_has_five_rows_of_either_kind(counts, starts):
    assert _cell_starts(np.array(counts, dtype=float)) == starts


def test_a_rare_outcome_has_no_figure_anywhere(evidence):
    for key in ("labels", "performance", "between_sites", "sites", "cohort"):
        table = evidence[key].query("name == 'gout'").select_dtypes(float)
        assert len(table)
        assert table.drop(columns=["rows", "sites"], errors="ignore").isna().all(axis=None), key
    for key in ("calibration", "decision_curve"):
        assert "gout" not in set(evidence[key]["name"])
    assert set(evidence.effects["label"]) == {"flu", "rash"}


def test_a_site_with_few_events_takes_another_with_it_and_one_with_none_stays(evidence):
    flu = evidence.sites.query("name == 'flu'").set_index("client")
    assert flu["events"].dropna().to_dict() == {"a": 30, "d": 0}
    assert flu.loc[["b", "c", "e"], "roc_auc":"brier_high"].isna().all(axis=None)
    assert evidence.own.query("client == 'e'")["log_loss"].isna().all()
    # Two sites have enough events for an AUC, so no sum over sites was asked for.
    summary = evidence.between_sites.query("name == 'flu'").set_index("measure")
    assert summary["sites"].tolist() == [2, 4, 2, 4]
    assert summary["mean"].notna().tolist() == [False, True, False, True]


def test_rare_values_are_hidden_in_the_profile_the_cohort_and_the_effects(evidence):
    profile = evidence.profile.set_index("column")
    hidden = ["ward=p", "ward=q", "seldom"]
    assert profile.index[profile["mean"].isna()].tolist() == hidden
    assert np.isnan(evidence.profile_totals).all(axis=0).tolist() == list(X.columns.isin(hidden))
    assert np.isnan(profile.loc["age", "gaps"])
    assert evidence.profile_totals[0][4] == N
    assert not {"ward=p", "seldom"} & set(evidence.effects["column"])
    cohort = evidence.cohort.set_index(["name", "column", "outcome"]).sort_index()
    assert not is_few(cohort["count"]).any()
    assert cohort.loc[("flu", "drug"), "mean"].isna().all()
    assert cohort.loc[("flu", "age"), "mean"].notna().all()
    assert cohort.loc[("flu", "age"), "rows"].isna().all()
    # With both sides, the two rows that do not record the label would follow.
    assert cohort.loc[("rash", "age"), "mean"].notna().to_dict() == {0: False, 1: True}


def test_a_rare_class_does_not_follow_from_the_others():
    found = fitted(RNG.permutation(np.repeat([0, 1, 2, 3], [3, 40, 100, N - 143])))
    assert found.labels["positives"].notna().tolist() == [False, False, True, True]
    assert set(found.performance.dropna(subset="events")["label"]) == {2, 3}
    assert found.sites["events"].isna().all()
