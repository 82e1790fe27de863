"""Changing the federation of every step of a job, for the protection that real sites get."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.base import BaseEstimator, clone

from skfedfs._advice import option
from skfedfs.federation import Federation, Planner, SecureSum, Step


def remedy() -> str:
    """Say how to do without the secure sum that nobody asked for."""
    return (
        "Three real sites or more use a secure sum by default. To let the coordinator read each "
        f"site's uploads instead, give {option('encryption', 'none')}."
    )


def with_secure_sum(estimator: Any) -> Any:
    """Return a clone in which each step without encryption has a secure sum."""

    def encrypt(federation: Federation) -> None:
        federation.encryption = federation.encryption or SecureSum()

    return _changed(estimator, encrypt)


def with_contributors(estimator: Any, most: int) -> Any:
    """Return a clone whose noise is shared among `most` sites, unless it says among how many."""

    def share(federation: Federation) -> None:
        if federation.encryption and (privacy := federation.privacy):
            privacy.min_contributors = privacy.min_contributors or most

    return _changed(estimator, share)


def _changed(estimator: Any, change: Callable[[Federation], None]) -> Any:
    estimator = clone(estimator)
    for owner in _owners(estimator):
        owner.federation = Federation() if owner.federation is None else owner.federation
        change(owner.federation)
    return estimator


def _owners(value: Any) -> Iterator[Any]:
    """Yield the estimators whose federation counts. A search's own overrules those of its steps."""
    if isinstance(value, Step | Planner):
        params = value.get_params(deep=False)  # type: ignore[union-attr]
        inner = list(_owners(params)) if params["federation"] is None else []
        yield from inner if any(each.federation for each in inner) else [value]
    elif isinstance(value, BaseEstimator):
        yield from _owners(value.get_params(deep=False))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _owners(item)
