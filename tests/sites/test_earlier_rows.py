"""A site refuses a run whose difference from an earlier one would show a few rows."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from site_helpers import ESTIMATORS, TAGS, using
from sklearn.utils import Bunch

from skfedfs.datasets import load_file
from skfedfs.federation import ClientError, DifferentialPrivacy
from skfedfs.sites import Policy, PrivacyLedger, RefusedError
from skfedfs.sites._fingerprint import differ_by_few, fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
FORWARD = ESTIMATORS["forward"]


def patients(seed, n=500):
    rng = np.random.default_rng(seed)
    columns = {"age": rng.integers(18, 90, n), "crp": rng.lognormal(size=n).round(2)}
    columns |= {"hb": np.where(rng.random(n) < 0.2, np.nan, rng.normal(13, 2, n).round(1))}
    columns |= {name: rng.random(n) < 0.2 for name in ("male", "smoker", "aki", "died")}
    return pd.DataFrame(columns).astype(float)


def print_of(table, secret=b"key", form=np.asarray, least=10):
    X, Y = table.iloc[:, :-1], table.iloc[:, -1:]
    names = {"feature_names": list(X), "target_names": list(Y)}
    return fingerprint(Bunch(data=form(X.values), target=form(Y.values), **names), secret, least)


def edited(table, n):
    return table.assign(crp=table.crp + 100 * (np.arange(len(table)) < n))


CHANGES = {
    "the same": (lambda t, new: t, False),
    "shuffled": (lambda t, new: t.sample(frac=1, random_state=0).iloc[:, ::-1], False),
    "one more": (lambda t, new: pd.concat([t, new[:1]]), True),
    "one twice": (lambda t, new: pd.concat([t, t[:1]]), True),
    "nine fewer": (lambda t, new: t[9:], True),
    "ten fewer": (lambda t, new: t[10:], False),
    "one swapped": (lambda t, new: pd.concat([t[1:], new[:1]]), True),
    "thirty swapped, one more": (lambda t, new: pd.concat([t[30:], new[:31]]), False),
    "others": (lambda t, new: new, False),
    "nine corrected": (lambda t, new: edited(t, 9), True),
    "ten corrected": (lambda t, new: edited(t, 10), False),
    "other columns": (lambda t, new: t.drop(columns="hb").assign(bmi=new.crp), False),
    "other columns, one fewer": (lambda t, new: t.drop(columns="hb").assign(bmi=new.crp)[1:], True),
    "other label, one swapped": (lambda t, new: pd.concat([t[1:], new[:1]]).iloc[:, :-1], True),
    "other unit": (lambda t, new: t.assign(crp=t.crp * 10), False),
    "other unit, one fewer": (lambda t, new: t.assign(crp=t.crp * 10)[1:], True),
    "label defined anew": (lambda t, new: t.assign(died=new.died), False),
    "renamed, one fewer": (lambda t, new: t.add_prefix("x_")[1:], True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_small_difference_is_found(change):
    alter, expected = CHANGES[change]
    for seed in range(5):
        table, secret = patients(seed), bytes([seed])
        now = print_of(alter(table, patients(100 + seed)), secret, sparse.csr_array)
        assert differ_by_few(now, print_of(table, secret), 10) == expected


def test_the_limit_may_change_between_runs():
    table = patients(0)
    assert differ_by_few(print_of(edited(table, 15), least=20), print_of(table), 20)
    assert not differ_by_few(print_of(patients(1), least=300), print_of(table, least=2), 300)


def test_without_the_key_equal_rows_look_like_any_others():
    def buckets(table, secret=b"key"):
        views = print_of(table, secret)["columns"].values()
        return np.array([np.frombuffer(base64.b64decode(text), "<u2") for text, _ in views])

    constant, varied = buckets(patients(0, 5000) * 0), buckets(patients(0, 5000))
    for each in (constant, varied):
        assert np.histogram(each, 4, (0, 2**16))[0] == pytest.approx([each.size / 4] * 4, rel=0.2)
    assert (buckets(patients(0, 5000), b"other") == varied).mean() < 0.01
    assert buckets(patients(0, 50)).shape == varied.shape
    assert "smoker" not in json.dumps(print_of(patients(0)))


def test_a_site_refuses_before_it_sends_anything(network, files, tmp_path):
    def without(n_rows, **policy):
        pd.read_csv(files["west"])[n_rows:].to_csv(tmp_path / "new.csv", index=False)
        data = load_file(tmp_path / "new.csv", "tags")
        return net.restart("west", data, Policy(peers=net.public, **policy))

    net = network()
    net.fit(FORWARD, encryption="auto")
    size = len(json.dumps(net.sites["west"].ledger.runs()))
    net.fit(FORWARD, feature_names=["sensor_1", "sensor_2", "sensor_3", "sensor_4", "sensor_5"])
    assert len(json.dumps(net.sites["west"].ledger.runs())) < 1.5 * size
    site = without(1)
    with pytest.raises(ClientError, match=r"'west'.* by fewer than 10.* a lower min_rows"):
        net.fit(FORWARD, label_names=TAGS[:2], encryption="auto")
    assert not site.ledger.runs()[-1]["released"]
    assert "counted" not in site.ledger.runs()[-1]
    net.fit(using(FORWARD, privacy=DifferentialPrivacy()), label_names=TAGS)
    without(10)
    net.fit(FORWARD)
    without(11, min_rows=1)
    net.fit(FORWARD)


def test_two_runs_at_once_cannot_both_upload(tmp_path):
    ledgers = [PrivacyLedger(tmp_path / "ledger") for _ in "ab"]
    for run, ledger in zip("ab", ledgers, strict=True):
        ledger.begin(run, {"rows": 500})
    ledgers[0].check_rows(print_of(patients(0)), 10, "a")
    with pytest.raises(RefusedError, match="earlier run"):
        ledgers[1].check_rows(print_of(patients(0)[1:]), 10, "b")


def test_a_stored_ledger_counts_by_its_rows_and_becomes_private(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "stored/0.2.0/north.ledger", tmp_path))
    path.chmod(0o644)
    ledger = PrivacyLedger(path)
    [n] = {run["rows"] for run in ledger.runs() if run["released"] and run["epsilon"] is None}
    ledger.check_rows(print_of(patients(0, n)), 10)
    with pytest.raises(RefusedError, match="earlier run"):
        ledger.check_rows(print_of(patients(0, n + 1)), 10)
    for each in (ledger, PrivacyLedger(tmp_path / "new.ledger")):
        each.begin("a", {})
        assert each.path.stat().st_mode & 0o777 == 0o600
