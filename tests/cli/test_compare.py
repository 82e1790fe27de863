"""The flags of ``skfedfs compare`` that shape the protocol."""

import numpy as np
import pandas as pd
import pytest
from comparison_helpers import planted
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from skfedfs import MLkNN, metrics
from skfedfs.cli import _compare, main
from skfedfs.evaluation import Comparison, _scoring, _split

COMMON = "--labels y* --methods forward --seeds 1 --jobs 1 --quiet -o out"


def table(seed):
    X, Y = planted(seed)
    frame = pd.DataFrame(X * np.arange(1, 13)).add_prefix("x").join(pd.DataFrame(Y).add_prefix("y"))
    frame.loc[::7, "x2"] = np.nan
    return frame


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Comparison, "to_html", lambda *_: "")  # its pictures are slow


def test_a_test_file_with_gaps_and_its_columns_in_another_order():
    train, test = table(0), table(1)
    train.to_csv("train.csv", index=False)
    test.iloc[:, ::-1].to_csv("test.csv", index=False)
    flags = "--test test.csv --impute --min-max --metric one_error -k 0.25,5"
    assert main(f"compare train.csv {flags} {COMMON}".split()) == 0
    results = pd.read_csv("out/results.csv")
    assert results["k"].tolist() == [3, 5, 12]
    model = make_pipeline(SimpleImputer(), MinMaxScaler(), MLkNN())
    model.fit(train.filter(like="x"), train.filter(like="y"))
    expected = -metrics.one_error_scorer(model, test.filter(like="x"), test.filter(like="y"))
    assert results["one_error"][2] == pytest.approx(expected)


def test_each_client_left_out_with_a_federated_classifier():
    table(0).assign(site=list("abcd") * 25).to_csv("all.csv", index=False)
    flags = "--client-column site --cv clients --missing zero --classifier logistic -k 3"
    assert main(f"compare all.csv {flags} {COMMON}".split()) == 0
    results = pd.read_csv("out/results.csv")
    assert results["fold"].tolist() == [0, 1, 2, 3] * 2
    assert results["average_precision"].min() > 0.9


def test_the_advice_on_a_gap_names_a_flag_of_this_command(capsys):
    table(0).to_csv("all.csv", index=False)
    assert main(f"compare --scale all.csv {COMMON}".split()) == 1
    assert "--impute keeps NaN" in capsys.readouterr().err


def test_test_files_must_match_the_data_sets(capsys):
    assert main(["compare", "a.csv", "b.csv", "--test", "c.csv"]) == 1
    assert "once for each of the 2" in capsys.readouterr().err


def test_the_commands_own_lists_are_the_packages():
    assert _compare._CLASSIFIERS == _scoring.CLASSIFIERS
    assert _compare._PARTITIONS == _split.PARTITIONS
    assert len({type(_compare._selector(name)) for name in _compare._METHODS}) == 16
