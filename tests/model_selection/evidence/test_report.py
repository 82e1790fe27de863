"""The profile of the columns, and the page."""

import re
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedAFCClassifier,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
)
from skfedfs.federation import Federation, SecureSum
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import (
    FederatedGridSearchCV,
    make_study,
    performance_of,
    save_report,
    save_validation_report,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MARKUP = '<script>alert("x")</script>&{{ 7*7 }}'
K = "federatedforwardselector__n_features_to_select"
RNG = np.random.default_rng(0)
IDS = np.repeat(["east", MARKUP, "west"], [60, 80, 100])
X = pd.DataFrame(RNG.normal(size=(240, 5)) * [10, 1, 1, 1, 1] + [60, 5, 5, 5, 5])
X.columns = ["age", MARKUP, "c", "d", "e"]
X["smoker"] = 1.0 * (RNG.random(240) < 0.3)
ODDS = np.c_[(X["age"] - 60) / 5 + 2 * X["smoker"], 2 * (X[MARKUP] - 5)]
Y = pd.DataFrame(1 * (ODDS + RNG.logistic(size=ODDS.shape) > 0), columns=["flu", MARKUP])
X.loc[::9, "age"] = np.nan


def study(*steps, X=X, Y=Y, grid=None, **options):
    pipe = make_pipeline(FederatedImputer(add_indicator=True), FederatedScaler(), *steps)
    return FederatedGridSearchCV(pipe, grid or {}, cv=2, **options).fit(X, Y, IDS)


class Page(HTMLParser):
    def __init__(self, search, folder):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        save_report(search, folder / "report.html")
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_the_evidence_and_names_stay_text(tmp_path):
    steps = FederatedForwardSelector(), FederatedLogisticRegression()
    search = study(*steps, grid={K: [1, 3]}, scoring="roc_auc")
    page = Page(search, tmp_path)
    assert not page.tags & {"script", "link", "img", "a", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert page.text.count(MARKUP) >= 5
    assert f"ROC AUC was {search.best_score_:.3f}" in page.text
    first_screen = page.text.partition("The columns")[0]
    for words in ["was a simulation", "What to check", "Censored", "Which columns", "How good"]:
        assert words in first_screen
    for heading in [
        "How many",
        "new site should",
        "Decision curve",
        "Site by site",
        "The equation",
    ]:
        assert heading in page.text
    save_pipeline(search, tmp_path / "study.json")
    assert Page(load_pipeline(tmp_path / "study.json"), tmp_path).source == page.source


@pytest.mark.parametrize(
    ("steps", "options", "says"),
    [
        ([MLkNN(3)], {"references": False}, "No column was left out"),
        ([FederatedAFCClassifier(n_rounds=2)], {"X": X.to_numpy(), "Y": Y.to_numpy()}, "outcome 1"),
        ([FederatedLogisticRegression()], {"Y": Y.sum(axis=1)}, "mean of all classes"),
        ([FederatedLogisticRegression()], {"Y": Y["flu"], "references": False}, "1 SD above"),
        ([FederatedForwardSelector(2), MLkNN(3)], {"refit": False}, "Picked in the folds"),
        (
            [FederatedLogisticRegression()],
            {"Y": Y.assign(flu=0)},
            "Too few events for this model: flu.",
        ),
    ],
)
def test_every_kind_of_search_has_a_page(steps, options, says, tmp_path):
    page = Page(study(*steps, **options), tmp_path)
    assert says in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.source)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_profile_is_that_of_the_pooled_rows(container):
    table = X.assign(c=X["c"] + (IDS == "east") + 1e9, d=np.maximum(X["d"] - 5, 0), e=7.0)
    profile = study(MLkNN(3), X=container(table.to_numpy())).evidence_.profile
    level = (table - table.mean()).groupby(IDS).transform("mean").where(table.notna())
    assert_allclose(profile["between_sites"], (level.var(ddof=0) / table.var(ddof=0)).fillna(0))
    assert_allclose(profile["deviation"], table.std(ddof=0), rtol=1e-6)
    assert_allclose(profile["gaps"], table.isna().mean())
    assert profile["skewness"][3] == pytest.approx(stats.skew(table["d"]))
    assert_allclose(profile[["low", "high"]], [[np.nan] * 2] * 5 + [[0, 1]])


def test_the_equation_on_the_page_gives_the_models_risks(tmp_path):
    search = make_study(3, cv=2).fit(X, Y["flu"], IDS)
    part = Page(search, tmp_path).source.partition("<h4>The equation")[2].replace("−", "-")
    logits = np.full(len(X), float(re.search(r"intercept is <b>(.*?)<", part)[1]))
    rows = re.findall(r"<tr><td.*?<bdi>(.*?)</bdi>(.*?)</tr>", part.partition("</table>")[0], re.S)
    assert [unescape(name) for name, _ in rows] == search.evidence_.columns
    for name, row in rows:
        values, adds = np.array(re.findall(r"<small>(.*?)</small> (.*?)<", row), dtype=float).T
        missing, x = float(re.findall(r">([-\d.]+)</td>", row)[-1]), X[unescape(name)]
        logits += np.where(x.isna(), missing, np.interp(x, values, adds))
    assert_allclose(logits, search.decision_function(X), atol=1e-3)


def test_a_column_of_a_few_rows_has_no_equation_and_no_curve(tmp_path):
    table = X.assign(seldom=np.r_[731.25, 702.5, 688.75, [np.nan] * 237])
    model = FederatedLogisticRegression(terms="curves")
    page = Page(FederatedGridSearchCV(model, {}, cv=2).fit(table, Y["flu"], IDS), tmp_path)
    assert "The equation is not shown" in page.text
    assert not re.search(r"731\.|702\.5|688\.|707\.5", page.text)
    assert "seldom" not in page.source.partition("<h4>Curves")[2].partition("</details>")[0]


def test_a_validation_has_a_page_beside_what_the_study_expected(tmp_path):
    search, path = study(FederatedLogisticRegression()), tmp_path / "validation.html"
    risks, names = search.predict_proba(X) / 2, list(Y.columns)
    save_validation_report(path, risks, Y, names, notes=[MARKUP], study=search)
    page = unescape(re.sub("<.*?>", "", path.read_text(encoding="utf-8")))
    assert f"The risks are too low: flu, {MARKUP}." in page
    assert f"{performance_of(risks, Y)['observed_expected'][0]:.2f}" in page
    assert page.count("expected of a new site") == page.count("Decision curve") == 2
    assert "<script" not in path.read_text(encoding="utf-8")


def test_a_site_with_another_unit_or_a_code_is_flagged_and_no_other(tmp_path):
    assert study(MLkNN(3)).evidence_.flags.empty
    table = X.copy()
    table.loc[IDS == "west", "c"] *= 88.4
    table.loc[IDS == "east", "d"] = 0
    table.loc[3, "e"] = 9999
    search = study(MLkNN(3), X=table)
    expected = {("west", "c", "wider"), ("east", "d", "constant"), ("east", "e", "wider")}
    flags = search.evidence_.flags
    assert set(flags[["client", "column", "sign"]].itertuples(index=False, name=None)) == expected
    row = flags.set_index("column").loc["c"]
    assert row["others_deviation"] == pytest.approx(X["c"][IDS != "west"].std(ddof=0))
    assert "unlike the other sites': d at east, e at east, c at west" in Page(search, tmp_path).text

    hidden = study(MLkNN(3), X=table, federation=Federation(encryption=SecureSum())).evidence_
    assert hidden.flags.empty
    assert hidden.own is None


def test_a_ratio_that_the_rows_cannot_give_is_named_so(tmp_path):
    search = study(FederatedLogisticRegression(), X=X.assign(copy=X["c"]), Y=Y["flu"])
    rows = Page(search, tmp_path).source.split("<tr>")
    unknown = [re.search("<bdi>(.*?)<", row)[1] for row in rows if "not estimable</td>" in row]
    assert set(unknown) == {"c", "copy"}
