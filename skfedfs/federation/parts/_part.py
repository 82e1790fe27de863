"""The base of `Federation` and of everything that goes into it."""

from typing import Any, Self

from sklearn.base import BaseEstimator


def require_parts(owner: Any, params: dict[str, Any]) -> None:
    """Refuse a nested name, such as ``compression__bits``, whose part is None."""
    current = owner.get_params(deep=False) | params
    for key in params:
        part, nested, _ = key.partition("__")
        if nested and current.get(part, "unknown") is None:
            raise ValueError(
                f"Cannot set {key}, since {part} is None in this {type(owner).__name__}. "
                f"Give it a {part} first."
            )


class Part(BaseEstimator):
    """A bundle of declared parameters that `clone` and a grid search can reach into.

    A part holds no state of a fit, so one instance may serve many fits at once.
    """

    _parameter_constraints: dict[str, list[Any]] = {}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of nested parts too, and return the instance."""
        require_parts(self, params)
        return super().set_params(**params)

    def _check(self) -> None:
        """Raise ValueError, before a fit starts, if the parameters cannot work."""
        self._validate_params()
