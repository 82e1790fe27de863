"""Choosing the checks that apply to an estimator, and running them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import SkipTest

from sklearn.utils.estimator_checks import estimator_checks_generator

from skfedfs.federation import Step
from skfedfs.selectors import BaseSelector
from skfedfs.testing import _common, _federated, _selectors


def check_method(estimator: Any) -> dict[str, str]:
    """Run scikit-learn's checks and ours on a selector, a federated transformer or a model.

    They fit it some hundred times on small data, so give it a small budget of rounds.

    Parameters
    ----------
    estimator : estimator
        An unfitted instance, which is left as it is.

    Returns
    -------
    skipped : dict of str to str
        The checks that do not apply, such as that of differential privacy, each with the reason.

    Raises
    ------
    AssertionError
        If any check fails. It lists them all, and its cause is the first failure.

    Notes
    -----
    Besides scikit-learn's checks and those on untidy input, it requires that

    - the result is the same with threads, under secure aggregation, and when only `state` lasts
      between messages;
    - a failing client is named, or left out as if it had never been there;
    - the `disclosure`, if there is one, has words for every array that is uploaded;
    - `_import` gives back what `_export` gave, and refuses damaged arrays;
    - no extreme row moves a private upload further than its release states. Both uploads get the
      same `rng`, so a bound that holds only on average over the client's random choices fails.

    Examples
    --------
    >>> from skfedfs import FederatedForwardSelector
    >>> from skfedfs.testing import check_method
    >>> skipped = check_method(FederatedForwardSelector())  # doctest: +SKIP
    """
    skipped, failed = {}, {}
    for name, instance, check in _checks(estimator):
        try:
            check(instance)
        except SkipTest as reason:
            skipped[name] = str(reason)
        except Exception as error:
            failed[name] = error
    if failed:
        lines = [
            f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
            for name, error in failed.items()
        ]
        summary = "\n- ".join([f"{type(estimator).__name__} fails these checks:", *lines])
        raise AssertionError(summary) from next(iter(failed.values()))
    return skipped


def parametrize_with_checks(estimators: Iterable[Any]) -> Any:
    """Make a pytest test of each check that :func:`check_method` would run.

    Parameters
    ----------
    estimators : list of estimators
        Unfitted instances.

    Returns
    -------
    decorator : pytest.MarkDecorator
        It gives a test the arguments ``estimator`` and ``check``.

    Examples
    --------
    >>> from skfedfs import FederatedForwardSelector
    >>> from skfedfs.testing import parametrize_with_checks
    >>> @parametrize_with_checks([FederatedForwardSelector()])
    ... def test_my_method(estimator, check):
    ...     check(estimator)
    """
    import pytest

    cases = [
        pytest.param(instance, check, id=f"{type(estimator).__name__}-{name}")
        for estimator in estimators
        for name, instance, check in _checks(estimator)
    ]
    return pytest.mark.parametrize(("estimator", "check"), cases)


def _checks(estimator: Any) -> Iterator[tuple[str, Any, Callable[[Any], None]]]:
    if isinstance(estimator, type):
        raise TypeError(f"Give an instance, such as {estimator.__name__}(), and not the class.")
    for instance, check in estimator_checks_generator(estimator):
        function: Any = check
        while not hasattr(function, "__name__"):
            function = function.func
        yield function.__name__, instance, check
    modules = [_common]
    modules += [_selectors] * isinstance(estimator, BaseSelector)
    modules += [_federated] * isinstance(estimator, Step)
    for module in modules:
        for name, check in vars(module).items():
            if name.startswith("check_"):
                yield name, estimator, check
