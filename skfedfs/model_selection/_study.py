"""A whole study in one call."""

from numbers import Real
from typing import Any

from sklearn.pipeline import Pipeline

from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.federation import Federation
from skfedfs.model_selection._search import FederatedGridSearchCV
from skfedfs.selectors import FederatedForwardSelector


def make_study(
    n_features_to_select: Any = "auto",
    *,
    cv: Any = 5,
    federation: Federation | None = None,
    **selector_parameters: Any,
) -> FederatedGridSearchCV:
    """Return a study that selects features, fits a logistic model on them, and validates both.

    It takes a table as it is, in any units and with missing values. Both steps use curves, unless
    the table is sparse or the run private. A private study of a dense table starts with a scaler
    that also fills missing values.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or list of them, default="auto"
        How many features to keep, or several numbers to choose among by validation. "auto" keeps
        those that pass the selector's false discovery rate, which may be none. A private study
        cannot test that, and then keeps ten.
    cv : int, "clients" or splitter, default=5
        The folds, as for :class:`FederatedGridSearchCV`.
    federation : Federation, default=None
        Encryption, privacy and the other parts, for the whole study.
    **selector_parameters
        Passed to :class:`~skfedfs.FederatedForwardSelector`, such as `include` or `fdr`. The model
        follows its `terms` and `site_effects`, and the search its `n_jobs`, `random_state` and
        `verbose`.

    Returns
    -------
    study : FederatedGridSearchCV
        An unfitted search over a pipeline of the steps ``"select"`` and ``"classify"``.

    Examples
    --------
    >>> from skfedfs.datasets import make_federated_multilabel
    >>> from skfedfs.model_selection import make_study
    >>> data = make_federated_multilabel(600, 20, 4, n_informative=6, random_state=0)
    >>> study = make_study([2, 6], cv=3).fit(data.data, data.target, data.client_ids)
    >>> study.best_params_
    {'select__n_features_to_select': 6}
    """
    single = n_features_to_select is None or isinstance(n_features_to_select, str | Real)
    counts = [n_features_to_select] if single else list(n_features_to_select)
    if not counts:
        raise ValueError("n_features_to_select is empty. Give at least one number, or 'auto'.")
    given = selector_parameters
    parameters: dict[str, Any] = {"terms": "curves", **given}
    selector = FederatedForwardSelector(counts[0], **parameters)
    model = FederatedLogisticRegression(terms="linear" if selector.terms == "linear" else "curves")
    if "site_effects" in given:
        model.set_params(site_effects=given["site_effects"])
    return FederatedGridSearchCV(
        Pipeline([("select", selector), ("classify", model)]),
        {"select__n_features_to_select": counts},
        cv=cv,
        prepare=given.get("terms") != "curves",
        federation=federation,
        **{name: given[name] for name in ("n_jobs", "random_state", "verbose") if name in given},
    )
