"""Pipelines, searches, gaps and data dictionaries at real sites."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from site_helpers import (
    COLUMNS,
    ESTIMATORS,
    ROWS,
    TAGS,
    altered,
    said,
    schema,
    searching,
    study,
    using,
)
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skfedfs.cli._site import _unused
from skfedfs.datasets import load_file, load_files
from skfedfs.federation import ClientError, DifferentialPrivacy, SecureSum
from skfedfs.flower._wire import decode, encode
from skfedfs.sites import Policy

pytestmark = pytest.mark.filterwarnings("ignore:.*noise", "ignore:.*between sites")
FORWARD = ESTIMATORS["forward"]
PRIVATE = using(FORWARD, privacy=DifferentialPrivacy())


def in_process(estimator, files, labels="tags", **options):
    data = load_files(list(files.values()), labels, **options)
    rows = pd.DataFrame(data.data, columns=data.feature_names)
    with config_context(enable_metadata_routing=True):
        return clone(estimator).fit(rows, data.target, client_ids=data.client_ids), rows


def with_gaps(table, name):
    return table.assign(sensor_1=table.sensor_1.where(table.index % 7 > 0))


def test_a_search_gives_each_site_the_joint_result_and_its_own_view(network, files, tmp_path):
    files = altered(files, tmp_path, with_gaps)
    search = searching(study("impute", "select", "model"), cv=2)
    net = network(files=files, missing="nan")
    expected, rows = in_process(search, files, missing="nan")
    fitted = net.fit(search)
    assert fitted.evidence_.own is None
    np.testing.assert_allclose(fitted.predict_proba(rows), expected.predict_proba(rows), 1e-6)
    for name, result in net.results.items():
        at_home = expected.predict_proba(rows, client_ids=[name] * len(rows))
        np.testing.assert_allclose(result.predict_proba(rows), at_home, 1e-6)
        own = expected.evidence_.own.query("client == @name")
        assert result.evidence_.own["client"].tolist() == [name, name]
        np.testing.assert_allclose(result.evidence_.own["log_loss"], own["log_loss"], 1e-6)


@pytest.mark.parametrize("parts", [{}, {"encryption": SecureSum()}])
def test_a_site_doubts_its_own_unit_beside_the_totals(network, files, tmp_path, parts):
    files = altered(files, tmp_path, lambda t, _: t.assign(sensor_1=t.sensor_1 + 9), tuple(ROWS))
    (tmp_path / "other").mkdir()
    files = altered(files, tmp_path / "other", lambda t, _: t.assign(sensor_1=t.sensor_1 * 88.4))
    net, search = network(files=files), searching(study("scale", "model"), cv=2, **parts)
    with pytest.raises(ValueError, match="At 'west', a column may be in another unit"):
        net.fit(search)
    assert "'sensor_1' differ by one factor" in " ".join(net.log) and "west" not in net.results
    net.restart("west", load_file(files["west"], "tags", site={"accept": "sensor_1"}))
    net.fit(search)
    assert "west" in net.results


def test_a_site_keeps_missing_values_for_a_run_that_takes_them(network, files, tmp_path):
    net = network(files=altered(files, tmp_path, with_gaps))
    net.fit(study("impute", "select"))
    assert list(net.results) == list(ROWS)
    with pytest.raises(ValueError, match=r"requires noise.*missing='nan'"):
        net.restart("west", policy=Policy(noise=True))


def test_a_search_without_a_refit_reaches_the_sites(network):
    net = network()
    fitted = net.fit(searching(study("model"), cv=2).set_params(refit=False))
    assert net.results["west"].best_score_ == fitted.best_score_


def test_a_private_search_is_charged_its_one_budget(network, files, tmp_path):
    net = network(
        {"max_epsilon": 1, "max_delta": 1e-5}, altered(files, tmp_path, with_gaps), missing="nan"
    )
    search = searching(study("impute", "scale", "select", "model"), privacy=DifferentialPrivacy())
    assert net.fit(search, label_names=TAGS).privacy_spent_.epsilon == pytest.approx(1)
    assert net.epsilons() == pytest.approx([1, 1, 1])
    assert list(net.results) == list(ROWS)


def test_mlknn_is_fitted_at_each_site_and_nowhere_else(network):
    net = network()
    fitted = net.fit(study("scale", "select", "local"))
    assert not fitted[-1].__sklearn_is_fitted__()
    rows = pd.DataFrame(net.sites["north"].data.data, columns=COLUMNS)
    north, west = (net.results[name].predict_proba(rows) for name in ("north", "west"))
    assert north[:, TAGS.index("wear")].max() < west[:, TAGS.index("wear")].mean()


def test_a_policy_that_names_one_method_allows_no_other_step(network):
    with pytest.raises(ClientError, match="allows forward, but not scale, logistic, search"):
        network({"methods": ["forward"]}).fit(searching(study("scale", "select", "model")))


def test_gaps_need_an_imputer_and_under_privacy_so_does_their_possibility(network, files, tmp_path):
    net = network(files=altered(files, tmp_path, with_gaps), missing="nan")
    with pytest.raises(ClientError, match=r"'west'.* features have missing values.*--impute"):
        net.fit(FORWARD)
    net.fit(FORWARD, feature_names=COLUMNS[2:])
    with pytest.raises(ClientError, match=r"'north'.* may have missing values"):  # it has none
        net.fit(PRIVATE, label_names=TAGS)
    assert net.epsilons() == [0, 0, 0]


def test_what_a_site_lacks_is_imputed_or_unrecorded_and_listed(network, files, tmp_path):
    files = altered(files, tmp_path, lambda table, _: table.drop(columns="sensor_3"), ["north"])
    net, pipeline = network(files=files), study("impute", "select", "model")
    lacks = ["sensor_3", "wear"]
    net.restart("north", load_file(files["north"], "tags", unrecorded=lacks, delimiter=","))
    fitted = net.fit(pipeline, feature_names=COLUMNS)
    expected, rows = in_process(pipeline, files, unrecorded=lacks, columns=COLUMNS)
    np.testing.assert_allclose(fitted.predict_proba(rows), expected.predict_proba(rows), 1e-6)
    assert fitted.lacking_ == net.results["west"].lacking_ == {"north": lacks}
    assert fitted.reading_ == {"labels": "tags"}
    assert net.results["north"].reading_ == net.sites["north"].data.options != fitted.reading_
    assert sorted(net.fit(pipeline).feature_names_in_) == sorted(COLUMNS)


def test_under_privacy_nothing_said_shows_whether_a_label_has_gaps(network, files, tmp_path):
    net, answers = network(), []
    for cell in ("1", ""):
        change = lambda t, _: t.assign(aki=[cell] + ["0"] * (len(t) - 1))  # noqa: B023, E731
        for name, file in altered(files, tmp_path, change, ROWS).items():
            net.restart(name, load_file(file, ["aki"], ignore="tags", unrecorded="aki"))
        net.received.clear()
        net.fit(using(ESTIMATORS["afc"], privacy=DifferentialPrivacy()))
        answers.append(decode(net.received[0][1].content).header["columns"])
    assert answers[0] == answers[1]
    assert "'ignore'" not in repr(answers)


def test_a_site_reads_its_file_with_the_jobs_dictionary(network, files):
    net = network(labels=None)
    assert net.sites["west"].data is None
    with pytest.raises(ClientError, match="needs a job with a data dictionary"):
        net.fit(FORWARD)
    fitted = net.fit(FORWARD, dictionary=schema())
    assert list(fitted.ranking_) == list(in_process(FORWARD, files)[0].ranking_)
    assert fitted.reading_ == net.results["west"].reading_ == {"dictionary": schema()}

    narrow = schema(constraints={"maximum": 0})
    with pytest.raises(ClientError, match="does not fit the job's data dictionary") as caught:
        net.fit(FORWARD, dictionary=narrow)
    assert "line" in net.log[-1] and "line" not in str(caught.value)
    for dictionary in (narrow, schema()):  # the same answer, whether the rows fit or not
        with pytest.raises(ClientError, match="start the site with --dictionary"):
            net.fit(PRIVATE, dictionary=dictionary)
    net.restart("west", partial(load_file, files["west"], dictionary=schema(unit="m")))
    with pytest.raises(ClientError, match=r"^Site 'west': refused: its data dictionary is not"):
        net.fit(FORWARD, dictionary=schema())


def test_a_dictionary_that_is_a_path_is_not_opened(network):
    def as_path(name, message):
        packet = decode(message.content)
        packet.header["dictionary"] = str(net.folder / "north.key")
        message.content = encode(packet)

    net = network()
    net.on_the_way = as_path
    with pytest.raises(ClientError, match="the data dictionary is malformed"):
        net.fit(FORWARD)


def test_a_name_that_was_not_declared_is_refused_at_no_cost(network):
    def misspell(name, message):  # an honest coordinator would have stopped already
        packet = decode(message.content)
        if job := packet.header.get("job"):
            job["labels"][0] = "dusty"
            message.content = encode(packet)

    net = network(dictionary=schema())
    with pytest.raises(ValueError, match="has no label 'dusty'"):
        net.fit(PRIVATE, label_names=["dusty"])
    net.on_the_way = misspell
    with pytest.raises(ClientError, match="its dictionary has no label 'dusty'"):
        net.fit(PRIVATE)
    assert net.epsilons() == [0, 0, 0]
    net.on_the_way = lambda name, message: True
    assert list(net.fit(PRIVATE).label_names_) == TAGS


def test_a_site_that_declared_nothing_warns_itself_and_tells_nobody(network):
    net = network({"noise": True})
    assert "without a data dictionary" in net.log[0]
    net.fit(PRIVATE, label_names=["DUST", "heat"])
    warned = [line for line in net.log if "names 'DUST', which no row here has" in line]
    assert len(warned) == 3 and "The file has 'dust'" in warned[0]
    assert "dust" not in said(net).lower()


@pytest.mark.parametrize("choice", ["missing", "decimal"])
def test_a_private_run_needs_a_file_that_was_read_row_by_row(network, files, tmp_path, choice):
    file, options = files["west"], {"missing": "drop"}
    if choice == "decimal":
        file, options = tmp_path / "west.csv", {}
        table = pd.read_csv(files["west"]).round().convert_dtypes().astype(object)
        table.loc[0, "sensor_0"] = "1,05"
        table.to_csv(file, index=False)
    net, data = network(), load_file(file, "tags", **options)
    net.restart("west", data)
    net.fit(FORWARD)
    with pytest.raises(ClientError, match=r"^Site 'west': refused: a private run needs its file"):
        net.fit(PRIVATE, label_names=TAGS)
    assert choice in " ".join(net.log) and choice not in said(net).rpartition("refused")[2]
    with pytest.raises(ValueError, match=f"The policy requires noise.*{choice}"):
        net.restart("west", policy=Policy(noise=True))


def test_groups_are_kept_whole_at_every_party(network, files, tmp_path):
    def wards(table, name):
        ward = np.where(table.tags.str.contains("dust"), "a", "b" if name == "west" else "c")
        return table.assign(ward=ward)

    net = network(files=altered(files, tmp_path, wards, ROWS), categorical="ward")
    search = searching(study("select", "model"), cv=2).set_params(references=False)
    search.set_params(param_grid={"select__n_features_to_select": [1]})
    assert net.fit(search).best_estimator_["select"].get_support().sum() == 1
    for result in [net.fit(search, whole_groups=True), *net.results.values()]:
        names = result.best_estimator_[:-1].get_feature_names_out()
        assert list(names) == ["ward=a", "ward=b", "ward=c"]
    twice = Pipeline([("first", ESTIMATORS["forward"]), ("select", clone(ESTIMATORS["forward"]))])
    with pytest.raises(ValueError, match="Groups cannot be kept whole in step 'select'"):
        net.fit(twice, whole_groups=True)

    gaps = lambda table, name: with_gaps(wards(table, name), name)  # noqa: E731
    (tmp_path / "gaps").mkdir()
    marked = study("impute", "select").set_params(
        impute__add_indicator=True, select__n_features_to_select=1
    )
    for name, file in altered(files, tmp_path / "gaps", gaps, ROWS).items():
        net.restart(name, load_file(file, "tags", categorical="ward", missing="nan"))
    for result in [net.fit(marked, whole_groups=True), *net.results.values()]:
        assert len(result["impute"].indicator_features_)
        assert list(result.get_feature_names_out()) == ["ward=a", "ward=b", "ward=c"]


@pytest.mark.parametrize(
    ("include", "problem"), [(COLUMNS[:5], "is below the 5 picks"), (["sensor"], "not a column")]
)
def test_a_selector_that_does_not_fit_the_columns_costs_no_budget(network, include, problem):
    net, private = network(), study("scale", "select", privacy=DifferentialPrivacy())
    with pytest.raises(ValueError, match=problem):
        net.fit(private.set_params(select__include=include), label_names=TAGS)
    assert net.epsilons() == [0, 0, 0]


def test_ranges_bound_a_private_scaler_that_has_no_bounds(network):
    agreed = schema(constraints={"minimum": -90, "maximum": 80})
    net, private = network(dictionary=agreed), study("scale", privacy=DifferentialPrivacy())
    job = {"dictionary": agreed, "feature_names": COLUMNS[1::-1]}
    for result in [net.fit(private, **job), *net.results.values()]:
        assert result["scale"].bounds == [[-np.inf, -90], [np.inf, 80]]
    assert net.fit(study("scale"), **job)["scale"].bounds is None
    assert list(net.fit(private.set_params(scale__bounds=(0, 1)), **job)["scale"].bounds) == [0, 1]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda r: r["label_names"].reverse(), "other labels"),
        (lambda r: r["steps"][0]["result"]["centre"]["values"].reverse(), "steps of the result"),
        (lambda r: r["estimator"]["params"]["steps"][2][1]["params"].update(C=9), "steps of the"),
    ],
)
def test_a_site_refuses_a_pipeline_that_is_not_the_jobs(network, change, problem):
    def swap(name, message):
        packet = decode(message.content)
        if name == "west" and "result" in packet.header:
            change(packet.header["result"])
            message.content = encode(packet)

    net = network()
    net.on_the_way = swap
    with pytest.warns(UserWarning, match=f"'west' did not take the result.*{problem}"):
        net.fit(study("scale", "select", "model"))
    assert list(net.results) == ["north", "south"]


def test_a_site_that_was_lost_on_the_way_still_gets_the_result(network, files):
    def spoil(name, message):
        packet = decode(message.content)
        if name == "west" and "2" in packet.header.get("parts", ()):
            packet.header["parts"]["2"]["step"] = "nonsense"
            message.content = encode(packet)

    net, pipeline = network(), study("scale", "select", "model", on_client_error="skip")
    net.on_the_way = spoil
    with pytest.warns(UserWarning, match="starts again without it"):
        net.fit(pipeline)
    expected, _ = in_process(pipeline, {name: files[name] for name in ("north", "south")})
    np.testing.assert_allclose(net.results["west"][-1].coef_, expected[-1].coef_)
    assert list(net.results["west"][-1].site_intercepts_) == ["west"]


def test_a_site_that_stays_numbers_its_results_and_reports_alike(tmp_path):
    outputs = [str(tmp_path / "a.json"), None, str(tmp_path / "a.html")]
    assert _unused(outputs) == outputs
    for taken in ("a.json", "a-2.html"):
        (tmp_path / taken).touch()
    assert _unused(outputs) == [str(tmp_path / "a-3.json"), None, str(tmp_path / "a-3.html")]
