"""One federation, and one privacy budget, for every step of a pipeline."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy._budget import composed, portion
from skfedfs.federation.privacy._differential import PrivacySpent


def federate(estimator: Any, federation: Federation) -> Any:
    """Return a clone of `estimator` with `federation` on every federated step.

    A privacy budget is for all steps together. Each gets a smaller ε, and these compose exactly to
    the one given. :doc:`/guide/privacy` lists the shares.

    Parameters
    ----------
    estimator : estimator
        A federated estimator, a ``Pipeline`` with some, or a search.
    federation : Federation
        Privacy, encryption and the other options.

    Returns
    -------
    estimator : estimator
        An unfitted clone.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfedfs import FederatedForwardSelector, FederatedScaler
    >>> from skfedfs.federation import Federation, SecureSum, federate
    >>> pipe = make_pipeline(FederatedScaler(), FederatedForwardSelector(5))
    >>> federate(pipe, Federation(encryption=SecureSum()))[0]
    FederatedScaler(federation=Federation(encryption=SecureSum()))
    """
    if not isinstance(federation, Federation):
        raise TypeError(f"federation must be a Federation, not a {type(federation).__name__}.")
    params = estimator.get_params()
    owners = [name.removesuffix("federation") for name in params if _names_a_federation(name)]
    # A search hands its own federation on to the steps inside it.
    outermost = [a for a in owners if not any(a != b and a.startswith(b) for b in owners)]
    if not outermost:
        raise ValueError(f"This {type(estimator).__name__} has no federated step.")
    weights = {a: params.get(a.removesuffix("__"), estimator).budget_weight for a in outermost}
    parts = {
        f"{owner}federation": portion(federation, weight / sum(weights.values()), place)
        for place, (owner, weight) in enumerate(weights.items())
    }
    return clone(estimator).set_params(**parts)


def total_privacy_spent(estimator: Any) -> PrivacySpent | None:
    """Return the guarantee that all steps of a fitted pipeline together gave each row.

    Parameters
    ----------
    estimator : estimator
        A fitted ``Pipeline``, or any estimator with a `privacy_spent_`.

    Returns
    -------
    spent : PrivacySpent or None
        None if no step added noise.

    Raises
    ------
    ValueError
        If some steps added noise, and another learnt from the rows without any.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfedfs import FederatedAFCClassifier, FederatedForwardSelector
    >>> from skfedfs.datasets import make_federated_multilabel
    >>> from skfedfs.federation import DifferentialPrivacy, Federation
    >>> from skfedfs.federation import federate, total_privacy_spent
    >>> data = make_federated_multilabel(4000, 20, random_state=0)
    >>> pipe = make_pipeline(FederatedForwardSelector(5), FederatedAFCClassifier())
    >>> pipe = federate(pipe, Federation(privacy=DifferentialPrivacy(epsilon=2.0)))
    >>> total_privacy_spent(pipe.fit(data.data, data.target)).epsilon
    2.0
    """
    steps = _learning_steps(estimator)
    parts = [spent for step in steps if (spent := getattr(step, "privacy_spent_", None))]
    if not parts:
        check_is_fitted(estimator)
        return None
    for step in steps:
        if getattr(step, "privacy_spent_", None) is None:
            raise ValueError(
                f"{type(step).__name__} learns from the rows without noise, so no guarantee covers "
                "the whole pipeline. Ask for the steps before it, as in pipeline[:-1]."
            )
    return composed(parts)


def _learning_steps(estimator: Any) -> list[Any]:
    if estimator is None or estimator == "passthrough":
        return []
    if isinstance(estimator, Pipeline) and not hasattr(estimator, "privacy_spent_"):
        return [each for _, step in estimator.steps for each in _learning_steps(step)]
    return [estimator] if get_tags(estimator).requires_fit else []


def _names_a_federation(name: str) -> bool:
    return name.rpartition("__")[2] == "federation"
