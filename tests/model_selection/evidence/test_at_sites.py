"""What the coordinator and each real site get to see of the evidence, and what they disclose."""

import numpy as np
import pandas as pd
import pytest
from site_helpers import ROWS, altered, searching, study

from skfedfs.datasets import load_files
from skfedfs.federation import SecureSum
from skfedfs.model_selection import FederatedGridSearchCV, save_report


def with_gaps(table, name):
    return table.assign(sensor_1=table.sensor_1.where(table.index >= 4))


@pytest.mark.parametrize("parts", [{}, {"encryption": SecureSum()}])
def test_under_a_secure_sum_only_a_site_sees_its_row(network, files, tmp_path, parts):
    files = altered(files, tmp_path, with_gaps, tuple(ROWS))
    data, search = load_files([*files.values()], "tags", missing="drop"), study("model")
    alone = searching(search, cv=2).fit(data.data, data.target, data.client_ids).evidence_
    net = network(files=files, missing="drop")
    joint = net.fit(searching(search, cv=2, **parts))

    def same(found, expected):
        found, expected = (each.select_dtypes(float).to_numpy() for each in (found, expected))
        np.testing.assert_allclose(found, expected, atol=1e-5)

    assert joint.evidence_.left_out.to_numpy().tolist() == [["a missing value", 12]]
    assert (joint.evidence_.sites is None) == bool(parts)
    for name, result in net.results.items():
        for key in ("performance", "between_sites", "cohort"):
            same(result.evidence_[key], alone[key])
        same(result.evidence_.sites, alone.sites[(alone.sites["client"] == name) | (not parts)])
    save_report(net.results["south"], tmp_path / "south.html")
    page = (tmp_path / "south.html").read_text(encoding="utf-8")
    forest = page.partition('class="forest"')[2].partition("</table>")[0]
    assert ("south" in forest, "west" in forest) == (True, not parts)
    assert "simulation" not in page

    sent = pd.DataFrame(net.sites["west"].ledger.runs()[-1]["sent"]).query("step != 'model'")
    assert ("site performance" in set(sent["step"])) == (not parts)
    assert {"performance", "cohort"} <= set(sent["step"])
    for row in sent.itertuples():
        assert FederatedGridSearchCV.own_steps[row.step].disclosure.holds(row.name, False), row
