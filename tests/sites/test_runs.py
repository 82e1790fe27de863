"""Whole runs through the app's own code, on a grid that needs no process."""

import json

import numpy as np
import pandas as pd
import pytest
from site_helpers import (
    COLUMNS,
    ESTIMATORS,
    ROWS,
    TAGS,
    altered,
    assert_same_fit,
    fit_in_process,
    said,
    using,
    write_files,
)
from sklearn.base import clone

from skfedfs import FederatedAFCClassifier, FederatedForwardSelector, MLkNN
from skfedfs.datasets import load_files
from skfedfs.federation import (
    ClientError,
    Clustering,
    Compression,
    DifferentialPrivacy,
    Paillier,
    RandomSelection,
    SecureSum,
    Setting,
)
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.faults import Failing
from skfedfs.flower._runtime import GridRuntime
from skfedfs.flower._wire import decode, encode
from skfedfs.io import load_classifier
from skfedfs.io._results import save_result
from skfedfs.sites import Job, run_job

FORWARD = ESTIMATORS["forward"]


@pytest.mark.parametrize("encryption", [None, SecureSum()])
@pytest.mark.parametrize("method", ESTIMATORS)
def test_all_get_the_result_of_the_fit_in_one_process(network, files, method, encryption):
    estimator, net = using(ESTIMATORS[method], encryption=encryption), network()
    expected = fit_in_process(estimator, files.values())
    fitted = net.fit(estimator)
    assert list(net.results) == list(ROWS)
    for result in [fitted, *net.results.values()]:
        assert_same_fit(result, expected)
    for key in ("bytes_up", "bytes_down", "clients"):
        assert [r[key] for r in fitted.history_] == [r[key] for r in expected.history_]
    assert not hasattr(estimator, "history_")
    assert not any(context.state["skfedfs"]["arrays"] for context in net.contexts.values())


@pytest.mark.parametrize("gram", ["whole", "columns"])
def test_both_routes_of_forward_selection_find_their_own_count(network, files, gram):
    estimator, net = FederatedForwardSelector("auto", gram=gram), network()
    net.fit(estimator)
    assert_same_fit(net.results["south"], fit_in_process(estimator, files.values()))


def test_the_other_parts_work_across_sites(network, files):
    estimator = using(
        FederatedAFCClassifier(n_rounds=4, random_state=0),
        compression=Compression(keep=0.5),
        selection=RandomSelection(0.7),
        clustering=Clustering(2),
    )
    assert_same_fit(network().fit(estimator), fit_in_process(estimator, files.values()))


@pytest.mark.parametrize("method", ["agfdo", "hbcpso"])
def test_prepared_state_is_kept_in_the_context(network, monkeypatch, method):
    estimator = ESTIMATORS[method]
    half = type(estimator._make_method(Setting(12, 4)).client())
    calls, prepare = [], half.prepare
    monkeypatch.setattr(half, "prepare", lambda *args: calls.append(1) or prepare(*args))
    assert network().fit(estimator).n_iter_ == 2
    assert len(calls) == len(ROWS)


@pytest.mark.filterwarnings("ignore:.*noise")
@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("method", ESTIMATORS)
def test_uploads_do_not_grow_with_the_rows(network, method, private):
    net = network()
    privacy = DifferentialPrivacy() if private else None
    net.fit(using(ESTIMATORS[method], privacy=privacy), label_names=TAGS)
    shapes = {name: [] for name in ROWS}
    for name, reply in net.received:
        shapes[name] += [array.shape for array in decode(reply.content).arrays.values()]
    assert shapes["north"] == shapes["south"] == shapes["west"] != []


def test_a_random_state_of_any_kind_reaches_the_sites_as_one_seed(network, files):
    estimator = clone(ESTIMATORS["agfdo"]).set_params(random_state=np.random.RandomState(1))
    expected = fit_in_process(estimator, files.values())
    assert_same_fit(network().fit(estimator), expected)


def test_sparse_files_with_numbered_columns_are_aligned(network, tmp_path):
    rng, files = np.random.default_rng(0), {}
    for name, columns in [("north", [1, 2]), ("south", [2, 3]), ("west", [1, 5])]:
        files[name] = tmp_path / f"{name}.svm"
        files[name].write_text(
            "".join(
                f"{rng.integers(3)} " + " ".join(f"{j}:{rng.random():.3f}" for j in columns) + "\n"
                for _ in range(30)
            )
        )
    data = load_files(list(files.values()))
    expected = FederatedForwardSelector(2).fit(
        data.data[:, [0, 1, 2, 4]], data.target, data.client_ids
    )
    fitted = network(files=files, labels=None).fit(FederatedForwardSelector(2))
    assert list(fitted.feature_names_in_) == ["x1", "x2", "x3", "x5"]
    np.testing.assert_allclose(fitted.scores_, expected.scores_, atol=1e-12)


