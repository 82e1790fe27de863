"""The page that says what left a site."""

import html
import re
import shutil
from fnmatch import filter as matching
from pathlib import Path

import pytest
from site_helpers import COLUMNS, ESTIMATORS, ROWS, TAGS, altered, searching, study, using
from sklearn.base import clone

from skfedfs import _registry, metrics
from skfedfs._metric_table import SUMMED
from skfedfs.cli import main
from skfedfs.federation import ClientError, DifferentialPrivacy, Planner, SecureSum
from skfedfs.sites import Job, save_job
from skfedfs.sites._record import arrays_in
from skfedfs.sites._rehearsal import rehearse

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
FORWARD = ESTIMATORS["forward"]
PRIVATE = using(FORWARD, privacy=DifferentialPrivacy(1), encryption=SecureSum())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text("max_epsilon = 1.2\nmax_delta = 1e-5")


def words(line):
    assert main(["disclosure", *line.split(), "-o", "page.html"]) == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert not re.search(r"<(script|img|link)\b", page)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_each_run_is_told_with_its_protection_and_names_stay_text(network, files, tmp_path):
    nasty = "<script>alert(1)</script>"
    rename = lambda table, _: table.rename(columns={"sensor_0": nasty})  # noqa: E731
    net = network({"methods": ["forward"]}, altered(files, tmp_path, rename, ROWS))
    net.fit(PRIVATE, label_names=TAGS)
    text = words("west.ledger --policy policy.toml")
    assert "ε = 1 at δ = 1e-05, all together" in text and "one run of ε = 0.599" in text
    assert "No privacy guarantee" not in text

    net.fit(FORWARD)
    net.fit(using(FORWARD, encryption=SecureSum()))
    with pytest.raises(ClientError):
        net.fit(ESTIMATORS["afc"])
    head, private, plain, hidden, refused = re.split(r"Run \d, on", words("west.ledger"))
    assert "No privacy guarantee covers these rows. 2 runs have" in head
    assert "more than 2.72 times as likely" in private
    assert nasty in plain and "with each label 12 × 4 1 384" in plain
    assert "read this site's uploads" in plain
    assert "exact totals over the sites" in hidden
    assert "but not afc" in refused and "Nothing was uploaded" in refused


def test_a_job_is_shown_before_it_runs_with_the_policys_verdict(network):
    save_job(Job(PRIVATE, label_names=TAGS), "job.json")
    assert "The policy allows this job" in words("--job job.json --policy policy.toml")
    network().fit(PRIVATE, label_names=TAGS)
    before = Path("west.ledger").read_bytes()
    text = words("west.ledger --job job.json --policy policy.toml")
    assert "The site would refuse: the run needs epsilon 1, which would make 1.46" in text
    assert Path("west.ledger").read_bytes() == before


def test_a_rehearsal_finds_the_arrays_of_the_real_run(network):
    net, job = network(), {"feature_names": COLUMNS, "label_names": TAGS}
    net.fit(study("scale", "select"), **job)
    [entry] = net.sites["west"].ledger.runs()
    assert arrays_in(rehearse(Job(study("scale", "select"), **job))) == entry["sent"]


def variants(method):
    """Yield a method as it is, and with each other value of a parameter that has a few."""
    if method == "search":
        scorers = {name: getattr(metrics, f"{name}_scorer", name) for name in SUMMED}
        scorers |= {"log_loss": "neg_log_loss", "brier": "neg_brier_score"}
        del scorers["pooled_roc_auc"]  # a private search refuses it
        yield searching(study("model"), cv=2).set_params(scoring=scorers, refit="log_loss")
        return
    plain = ESTIMATORS.get(method) or _registry.BUILT_IN[method].load()()
    yield plain
    for name, constraints in plain._parameter_constraints.items():
        for constraint in constraints:
            values = (
                {False, True} if constraint == "boolean" else getattr(constraint, "options", ())
            )
            for value in sorted(set(values) - {getattr(plain, name)}):
                yield clone(plain).set_params(**{name: value})
    if method == "forward":
        yield clone(plain).set_params(terms="curves", gram="columns")


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("method", sorted(_registry.BUILT_IN.keys() - {"mlknn"}))
def test_every_array_that_a_method_uploads_is_described(method, noise):
    sent = set()
    for estimator in variants(method):
        estimator = using(estimator, privacy=DifferentialPrivacy() if noise else None)
        job = Job(estimator, COLUMNS[:6], TAGS, encryption="none")
        try:
            job.check(3)
        except ValueError:
            assert noise  # such as curves, which a private fit refuses
            continue
        for unrecorded in (False, True):
            sent |= {name for step, name, _ in rehearse(job, unrecorded) if step != "model"}
    kinds = estimator.own_steps.values() if isinstance(estimator, Planner) else [estimator]
    words = [kind.disclosure for kind in kinds]
    assert {name for name in sent if not any(each.holds(name, noise) for each in words)} == set()
    described = {key for each in words for key in (each.noisy_arrays if noise else each.arrays)}
    assert {key for key in described if not matching(sent, key)} <= {"counted"}  # needs weights


def test_an_array_has_one_line_and_a_rehearsal_shows_no_progress(capsys):
    search = searching(study("select", "model"), cv=2).set_params(estimator__model__verbose=1)
    save_job(Job(search, COLUMNS, TAGS), "job.json")
    text = words("--job job.json")
    assert text.count("model gradients the sum of each column") == 1 and "up to 4 × 13" in text
    assert "not known" not in text and "stage" not in capsys.readouterr().err


def test_a_ledger_of_the_release_is_shown():
    shutil.copy(Path(__file__).with_name("north-0.1.0.ledger"), "old.ledger")
    text = words("old.ledger")
    assert text.count("An earlier version") == 4 and "1 run has uploaded without noise" in text


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("-o page.html", "Give a site's ledger"),
        ("absent.ledger -o page.html", "absent.ledger: No such file"),
        ("policy.toml -o page.html", "is damaged"),
        ("--job policy.toml -o page.html", "is not a job"),
        ("policy.toml -o policy.toml", "also an input"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_page(line, problem, capsys):
    assert main(["disclosure", *line.split()]) == 1
    assert problem in capsys.readouterr().err
    assert not Path("page.html").exists()
