"""Names that a site does not tell, and labels and columns that real sites do not fit."""

import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from site_helpers import COLUMNS, ESTIMATORS, ROWS, TAGS, altered, said, searching, study, using

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression
from skfedfs.federation import ClientError, DifferentialPrivacy, SecureSum
from skfedfs.flower._wire import decode, encode
from skfedfs.io import load_pipeline, predict_file, save_pipeline, to_document
from skfedfs.model_selection import make_study
from skfedfs.sites import Policy
from skfedfs.sites._row_counts import counts_of

FORWARD = ESTIMATORS["forward"]
SAFE = {"min_count": Policy().min_count}


def marked(counts, site, mark, rest):
    """Give the site's first rows `mark`, as many as `counts` says, and the others `rest`."""
    return np.where(np.arange(ROWS[site]) < dict(zip(ROWS, counts, strict=True))[site], mark, rest)


def with_columns(files, folder, **columns):
    def change(table, site):
        return table.assign(
            **{name: marked(how[0], site, *how[1:]) for name, how in columns.items()}
        )

    return altered(files, folder, change, ROWS)


@pytest.mark.parametrize("encryption", ["auto", "none"])
def test_a_site_tells_no_rare_tag_or_category(network, files, tmp_path, encryption):
    def change(table, site):
        wards = np.resize(["east wing", "north wing"], len(table))
        tags = table.tags + marked((0, 0, 2), site, "|hiv", "")
        return table.assign(ward=marked((2, 0, 1), site, "isolation", wards), tags=tags)

    net = network(SAFE, altered(files, tmp_path, change, ROWS), categorical=["ward"], accept="*")
    # In a readable upload, the other wards' counts would give north's two rows away.
    with nullcontext() if encryption == "auto" else pytest.raises(ClientError, match="sets apart"):
        net.fit(study("scale"), encryption=encryption)
    assert "ward=east wing" in said(net)
    assert not any(word in said(net) for word in ("hiv", "isolation"))
    assert "fewer than 3 rows here have them: 'ward=isolation', 'hiv'." in " ".join(net.log)
    net.restart("west", policy=Policy(min_count=2, peers=net.public))
    with pytest.warns(UserWarning, match="leaves out 1 of the labels,"):
        net.fit(study("scale"), encryption="auto")
    assert "hiv" in said(net)


def test_what_under_five_rows_have_in_all_is_left_out(network, files, tmp_path):
    files = with_columns(
        files,
        tmp_path,
        one_test=((0, 1, 0), 731.25, np.nan),
        four=((1, 1, 2), 1, 0),
        five=((1, 2, 2), 1, 0),
        all_but_four=((2, 0, 2), 0, 1),
        coded=((0, 0, 3), 7, 2),
        by_site=((101, 0, 0), 1, 0),
        hiv=((1, 0, 0), 1, 0),
        gout=((2, 2, 1), 1, 0),
    )
    net = network(SAFE, files, labels=["hiv", "gout"], ignore="tags", missing="nan", accept="*")
    with pytest.warns(UserWarning, match="leaves out 1 of the labels and 4 of the columns"):
        result = net.fit(study("impute", "model"), encryption="auto", output=tmp_path / "out.json")
    for one in (result, net.results["south"], load_pipeline(tmp_path / "out.json")):
        assert list(one[0].feature_names_in_) == [*COLUMNS, "five", "by_site"]
        assert list(one.label_names_) == ["gout"]
        assert one.n_too_rare_ == {"labels": 1, "columns": 4}
    assert not any(word in json.dumps(to_document(result)) for word in ("731.25", "one_test"))
    assert "at all sites together: 'hiv', 'all_but_four'" in " ".join(net.log)
    assert net.sites["south"].ledger.runs()[-1]["counted"]


@pytest.mark.filterwarnings("ignore:The fit leaves out")
@pytest.mark.parametrize("counts", [(0, 1, 0), (0, 3, 0)])
def test_the_other_categories_do_not_single_out_a_rare_one(network, files, tmp_path, counts):
    def change(table, site):
        wards = marked(counts, site, "isolation", np.resize(["east", "north"], len(table)))
        return table[["sensor_0"]].assign(ward=wards, ill=1 * (table.sensor_1 > 0))

    files = altered(files, tmp_path, change, ROWS)
    net = network(SAFE, files, labels=["ill"])
    evidence = net.fit(make_study(2, cv=2), encryption="auto", whole_groups=True).evidence_
    wards = evidence.effects[evidence.effects["column"] != "sensor_0"]
    assert wards["change"].str.startswith("against ward=").tolist() == [True]
    assert 0.5 < wards["low"].item() < wards["high"].item() < 2
    assert evidence.profile["mean"][1:].sum() == pytest.approx(1)
    cohort = evidence.cohort[evidence.cohort["column"] != "sensor_0"]
    assert (len(cohort), cohort["count"].count()) == (4, 0)

    save_pipeline(net.results["south"], own := tmp_path / "south.json")
    assert "isolation" not in own.read_text()
    assert predict_file(own, files["south"])["ill"].count() == ROWS["south"]
    files["north"].write_text(files["north"].read_text().replace("east", "East"))
    for result, file in (own, files["north"]), (net.results["north"], files["south"]):
        with pytest.raises(ValueError, match="which the study never saw"):
            predict_file(result, file)


