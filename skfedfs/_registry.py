"""The one list of methods: what a job may name, a policy allow and the command line offer.

Other packages add to it through the entry point group ``skfedfs.methods``. No class is imported
until it is asked for.
"""

from collections.abc import Container
from dataclasses import dataclass
from importlib import import_module
from typing import Any

GROUP = "skfedfs.methods"


@dataclass(frozen=True)
class Entry:
    """A method's short name, where its class lives, and its place in a study."""

    name: str
    module: str
    attribute: str
    #: "preparation", "selector", "model", "local model", "search" or, from elsewhere, "outside".
    kind: str

    @property
    def key(self) -> str:
        """What a stored configuration calls the class."""
        return f"{self.module}:{self.attribute}" if self.kind == "outside" else self.attribute

    def load(self) -> Any:
        """Import the class."""
        return getattr(import_module(self.module), self.attribute)


BUILT_IN = {
    entry.name: entry
    for entry in [
        Entry("forward", "skfedfs.selectors", "FederatedForwardSelector", "selector"),
        Entry("agfdo", "skfedfs.selectors", "FederatedAGFDOSelector", "selector"),
        Entry("hbcpso", "skfedfs.selectors", "FederatedHBCPSOSelector", "selector"),
        Entry("afc", "skfedfs.classifiers", "FederatedAFCClassifier", "model"),
        Entry("mlknn", "skfedfs.classifiers", "MLkNN", "local model"),
        Entry("logistic", "skfedfs.classifiers", "FederatedLogisticRegression", "model"),
        Entry("impute", "skfedfs.preprocessing", "FederatedImputer", "preparation"),
        Entry("scale", "skfedfs.preprocessing", "FederatedScaler", "preparation"),
        Entry("search", "skfedfs.model_selection", "FederatedGridSearchCV", "search"),
    ]
}

#: The classes of `skfedfs.baselines`. They are for comparisons, and no site runs them.
BASELINES = {
    "random": "RandomSelector",
    "org": "OriginalOrderSelector",
    "ml-copras": "MLCOPRASSelector",
    "fmlfs": "FMLFSSelector",
    "fuzzy-fmfs": "FuzzyFMFSSelector",
    "fedcmfs": "FedCMFSSelector",
    "election": "FeatureElectionSelector",
    "ssfmlfs": "SSFMLFSSelector",
    "glfs": "GLFSSelector",
    "lrdg": "LRDGSelector",
    "pdmfs": "PDMFSSelector",
    "moead": "MOEADSelector",
    "nsga3": "NSGA3Selector",
}


def names(*kinds: str) -> list[str]:
    """List the package's own methods of these kinds."""
    return [name for name, entry in BUILT_IN.items() if entry.kind in kinds]


def entries() -> dict[str, Entry]:
    """Return the package's own methods, and those of other installed packages."""
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    outside = {
        point.name: Entry(point.name, point.module, point.attr, "outside")
        for point in entry_points(group=GROUP)
    }
    return BUILT_IN | {name: entry for name, entry in outside.items() if name not in BUILT_IN}


def named(name: str) -> Entry | None:
    """Look a method up by its short name."""
    return BUILT_IN.get(name) or entries().get(name)


def build(name: str) -> Any:
    """Return the method or baseline of this short name, with its default parameters."""
    if name in BASELINES:
        return getattr(import_module("skfedfs.baselines"), BASELINES[name])()
    if (entry := named(name)) is None:
        raise ValueError(f"There is no method {name!r}.")
    return entry.load()()


def find(key: str, allowed: Container[str] | None = None) -> Entry | None:
    """Look a class up by its key. With `allowed`, an outside method must be named there."""
    for entry in (entries() if ":" in key else BUILT_IN).values():
        if entry.key == key and (
            entry.kind != "outside" or allowed is None or entry.name in allowed
        ):
            return entry
    return None


def entry_of(estimator: Any) -> Entry | None:
    """Return the entry of exactly this estimator's class, if it has one."""
    cls = type(estimator)
    ours = cls.__module__.startswith("skfedfs.")
    for entry in (BUILT_IN if ours else entries()).values():
        if entry.attribute == cls.__name__ and entry.load() is cls:
            return entry
    return None
