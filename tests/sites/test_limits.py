"""The rows, counts and parameters that a site requires behind each sum."""

import numpy as np
import pytest
from scipy import sparse
from site_helpers import ESTIMATORS, ROWS, TAGS, altered, searching, study, using
from sklearn.base import clone

from skfedfs.federation import ClientError, DifferentialPrivacy, SecureSum
from skfedfs.sites import _limits

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
FORWARD = ESTIMATORS["forward"]


def refused(net, estimator, problem, **job):
    """Require a refusal before any site has uploaded."""
    with pytest.raises(ClientError, match=problem):
        net.fit(estimator, **job)
    assert not any(site.ledger.runs()[-1]["released"] for site in net.sites.values())


def with_column(files, folder, name, values):
    """Give every site a column of alternating 0 and 1, and west these values, then zeros."""

    def change(table, site):
        own = np.pad(np.array(values, dtype=float), (0, ROWS["west"] - len(values)))
        return table.assign(**{name: own if site == "west" else np.arange(len(table)) % 2})

    return altered(files, folder, change, ROWS)


@pytest.mark.parametrize("method", ["agfdo", "hbcpso"])
def test_a_parameter_cannot_narrow_an_upload_to_a_few_rows(network, method):
    net, narrow = network({"min_rows": 100}), clone(ESTIMATORS[method]).set_params(max_rows=2)
    refused(net, narrow, "would cover 2 rows, fewer than the 100")
    refused(net, study("scale", "select").set_params(select=narrow), "'select' would cover 2")
    search = searching(study("select", "model").set_params(select=ESTIMATORS[method]))
    search.set_params(param_grid={"select__max_rows": [None, 2]})
    net.restart("north", policy=clone(net.sites["north"].policy).set_params(min_rows=10))
    refused(net, search, "'north'.* would cover 2 rows")


def test_the_rows_on_both_sides_of_a_fold_count(network):
    net = network({"min_rows": 30})
    refused(net, searching(study("model"), cv=4), "'north'.* a fold would have fewer than the 30")
    for cv in (3, "clients"):
        assert net.fit(searching(study("model"), cv).set_params(references=False)).n_splits_ == 3


def test_the_rows_that_record_a_label_count(network, files, tmp_path):
    values = [1, 0] * 9 + [np.nan] * (ROWS["west"] - 18)
    files = with_column(files, tmp_path, "aki", values)
    net = network(files=files, labels=["aki"], ignore="tags", unrecorded="aki")
    refused(net, searching(study("model")), "'west'.* a label is recorded in some rows of a fold")
    assert any("That is so for 'aki'" in line for line in net.log)
    net.fit(FORWARD)
    net.restart("west", policy=clone(net.sites["west"].policy).set_params(min_rows=19))
    refused(net, FORWARD, "a label is recorded in some rows, but")
    assert net.fit(using(ESTIMATORS["afc"], privacy=DifferentialPrivacy())).privacy_spent_


@pytest.mark.parametrize("values", [[1, 1], [0, 0] + [1] * 905, [1, 1] + [2] * 905])
def test_a_rare_value_stays_unless_it_is_hidden(network, files, tmp_path, values):
    net = network({"min_count": 3}, with_column(files, tmp_path, "smoker", values))
    refused(net, FORWARD, "'west'.* a column sets apart fewer rows than the 3")
    assert "smoker" not in str(net.sites["west"].ledger.runs()[-1]["problem"])
    net.fit(using(FORWARD, encryption=SecureSum()))
    net.fit(using(FORWARD, privacy=DifferentialPrivacy()), label_names=TAGS)


@pytest.mark.parametrize("values", [[1], [0] + [1] * 906])
def test_a_label_of_one_row_or_of_all_but_one_stays(network, files, tmp_path, values):
    files = with_column(files, tmp_path, "aki", values)
    net = network({"min_count": 2, "peers": []}, files, labels=["aki"], ignore="tags")
    refused(net, ESTIMATORS["afc"], "'west'.* a label sets apart fewer rows than the 2")
    net.fit(using(FORWARD, encryption=SecureSum()))  # with no pins


def test_a_count_that_is_large_enough_overall_is_judged_in_each_fold(network, files, tmp_path):
    net = network({"min_count": 3}, with_column(files, tmp_path, "smoker", [1] * 4))
    net.fit(FORWARD)
    refused(net, searching(study("model")), "'west'.* sets apart fewer rows of a fold")


def test_a_histogram_with_a_small_bin_stays(network):
    net = network({"min_count": 3})
    net.fit(study("scale"))
    refused(net, study("scale").set_params(scale__robust=True), "a count in 'bins' below the 3")
    net.fit(study("scale", encryption=SecureSum()).set_params(scale__robust=True))


def test_counts_of_rare_values_equal_a_literal_count():
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.choice([0, 1, 2, np.nan], 9, p=rng.dirichlet([0.4] * 4)) for _ in range(300)]
    )
    expected = []
    for column in values.T:
        known = np.sort(column[~np.isnan(column)])
        unusual = (known != known[(len(known) - 1) // 2]).sum() if len(known) else 0
        expected.append([9 - len(known), len(known), unusual])
    for form in (values, sparse.csr_array(values)):
        assert _limits.count_values(form).T.tolist() == expected


def test_parameters_are_counted_on_the_columns_that_reach_a_step(network):
    net = network({"max_parameters_per_row": 0.13})  # north has 101 rows, and 12 columns
    net.fit(study("scale", "select", "model"))
    for estimator, count in [
        (study("model").set_params(model__terms="curves"), 49),
        (ESTIMATORS["afc"], 43),
    ]:
        refused(net, estimator, f"'north'.* has {count} parameters for a label on 101 rows")
    with pytest.raises(ClientError, match=r"13 parameters for a label on 6[78] rows"):
        net.fit(searching(study("select", "model")))
    net.fit(using(ESTIMATORS["afc"], encryption=SecureSum()))


def test_the_memory_guard_counts_the_folds(network, monkeypatch):
    net, most = network(), []

    def guard(n_bytes, advice):
        most.append(n_bytes)
        raise MemoryError(advice)

    monkeypatch.setattr(_limits, "require_memory", guard)
    for cv in (2, 8):
        refused(net, searching(study("scale", "model"), cv=cv), "MemoryError")
    assert most[-1] > 2.5 * most[0]
    assert "fewer folds" in " ".join(net.log)