def test_a_classifier_of_classes_is_saved_and_read_back(network, files, tmp_path):
    def classes(table, name):
        return table.assign(tags=np.where(table["sensor_0"] > 0, "high", "low"))

    files = altered(files, tmp_path, classes, ROWS)
    fitted = network(files=files).fit(ESTIMATORS["afc"], multiclass=True)
    table = pd.concat([pd.read_csv(file) for file in files.values()])
    ids = np.repeat(list(ROWS), list(ROWS.values()))
    expected = clone(ESTIMATORS["afc"]).fit(table[COLUMNS], table["tags"], ids)
    save_result(fitted, tmp_path / "model.json")
    loaded = load_classifier(tmp_path / "model.json")
    assert_same_fit(loaded, expected)
    np.testing.assert_array_equal(loaded.predict(table[COLUMNS]), expected.predict(table[COLUMNS]))

    document = json.loads((tmp_path / "model.json").read_text())
    for change, problem in [
        ({"version": 2}, "Upgrade"),
        ({"format": "other"}, "not a saved classifier"),
        ({"steps": document["steps"] * 2}, "one result for each step"),
        ({"label_names": [1, 2]}, "not text"),
    ]:
        (tmp_path / "model.json").write_text(json.dumps(document | change))
        with pytest.raises(ValueError, match=problem):
            load_classifier(tmp_path / "model.json")


def test_several_tags_are_not_a_class(network):
    with pytest.raises(ClientError, match="exactly one of the classes"):
        network().fit(ESTIMATORS["afc"], multiclass=True)


@pytest.mark.parametrize("odd", ["north", "west"])
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda t, _: t.drop(columns="sensor_3"), "it lacks 'sensor_3'\\."),
        (lambda t, _: t.assign(extra=1), "it also has 'extra'\\."),
        (lambda t, _: t.rename(columns={"sensor_3": "x"}), "it lacks 'sensor_3' and also has 'x'"),
    ],
)
def test_the_site_with_other_columns_is_named(network, files, tmp_path, odd, change, problem):
    net = network(files=altered(files, tmp_path, change, [odd]))
    with pytest.raises(ValueError, match=f"^Site '{odd}' has other columns .*: {problem}"):
        net.fit(FORWARD)
    assert {decode(m.content).header["step"] for _, m in net.sent} == {
        "describe",
        "end",
    }
    [entry] = net.sites[odd].ledger.runs()
    assert (entry["outcome"], entry["released"]) == ("no columns agreed", False)
    assert "sensor_0" in entry["told"]["columns"]


def test_given_names_choose_the_columns(network, files):
    net, chosen = network(), COLUMNS[7:1:-1]
    expected = fit_in_process(FORWARD, files.values(), columns=chosen)
    assert_same_fit(net.fit(FORWARD, feature_names=chosen), expected)
    with pytest.raises(ValueError, match="Site 'north' has no column 'absent'"):
        net.fit(FORWARD, feature_names=[*chosen, "absent"])


@pytest.mark.filterwarnings("ignore:.*noise")
def test_under_noise_no_tag_or_category_leaves_a_site(network, files, tmp_path):
    def rare(table, name):
        table["ward"] = ["secret_ward"] + ["a"] * (len(table) - 1)
        table.loc[0, "tags"] = "secret_tag"
        return table

    net = network(files=altered(files, tmp_path, rare, ROWS), categorical="ward", accept="*")
    private, features = using(FORWARD, privacy=DifferentialPrivacy()), [*COLUMNS, "ward=a"]
    with pytest.raises(ValueError, match="--feature-names"):
        net.fit(private)
    with pytest.raises(ValueError, match="--label-names"):
        net.fit(private, feature_names=features)
    fitted = net.fit(private, feature_names=features, label_names=TAGS)
    assert list(fitted.feature_names_in_) == features
    assert fitted.privacy_spent_.epsilon == net.results["west"].privacy_spent_.epsilon == 1
    net.fit(FORWARD, feature_names=features, label_names=TAGS)
    assert "secret" not in said(net)
    assert "dust" not in said(net)

    with pytest.warns(UserWarning, match="leaves out"):
        net.fit(FORWARD)  # these sites have min_count = 1
    assert "secret_tag" in said(net)