def test_the_counts_are_masked_and_do_not_tell_how_many_rows_a_site_has(network):
    net = network(SAFE)
    net.fit(FORWARD, encryption="auto")
    answers = [decode(reply.content) for name, reply in net.received if name == "west"]
    before_fit = answers[: [each.header.get("n_rows") for each in answers].index(ROWS["west"])]
    arrays = [array for answer in before_fit for array in answer.arrays.values()]
    assert arrays
    assert all(array.dtype.kind == "u" and array.max() > 5 for array in arrays)


def test_without_a_secure_sum_a_small_count_is_sent_as_none(network, files, tmp_path):
    net = network(SAFE, with_columns(files, tmp_path, smoker=((0, 0, 2), 1, 0)))
    with pytest.warns(UserWarning, match="leaves out 1 of the columns"):
        net.fit(FORWARD, encryption="none")
    uploads = [decode(reply.content).arrays for name, reply in net.received if name == "west"]
    [counts] = [array for each in uploads for array in each.values() if array.size == 3 * 17]
    assert set(counts.ravel()) == {0, 5}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_counts_equal_a_literal_count(form):
    rng = np.random.default_rng(0)
    values = np.array(
        [rng.choice([0, 1, 2, np.nan], 9, p=rng.dirichlet([0.4] * 4)) for _ in range(99)]
    )
    expected = []
    for column in values:
        known = np.sort(column[~np.isnan(column)])
        middle = known[(len(known) - 1) // 2] if len(known) else 0
        expected.append([min(5, (known != number).sum()) for number in (0, 1, middle)])
    assert counts_of(form(values[:90].T), form(values[90:].T), 1).X.T.tolist() == expected


def test_parameters_for_each_column_follow(network, files, tmp_path):
    def change(table, site):
        return pd.concat([pd.Series(marked((1, 0, 0), site, 1, 0), name="rare"), table], axis=1)

    net = network(SAFE, altered(files, tmp_path, change, ROWS))
    selector = FederatedForwardSelector(
        3, include=[12], costs=[1, *range(1, 13)], feature_groups=[0, 1, 1, *range(2, 12)]
    )
    steps = study("scale", "select").set_params(select=selector, scale__bounds=(-9, range(13)))
    with pytest.warns(UserWarning, match="leaves out 1 of the columns"):
        result = net.fit(steps, encryption="auto")
    assert "sensor_11" in result.get_feature_names_out()
    assert (result[0].bounds[1], result[1].costs) == ([*range(1, 13)], [*range(1, 13)])
    assert net.results.keys() == ROWS.keys()
    with pytest.raises(ValueError, match="'rare' cannot be included"), pytest.warns(UserWarning):
        net.fit(FederatedForwardSelector(3, include="rare"), encryption="auto")


def test_the_rows_of_a_rare_class_are_left_out(network, files, tmp_path):
    def change(table, site):
        usual = np.where(table.sensor_0 > 0, "flu", "gout")
        return table.assign(tags=marked((1, 0, 3), site, "hiv", usual))

    net = network(SAFE, altered(files, tmp_path, change, ROWS))
    with pytest.warns(UserWarning, match="leaves out 1 of the labels"):
        model = net.fit(FederatedLogisticRegression(), multiclass=True, encryption="auto")
    assert list(model.classes_) == ["flu", "gout"]
    assert [site.ledger.runs()[-1]["rows"] for site in net.sites.values()] == [100, 211, 904]
    with pytest.warns(UserWarning, match="leaves out 1 of the labels"):  # on the same rows again
        found = net.fit(searching(study("model"), 2), multiclass=True, encryption="auto")
    assert found.evidence_.left_out["reason"].tolist() == ["too rare a class"]


def test_a_fit_needs_a_label(network, files, tmp_path):
    files = with_columns(files, tmp_path, hiv=((1, 0, 3), 1, 0))
    with pytest.raises(ValueError, match="No label is left"):
        network(SAFE, files, labels=["hiv"], ignore="tags").fit(FORWARD, encryption="auto")


def test_a_private_run_cannot_be_made_to_count(network):
    def ask_for_counts(name, message):
        if "job" in (packet := decode(message.content)).header:
            packet.header["job"]["counting"] = True
            message.content = encode(packet)

    net = network()
    net.on_the_way = ask_for_counts
    private = using(FORWARD, privacy=DifferentialPrivacy(), encryption=SecureSum())
    with pytest.raises(ClientError, match="counts no rows for a private run"):
        net.fit(private, label_names=TAGS)
