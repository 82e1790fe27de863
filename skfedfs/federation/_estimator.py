"""What every federated estimator shares: its common parameters, and a fit in one process."""

import inspect
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._random import draw_seed
from skfedfs.federation.engine._step import Step
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.parts._part import require_parts
from skfedfs.federation.simulation._simulate import simulate


class SimulatedMixin:
    """Declares the common parameters, and fits with every client in this process."""

    __metadata_request__fit = {"client_ids": True}

    _parameter_constraints: dict[str, list[Any]] = {
        "federation": [Federation, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    federation: Federation | None
    n_jobs: int | None
    random_state: Any
    verbose: int

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the federation and its parts too, and return the estimator."""
        require_parts(self, params)
        return super().set_params(**params)  # type: ignore[misc]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give the pickle of an earlier release the defaults of the parameters that it lacks."""
        declared = inspect.signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        super().__setstate__(defaults | state)  # type: ignore[misc]

    def _checked_federation(self) -> Federation:
        federation = Federation() if self.federation is None else self.federation
        federation._check()
        return federation

    def _fit_locally(
        self, X: Matrix, Y: Matrix, clients: Mapping[Any, Array], multiclass: bool = False
    ) -> None:
        """Fit on checked input."""
        fitted = simulate(
            self,
            X,
            Y,
            clients,
            seed=draw_seed(self.random_state),
            multiclass=multiclass,
            feature_names=getattr(self, "feature_names_in_", None),
            n_jobs=self.n_jobs,
        )
        vars(self).update(vars(fitted))


class FederatedMixin(SimulatedMixin, Step):
    """An estimator that is one stage of a run."""
