"""What the coordinator wants fitted, the run that each party builds of it, and its file."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from skfedfs._config import from_config, to_config
from skfedfs._targets import TargetFormat
from skfedfs._writing import write_text
from skfedfs.federation import MIN_CLIENTS, Run, Setting, draw_seed
from skfedfs.model_selection import reads_own_columns
from skfedfs.preprocessing import FederatedImputer, FederatedScaler
from skfedfs.selectors import BaseSelector
from skfedfs.sites._columns import are_names
from skfedfs.sites._keys import FilePath, located
from skfedfs.sites._policy import plan_across_sites
from skfedfs.sites._protection import remedy, with_contributors, with_secure_sum
from skfedfs.sites._rare import narrow_parameters
from skfedfs.tables import match, read_dictionary

_FORMAT, _VERSION = "skfedfs-job", 3


@dataclass(frozen=True)
class Job:
    """What the coordinator wants fitted.

    `dictionary` is a data dictionary's path or content. With `whole_groups`, each selector that
    has no `feature_groups` keeps or drops the 0/1 columns of one categorical column together.
    `report` is a path on the machine of the ServerApp, and goes to no site. With
    `encryption="auto"`, three sites or more use a secure sum in each step that has no encryption.
    """

    estimator: Any
    feature_names: Sequence[str] | None = None
    label_names: Sequence[str] | None = None
    multiclass: bool = False
    dictionary: Any = None
    whole_groups: bool = False
    report: str | None = None
    encryption: str = "auto"

    def __post_init__(self) -> None:
        if self.encryption not in ("auto", "none"):
            raise ValueError(f"encryption must be 'auto' or 'none', not {self.encryption!r}.")
        if self.dictionary is not None:
            object.__setattr__(self, "dictionary", read_dictionary(self.dictionary).document)

    def adds_secure_sum(self, n_sites: int | None) -> bool:
        """Tell whether the default is what hides the uploads. An unknown number counts as many."""
        if self.encryption == "none" or (n_sites or MIN_CLIENTS) < MIN_CLIENTS:
            return False
        steps = outline(clone(self.estimator), 0, self.multiclass).federations
        return any(each.encryption is None for each in steps)

    def protected(self, n_sites: int | None) -> Any:
        """Return the estimator as so many sites fit it."""
        return with_secure_sum(self.estimator) if self.adds_secure_sum(n_sites) else self.estimator

    def check(self, n_sites: int | None) -> Run:
        """Raise now whatever can be known without the sites, and return the run in outline."""
        run = outline(clone(self.estimator), n_sites or 0, self.multiclass)
        if self.adds_secure_sum(n_sites):
            try:
                run = outline(with_secure_sum(self.estimator), n_sites or 0, self.multiclass)
                run.refuse_conflicts(n_sites or sys.maxsize)
            except ValueError as error:
                raise ValueError(f"{error} {remedy()}") from None
        to_config(seeded(self.estimator, lambda state: 0))
        for what, names in [("feature", self.feature_names), ("label", self.label_names)]:
            if names is not None and (isinstance(names, str) or not are_names(list(names))):
                raise ValueError(f"The {what} names must be a list of distinct strings.")
        if self.whole_groups:
            _ungrouped_selectors(run)
        return run


def outline(estimator: Any, n_sites: int = 0, multiclass: bool = False) -> Run:
    """Build a run before its columns and sites are known: its steps do not depend on them."""
    sites = [f"site {number + 1}" for number in range(n_sites)]
    return plan_across_sites(estimator, Setting(1000, 2, multiclass), sites, 0)


def agreed_run(estimator: Any, agreed: dict[str, Any], dictionary: dict[str, Any] | None) -> Run:
    """Build the run, as every party does, from the facts that come with the greeting."""
    sites, features = list(agreed["sites"]), agreed["features"]
    target = TargetFormat.named(agreed["labels"], agreed["multiclass"])
    if (most := agreed.get("contributors")) is not None:
        estimator = with_contributors(estimator, most)
    run = plan_across_sites(estimator, setting_of(agreed), sites, agreed["seed"], target)
    if "counted" in agreed:
        narrow_parameters(run, agreed["counted"]["features"])
    if (groups := agreed.get("groups")) is not None:
        for selector in _ungrouped_selectors(run):
            selector.set_params(feature_groups=groups)
    if dictionary is not None and run.private:
        for index, stage in enumerate(run.stages):
            unbounded = isinstance(step := stage.estimator, FederatedScaler) and step.bounds is None
            if unbounded and reads_own_columns(run, index, (FederatedImputer,)):
                step.set_params(bounds=_ranges(dictionary, features))
    return run


def setting_of(agreed: dict[str, Any]) -> Setting:
    """Return the public facts that the coordinator sends with its greeting."""
    features = tuple(agreed["features"])
    return Setting(
        len(features),
        len(agreed["labels"]),
        agreed["multiclass"],
        feature_names=features,
        unrecorded=agreed.get("unrecorded") is True,
        sparse=agreed.get("sparse") is True,
        weighted=agreed.get("weighted") is True,
    )


def _ungrouped_selectors(run: Run) -> list[Any]:
    found = []
    for index, stage in enumerate(run.stages):
        step = stage.estimator
        if isinstance(step, BaseSelector) and step.get_params().get("feature_groups", 0) is None:
            if not reads_own_columns(run, index, indicators=True):
                raise ValueError(
                    f"Groups cannot be kept whole in step {stage.name!r}, since a step before it "
                    "changes the columns. Leave that step out, or give feature_groups yourself."
                )
            found.append(step)
    return found


def _ranges(dictionary: dict[str, Any], features: list[str]) -> list[list[float]] | None:
    """Return the declared range of each feature, or None if none has one."""
    declared = read_dictionary(dictionary)
    places = [-1 if at is None else at for at in match(features, declared.feature_names)]
    low, high = np.c_[np.array(declared.bounds), [-np.inf, np.inf]][:, places]
    limits = np.where(low < high, [low, high], [[-np.inf], [np.inf]])
    return limits.tolist() if np.isfinite(limits).any() else None


def seeded(estimator: Any, draw: Callable[[Any], int] = draw_seed) -> Any:
    """Return a clone with an integer for every random state that is a generator."""
    states = {
        name: draw(value)
        for name, value in estimator.get_params().items()
        if isinstance(value, np.random.RandomState)
    }
    return clone(estimator).set_params(**states)


def save_job(job: Job, path: FilePath) -> None:
    """Write the file that the ServerApp reads."""
    head = {"format": _FORMAT, "version": _VERSION}
    document = head | vars(job) | {"estimator": to_config(job.estimator)}
    write_text(path, json.dumps(document, indent=1) + "\n")


def load_job(path: FilePath) -> Job:
    """Read the file that `save_job` wrote, in this version or an earlier one."""
    try:
        document = json.loads(located(path).read_bytes())
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.pop("format", None) != _FORMAT:
        raise ValueError(f"{path} is not a job, as `skfedfs job` writes it.")
    if (version := document.pop("version", None)) not in (1, 2, _VERSION):
        raise ValueError(f"The job {path} has format version {version!r}. Upgrade skfedfs.")
    if document.keys() - Job.__dataclass_fields__ or isinstance(document.get("dictionary"), str):
        raise ValueError(f"The job {path} is damaged.")
    if version < _VERSION:  # such a job named all the protection that it had
        document["encryption"] = "none"
    return Job(**document | {"estimator": from_config(document.get("estimator"))})
