import pytest
from site_helpers import ESTIMATORS, Network, assert_same_fit, fit_in_process, write_files
from sklearn.base import clone

from skfedfs.federation import Federation, FoolsGold, Krum, NormClipping, RandomSelection, SecureSum


@pytest.mark.parametrize(
    ("algorithm", "parts"),
    [
        ("scaffold", {"selection": RandomSelection(0.7)}),
        ("scaffold", {"encryption": SecureSum()}),
        ("fedyogi", {"screening": [Krum(0), FoolsGold(), NormClipping()]}),
    ],
)
def test_algorithms_and_defences_give_the_simulated_model(tmp_path, algorithm, parts):
    files = write_files(tmp_path)
    params = {"algorithm": algorithm, "federation": Federation(**parts), "scale": True}
    estimator = clone(ESTIMATORS["afc"]).set_params(n_rounds=3, **params)
    found = Network(tmp_path, files).fit(estimator)
    assert_same_fit(found, fit_in_process(estimator, files.values()))
