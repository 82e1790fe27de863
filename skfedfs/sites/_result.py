"""Making the result that reaches a site its own copy, if it is that of the job it answered."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skfedfs._config import to_config
from skfedfs.federation import Fold, Host, Run
from skfedfs.io import SavedSelection, make_own, steps_in
from skfedfs.sites._rare import n_categories_left_out, n_left_out
from skfedfs.sites._refusal import RefusedError


def adopt_result(
    result: Any, job: dict[str, Any], host: Host, data: Bunch, log: Callable[[str], None]
) -> None:
    """Check `result`, and add what never leaves this site, such as its own intercepts."""
    host.recall()
    # A site that was lost on the way holds results of a start that the others have given up.
    took_part = any(host.name in each["clients"] for each in getattr(result, "history_", ()))
    _check(result, job, host.run if took_part else host.run.fresh())
    result.lacking_, result.reading_ = job["lacking"], dict(data.get("options", {}))
    result.site_files_, result.n_too_rare_ = data.get("site_files", []), n_left_out(job)
    result.simulated_, result.n_other_categories_ = False, n_categories_left_out(data, job)
    try:
        if took_part:
            host.run.at_client(result, host)
        make_own(result, host.name, host.data)
    except Exception as error:  # it reads the rows, so the coordinator must not see it fail
        log(f"The result lacks this site's own part: {type(error).__name__}: {error}")


def _check(result: Any, job: dict[str, Any], run: Run) -> None:
    """Refuse a result with other names or steps, or at odds with what this site was told before."""
    steps = steps_in(result)
    if list(getattr((steps or [result])[0], "feature_names_in_", ())) != job["features"]:
        raise RefusedError("the result is about other columns than the job")
    if list(getattr(result, "label_names_", job["labels"])) != job["labels"]:
        raise RefusedError("the result is about other labels than the job")
    if (getattr(result, "privacy_spent_", None) is not None) != run.private:
        raise RefusedError("the result misstates whether the run was private")
    if isinstance(result, SavedSelection):
        fits = result.selector_.get("class") == to_config(run.estimator)["class"]
    else:
        followed = {stage.after for stage in run.stages}
        refits = {i for i, s in enumerate(run.stages) if s.fold == Fold() and s.owner is None}
        ends = refits - followed
        fits = type(result) is type(run.estimator) and (
            any(_leads_to(steps, run, end) for end in ends) or not (steps or ends)
        )
    if not fits:
        raise RefusedError("the steps of the result are not those that this site took part in")


def _leads_to(steps: list[Any], run: Run, index: int | None) -> bool:
    """Tell whether `steps` are the stages that end in `index`."""
    for step in reversed(steps):
        if index is None:
            return False
        stage = run.stages[index]
        fitted_in = index if stage.source is None else stage.source
        expected = _config(run.stages[fitted_in].estimator)
        if stage.source is not None:
            expected["params"]["n_features_to_select"] = stage.estimator.n_features_to_select
        if _config(step) != expected:
            return False
        if fitted_in in run.fitted:
            known, given = run.step(index)._export(), step._export()
            if not all(np.array_equal(array, given[name]) for name, array in known.items()):
                return False
        index = stage.after
    return index is None


def _config(step: Any) -> dict[str, Any]:
    return to_config(step, lasting=True)
