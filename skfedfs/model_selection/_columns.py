"""Which stages get the sites' own columns, and what can be checked from that before any upload."""

from skfedfs.federation import Run
from skfedfs.preprocessing import FederatedImputer, FederatedScaler


def reads_own_columns(
    run: Run,
    index: int,
    through: tuple[type, ...] = (FederatedImputer, FederatedScaler),
    *,
    indicators: bool = False,
) -> bool:
    """Tell whether a stage gets all the run's columns, by way of these steps alone.

    It may get no others, except with `indicators` those that an imputer appends.
    """
    while (after := run.stages[index].after) is not None:
        step, index = run.stages[after].estimator, after
        appends = isinstance(step, FederatedImputer) and step.add_indicator
        if not isinstance(step, through) or (appends and not indicators):
            return False
    return True


def check_columns(run: Run) -> None:
    """Raise if a step's parameters do not fit the columns, before earlier steps upload."""
    for index, stage in enumerate(run.stages):
        if not stage.local and reads_own_columns(run, index):
            stage.estimator.check_columns(run.first_setting(index))