def test_an_error_does_not_carry_a_cell(network, monkeypatch):
    net = network()

    def leak(participant, request, number):
        if participant.n_rows in ROWS.values():
            raise ValueError(f"cannot use {participant.X[0, 0]}")
        return update(participant, request, number)

    update = Participant._update
    monkeypatch.setattr(Participant, "_update", leak)
    with pytest.raises(ClientError, match=r"'north' failed .* ValueError, whose text stays"):
        net.fit(FORWARD)
    cell = str(net.sites["north"].data.data[0, 0])
    assert cell not in said(net)
    assert any(cell in line for line in net.log)


def test_a_fixed_sentence_does_reach_the_coordinator(network):
    with pytest.raises(ClientError, match="learning_rate"):
        network().fit(clone(ESTIMATORS["afc"]).set_params(learning_rate=1e200))


def test_a_silent_site_costs_one_timeout_and_is_reported(network, files):
    net, asked = network(), []

    def lose(name, message):
        if name == "west" and decode(message.content).header["step"] not in ("describe", "hello"):
            asked.append(message)
            return False
        return True

    net.on_the_way = lose
    estimator = using(ESTIMATORS["agfdo"], on_client_error="skip", timeout=0.5)
    with pytest.warns(UserWarning) as caught:
        fitted = net.fit(estimator)
    assert len(asked) == 1
    assert [record["clients"] for record in fitted.history_] == [["north", "south"]] * 2
    assert "no answer within 0.5 s" in fitted.history_[0]["left_out"]["west"]
    assert "'west' did not take the result" in str(caught[-1].message)
    assert list(net.results) == ["north", "south"]


def test_answers_that_are_in_count_though_sending_used_up_the_timeout(network, files):
    fitted = network().fit(using(FORWARD, timeout=1e-9))
    assert list(fitted.ranking_) == list(fit_in_process(FORWARD, files.values()).ranking_)


def test_a_site_that_refuses_is_an_error_or_is_left_out(network, files):
    net = network({"min_rows": 200})
    with pytest.raises(
        ClientError, match=r"^Site 'north': refused: it has fewer than the 200 rows"
    ):
        net.fit(FORWARD)
    with pytest.warns(UserWarning, match="'north' failed"):
        fitted = net.fit(using(FORWARD, on_client_error="skip"))
    assert "200 rows" in fitted.history_[0]["left_out"]["north"]
    expected = fit_in_process(FORWARD, [files["south"], files["west"]])
    assert list(fitted.get_feature_names_out()) == list(expected.get_feature_names_out())


def test_names_are_checked(network):
    net = network()
    net.sites["west"] = net.sites["south"]
    with pytest.raises(ClientError, match="Site 'west': it calls itself 'south'"):
        net.fit(FORWARD)
    net.start_run()
    with pytest.raises(ValueError, match="Two sites are called 'south'"):
        run_job(Job(FORWARD), GridRuntime(net, dict.fromkeys(net.nodes)))


def test_a_site_refuses_a_result_about_other_columns(network):
    net = network()

    def swap(name, message):
        packet = decode(message.content)
        if name == "west" and "result" in packet.header:
            result = packet.header["result"]
            for key in ("feature_names", "selected"):
                result[key] = [column.upper() for column in result[key]]
            message.content = encode(packet)

    net.on_the_way = swap
    with pytest.warns(UserWarning, match="'west' did not take the result.*other columns"):
        net.fit(FORWARD)
    assert "west" not in net.results


@pytest.mark.parametrize(
    ("estimator", "problem"),
    [
        (MLkNN(), "not one of skfedfs's federated estimators"),
        (using(FORWARD, encryption=Paillier()), "key holder"),
        (using(FORWARD, privacy=DifferentialPrivacy(test_seed=0)), "test_seed"),
        (using(FORWARD, faults={"west": Failing()}), "simulations"),
        (using(FORWARD, compression=Compression()), "lossy"),
    ],
)
def test_the_coordinator_refuses_before_it_sends(network, estimator, problem):
    net = network()
    with pytest.raises(ValueError, match=problem):
        net.fit(estimator)
    assert not net.sent


def test_two_sites_are_enough_without_a_secure_sum(network, tmp_path):
    files = write_files(tmp_path, {"north": 20, "south": 30})
    assert_same_fit(network(files=files).fit(FORWARD), fit_in_process(FORWARD, files.values()))
