"""The steps of a study pass scikit-learn's checks, and take a federation."""

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from step_helpers import draw

from skfedfs import FederatedImputer, FederatedLogisticRegression, FederatedScaler, MLkNN
from skfedfs.federation import Compression, Federation, SecureSum, federate
from skfedfs.model_selection import FederatedGridSearchCV


@parametrize_with_checks(
    [
        FederatedImputer("median", add_indicator=True),
        FederatedScaler(robust=True, clip=3),
        FederatedGridSearchCV(FederatedLogisticRegression(), {}, cv=2, references=False),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_federate_reaches_every_federated_step_of_a_clone():
    pipe = make_pipeline(FederatedImputer(), FederatedScaler(), MLkNN())
    secure = federate(pipe, Federation(encryption=SecureSum()))
    assert [type(step.federation.encryption) for step in secure[:2]] == [SecureSum] * 2
    assert pipe[0].federation is None
    search = federate(FederatedGridSearchCV(pipe, {}), Federation(timeout=3))
    assert search.federation.timeout == 3
    with pytest.raises(ValueError, match="no federated step"):
        federate(MLkNN(), Federation())
    with pytest.raises(ValueError, match="lossy"):
        federate(pipe, Federation(compression=Compression())).fit(*draw(0)[:2])
