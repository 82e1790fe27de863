"""Every cell of the guide's table of estimators against parts, and the other refusals."""

import re
from pathlib import Path

import numpy as np
import pytest
from estimators import FEDERATED, name_of
from sklearn.base import clone
from toy_method import MeanSelector, toy_data

from skfedfs import federation
from skfedfs._data import Data
from skfedfs._validation import check_client_ids
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import (
    AdaptiveSelection,
    ClientError,
    Clustering,
    Compression,
    DifferentialPrivacy,
    Federation,
    RandomSelection,
    Screening,
    SecureSum,
    Setting,
    build_run,
)
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._conductor import conduct
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.faults import Failing, Scaling
from skfedfs.federation.simulation._dealing import deal
from skfedfs.federation.simulation._threads import LocalRuntime

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "guide" / "federation.md"
COLUMNS = ["AGFDO", "HBCPSO", "Forward", "private Forward", "AFC"]
SLOTS = {
    "RandomSelection": "selection",
    "AdaptiveSelection": "selection",
    "Clustering": "clustering",
    "Compression": "compression",
    "Screening": "screening",
    "NormClipping": "screening",
    "Krum": "screening",
    "FoolsGold": "screening",
    "DifferentialPrivacy": "privacy",
    "SecureSum": "encryption",
    "Paillier": "encryption",
}
ROWS = re.findall(r"^\| `(\w+)(\(.*\))?` \|((?: (?:yes|refused) \|){5})$", GUIDE.read_text(), re.M)
CELLS = [
    pytest.param(part, arguments or "()", column, outcome, id=f"{part}{arguments}-{column}")
    for part, arguments, outcomes in ROWS
    for column, outcome in zip(COLUMNS, re.findall(r"\w+", outcomes), strict=True)
]
DATA = make_federated_multilabel(
    900, 8, 2, n_clients=4, n_informative=2, n_redundant=0, alpha=None, random_state=0
)


def test_the_table_covers_every_part():
    assert {part for part, _, _ in ROWS} == set(SLOTS)


@pytest.mark.filterwarnings("ignore:test_seed")
@pytest.mark.parametrize(("part", "arguments", "column", "outcome"), CELLS)
def test_a_cell_works_or_is_refused(part, arguments, column, outcome):
    parts = {"privacy": DifferentialPrivacy()} if column.startswith("private") else {}
    parts[SLOTS[part]] = eval(part + arguments, vars(federation))
    if "privacy" in parts:  # little noise, so that working means finding the answer
        parts["privacy"].set_params(epsilon=100.0, test_seed=0)
    estimator = next(e for e in FEDERATED if column.split()[-1] in name_of(e))
    estimator = clone(estimator).set_params(federation=Federation(**parts))
    if outcome == "refused":
        with pytest.raises(ValueError, match=r"exact sums|must be weighted|sends none"):
            estimator.fit(DATA.data, DATA.target, DATA.client_ids)
        return
    estimator.fit(DATA.data, DATA.target, DATA.client_ids)
    if column == "AFC":
        assert np.mean(estimator.predict(DATA.data) == DATA.target) > 0.8
    else:
        assert (estimator.ranking_[DATA.informative] <= 3).all()
    assert (estimator.privacy_spent_ is not None) == ("privacy" in parts)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"compression": Compression()}, "each client would keep other entries"),
        ({"clustering": Clustering(2, by="update")}, "cannot be formed by update"),
        ({"selection": RandomSelection()}, "difference of two totals"),
        ({"clustering": Clustering(2, every=2)}, "difference of two totals"),
        ({"selection": AdaptiveSelection(), "privacy": DifferentialPrivacy()}, "relevance"),
        ({"screening": Screening()}, "needs cluster totals"),
        ({"screening": Screening(), "clustering": Clustering(3)}, "needs 9 in a round"),
        ({"privacy": DifferentialPrivacy(min_contributors=7)}, "at least 7 clients"),
        ({"selection": RandomSelection(0.3), "privacy": DifferentialPrivacy()}, "but it has 2"),
    ],
)
def test_encryption_refuses_what_needs_single_uploads(parts, reason):
    with pytest.raises(ValueError, match=reason):
        MeanSelector(federation=Federation(encryption=SecureSum(), **parts)).fit(*toy_data())


def test_privacy_lets_the_encrypted_clients_change():
    parts = Federation(
        selection=RandomSelection(0.5), privacy=DifferentialPrivacy(), encryption=SecureSum()
    )
    selector = MeanSelector(n_rounds=4, federation=parts).fit(*toy_data())
    assert len({tuple(record["clients"]) for record in selector.history_}) > 1
    assert selector.privacy_spent_.contributors == 3


def test_the_smallest_cluster_sets_the_reported_contributors():
    clustering = Clustering(2, profiles={i: [float(i < 3)] for i in range(9)})
    parts = Federation(clustering=clustering, privacy=DifferentialPrivacy(), encryption=SecureSum())
    assert MeanSelector(federation=parts).fit(*toy_data(9)).privacy_spent_.contributors == 3


@pytest.mark.filterwarnings("ignore:Client")
def test_a_client_in_a_screened_total_stays_in_its_cluster():
    parts = Federation(
        clustering=Clustering(3, profiles={i: [i // 4] for i in range(12)}),
        screening=Screening(),
        encryption=SecureSum(),
        faults={0: Scaling(1000), 1: Failing(rounds=[1], step="unmask")},
        on_client_error="skip",
    )
    history = MeanSelector(n_rounds=2, federation=parts).fit(*toy_data(12)).history_
    assert [record["clients"] for record in history] == [list(range(4, 12))] * 2


def test_privacy_keeps_the_loss_at_home():
    parts = Federation(selection=AdaptiveSelection(relevance="loss"), privacy=DifferentialPrivacy())
    with pytest.raises(ValueError, match="no loss leaves a client"):
        MeanSelector(federation=parts).fit(*toy_data())


def test_an_encrypted_upload_that_failed_cannot_be_asked_for_again():
    X, Y, ids = toy_data(3)
    parts = Federation(encryption=SecureSum(), faults={1: Scaling(1e200)})
    run = build_run(MeanSelector(federation=parts), Setting(X.shape[1], 3), ["0", "1", "2"], 0)
    runtime = LocalRuntime(deal(run, Data(X, Y, check_client_ids(ids, len(X)))), 1)
    with pytest.raises(ClientError, match="overflow"):
        conduct(run.fresh(), runtime)
    again = Bundle(
        {0: Packet({"step": "mask", "round": 2, "counter": 2, "members": ["0", "1", "2"]})}
    )
    honest, failed = runtime.exchange({"0": again, "1": again}, None)
    assert isinstance(honest.answer, Packet)
    assert "answers no more" in str(failed.answer)
