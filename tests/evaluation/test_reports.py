import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from comparison_helpers import Covariance, Faulty, Outline, Wrapper, planted
from sklearn.exceptions import FitFailedWarning

from skfedfs.evaluation import _formats, _report, compare, paired_difference

ODD = "=1+1 <b>&$\\x$_%"


@pytest.fixture(scope="module")
def result():
    selectors = {"good": Covariance(), ODD: Wrapper(Outline(1e4)), "faulty": Faulty()}
    data = {"b": planted(0), "@<a>": planted(1)}
    with pytest.warns(FitFailedWarning):
        return compare(selectors, data, 3, {"b": [3, 6], "@<a>": [3, 4]})


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setattr(_report, "find_spec", lambda name: None)


def test_means(result):
    rows = result.table.query("dataset == 'b' and selector == 'good'")
    means = result.means("coverage")
    assert list(means.index) == ["b", "@<a>"]
    assert list(means.columns) == ["good", ODD + "†", "faulty", "All features"]
    assert means.loc["b", "good"] == pytest.approx(rows["coverage"].mean())
    at_k = result.means("coverage", {"b": 6, "@<a>": 4})
    assert at_k.loc["b", "good"] == pytest.approx(rows.query("k == 6")["coverage"].mean())
    assert at_k["All features"].equals(means["All features"])


@pytest.mark.parametrize("metric", ["average_precision", "hamming_loss"])
def test_the_better_selector_wins_whatever_the_metrics_direction(result, metric):
    ranks = result.friedman(metric, 3).ranks
    assert ranks["good"] == 1
    assert "faulty" not in ranks
    pairs = result.paired("good", metric, 3)
    assert len(pairs) == 4
    assert (pairs["difference"] > 0).all()
    runs = result.scores(metric, 3).loc["b"]
    expected = abs(paired_difference(runs["good"], runs[ODD + "†"])["d_z"])
    assert result.paired(ODD, metric, 3).loc[("b", "good"), "d_z"] == pytest.approx(-expected)


def test_stability(result):
    stability = result.stability(3)
    assert (stability["good"] == 1).all()
    assert (stability[ODD + "†"] < 0.5).all()
    assert stability["faulty"].isna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.means("accuracy"), "must be one of"),
        (lambda r: r.means(k=6), r"k = \[3, 4\], not at 6"),
        (lambda r: r.stability({"b": 3}), "not at None"),
        (lambda r: r.paired("nobody"), "no selector 'nobody'"),
    ],
)
def test_bad_questions(result, call, message):
    with pytest.raises(ValueError, match=message):
        call(result)


def test_csv_keeps_names_as_text_and_numbers_exact(result, tmp_path):
    text = result.to_csv(tmp_path / "t.csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["dataset"] for row in rows} == {"b", "'@<a>"}
    assert {row["selector"] for row in rows if row["reconstruction"] == "True"} == {"'" + ODD}
    assert (tmp_path / "t.csv").read_bytes() == text.encode()
    read = [float(row["macro_f1"] or "nan") for row in rows]
    np.testing.assert_array_equal(read, result.table["macro_f1"])


def test_latex_escapes_and_marks(result):
    text = result.to_latex(k=3)
    assert text.isascii()
    assert text.count(r"\begin{tabular}{lrrrrrr}") == text.count("Reconstructed") == 6
    assert r"=1+1 \ensuremath{<}b\ensuremath{>}\&\${\textbackslash}x\$\_\%$^\dagger$ &" in text
    assert rf"good & \textbf{{{result.means(k=3).loc['b', 'good']:.4f}" in text
    assert "faulty" + r" & {\textendash}" * 4 in text


def test_names_that_a_format_would_take_for_its_own():
    names = ["[1] α", "*x|y", "a\x1b[2J\nb", "%s {0} " + "long " * 20]
    rows = [["Selector", "NaN", "NaN"], *([name, _formats.Best("1"), "2"] for name in names)]
    section = _formats.Section("t", rows)
    lines = _formats.latex({"t": section}).splitlines()
    assert r"Selector & NaN & NaN \\" in lines
    assert r"{[}1] \ensuremath{\alpha} & \textbf{1} & 2 \\" in lines
    assert r"{*}x\textbar{}y & \textbf{1} & 2 \\" in lines
    text = _formats.text([section], 200)
    assert ("a [2J b" in text, names[-1] in text, text.count("1*")) == (True, True, 4)
    assert names[-1].strip() in Page(_formats.html([section])).text


def test_latex_has_labels_marks_and_counts_against_the_reference():
    selectors = {"good": Covariance(), ODD: Wrapper(Outline(1e4))}
    result = compare(selectors, {"a": planted(0), "b": planted(1)}, 5, 3, all_features=False)

    def row(text, name):
        return next(line for line in text.splitlines() if line.startswith(name))

    text = result.to_latex(metric=["coverage", "micro_f1"], k=3, label="tab:a b{")
    assert re.findall(r"\\label{(.*)}", text) == ["tab:a-b-coverage", "tab:a-b-micro_f1"]
    significant = result.paired("good", "coverage", 3)["holm"].xs(ODD + "†", level="rival") < 0.05
    assert row(text, "=1+1").count("bullet") == significant.sum() > 0
    assert row(text, "=1+1").endswith(r"& 2/0/0 & 0.5 \\")
    reverse = result.to_latex(metric="coverage", k=3, reference=ODD)
    assert r"\circ" in row(reverse, "good")
    assert "0/0/2" in row(reverse, "good")
    assert "bullet" not in row(text, "good") + row(reverse, "good")


def test_wilcoxon_leaves_out_rivals_with_gaps_but_not_the_selector(result):
    pairs = result.wilcoxon("good", "hamming_loss", 3)
    assert pairs.loc["good", "wins"].to_dict() == {ODD + "†": 2, "All features": 2}
    assert len(result.wilcoxon()) == 3
    with pytest.raises(ValueError, match=r"missing for \['faulty'\]"):
        result.wilcoxon("faulty")


def test_summary_fits_the_width(result):
    text = result.summary(k=3, width=60)
    assert max(map(len, text.splitlines())) <= 60
    for part in ("Friedman", ODD + "†", "Reconstructed", "no <luck>", "Macro F1"):
        assert part in text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_html_is_self_contained_and_escaped(result, tmp_path):
    replace(result, metrics={"average_precision": True}).to_html(tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not page.tags & {"b", "luck", "script", "link"}
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert sum(link.startswith("data:") for link in page.links) == 2
    assert {ODD + "†", "@<a>"} <= set(page.text)
    assert ODD not in page.text


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("seeds", [[0], [1], [0, 1], [0, 2]])
@pytest.mark.parametrize("all_features", [True, False])
def test_reports_of_the_smallest_comparisons(seeds, all_features, no_matplotlib):
    result = compare([Faulty()], {"d": planted()}, seeds, 3, all_features=all_features)
    for text in (result.summary(), result.to_latex(), result.to_html()):
        assert "Faulty" in text
        assert "nan" not in text
    assert "Install the plot extra" in result.to_html()
