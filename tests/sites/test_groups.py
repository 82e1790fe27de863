"""A patient's rows, and weights, at real sites."""

import numpy as np
import pandas as pd
import pytest
from site_helpers import Network, altered, write_files

from skfedfs.datasets import load_files
from skfedfs.model_selection import make_study

ROWS = {"north": 101, "south": 61, "west": 83}


def study():
    return make_study(3, cv=2, terms="linear").set_params(references=False)


def with_visits(table, name):
    """Give each patient two rows that differ a little, and the first of them a copy."""
    later = table.assign(sensor_0=table["sensor_0"] + 0.01)
    visits = pd.concat([table, later]).rename_axis("patient_id").reset_index()
    visits = pd.concat([visits, visits[:1].assign(patient_id=999)])
    return visits.assign(w=1 + visits["patient_id"] % 3)


@pytest.mark.parametrize(
    "options",
    [{"ignore": ["patient_id", "w"]}, {"group_column": "patient_id", "weight_column": "w"}],
    ids=["ignored id", "declared, with weights"],
)
def test_sites_deal_the_folds_of_one_process(options, tmp_path):
    files = altered(write_files(tmp_path, ROWS), tmp_path, with_visits, ROWS)
    found = Network(tmp_path, files, **options).fit(study()).evidence_.scores
    data = load_files(list(files.values()), "tags", **options)
    rows = data.data, data.target, data.client_ids
    grouped = study().fit(*rows, data.groups, sample_weight=data.sample_weight).evidence_.scores
    pd.testing.assert_frame_equal(found, grouped, atol=1e-6)
    apart = study().fit(*rows, sample_weight=data.sample_weight).evidence_.scores
    assert not np.allclose(found["log_loss"], apart["log_loss"])
