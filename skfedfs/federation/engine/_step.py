"""The contract of a step: what it declares, and the hooks through which a run fits it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import Any, Literal, Self

from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._halves import Arrays, Method, Setting


@dataclass(frozen=True)
class Disclosure:
    """What a step does and uploads, in plain words for a site's disclosure page.

    Attributes
    ----------
    does : str
        What the step is for, such as "chooses columns".
    sends : str
        What a site uploads for it without privacy noise, in one phrase.
    arrays : mapping of str to str
        What each uploaded array holds, by its name or a pattern such as ``"coef*"``.
    noisy_arrays : mapping of str to str
        The same for a private fit.
    """

    does: str
    sends: str
    arrays: Mapping[str, str] = field(default_factory=dict)
    noisy_arrays: Mapping[str, str] = field(default_factory=dict)

    def holds(self, name: str, noise: bool) -> str | None:
        """Return the words for an array, or None if there are none."""
        known = self.noisy_arrays if noise else self.arrays
        return next((words for each, words in known.items() if fnmatchcase(name, each)), None)


class Step(ABC):
    """What a federated selector, transformer or classifier declares about itself.

    Subclass one of the three base classes, which set most of these. :doc:`/guide/extending`
    explains the hooks.

    Attributes
    ----------
    role : {"transformer", "selector", "classifier", "evidence"}
        The step's place in a study. Evidence, such as scores, is added by a search.
    disclosure : Disclosure or None
        The words for what it uploads.
    budget_weight : float
        Its claim on a privacy budget that steps share: 1 for a transformer, 4 for a selector and 3
        for a classifier.
    takes_unrecorded : bool, default=False
        Whether Y may hold NaN, for a label that a row does not record.
    takes_weights : bool, default=False
        Whether rows may have weights. Its client half then gets them as the keyword `weights`.
    takes_groups : bool, default=False
        Whether its client half gets the keyword `groups`, if rows have any and there is no noise.
    fills_missing : bool, default=False
        Whether its output is free of NaN, though its input is not.
    nests : bool, default=False
        Whether `narrowed` gives what a new fit would, so that a search can share one fit.
    has_own_part : bool, default=False
        Whether each client completes the fitted step from its own rows, in `_own_part`.
    setting_ : Setting
        The public facts of the fit.
    """

    role: Literal["transformer", "selector", "classifier", "evidence"]
    disclosure: Disclosure | None = None
    budget_weight: float
    takes_unrecorded = False
    takes_weights = False
    takes_groups = False
    fills_missing = False
    nests = False
    has_own_part = False
    _own_parts: Mapping[str, Array] = MappingProxyType({})
    _home: str | None = None

    federation: Any
    random_state: Any
    verbose: int
    n_features_in_: int
    setting_: Setting

    @property
    def own_parts(self) -> dict[str, Array]:
        """Each client's own part, by its name. None is sent, so a coordinator's copy has none."""
        return dict(self._own_parts)

    @own_parts.setter
    def own_parts(self, parts: Mapping[str, Array]) -> None:
        self._own_parts = parts

    @property
    def home(self) -> str | None:
        """The client whose copy this is, and whose part therefore applies to every row."""
        return self._home

    @home.setter
    def home(self, client: str | None) -> None:
        self._home = client

    def parameters_per_label(self, setting: Setting) -> int:
        """Count the parameters of one label's model that the uploads would let anyone fit.

        A site holds this to its ``max_parameters_per_row``.
        """
        return 0

    def check_columns(self, setting: Setting) -> None:  # noqa: B027
        """Raise or warn if the parameters do not fit these columns, before anything is sent."""

    def source_columns(self) -> Array | None:
        """Return the input column behind each output column, or None if they are mixed."""
        return None

    def output_setting(self, setting: Setting) -> Setting:
        """Return the facts about what the fitted step makes of rows with this `setting`."""
        if self.role in ("classifier", "evidence"):
            return setting._of_probabilities()
        names = tuple(self.get_feature_names_out(setting.feature_names))  # type: ignore[attr-defined]
        return replace(
            setting, n_features=len(names), feature_names=setting.feature_names and names
        )

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return a fitted copy for fewer columns, if the step `nests`.

        `kept` is a selector's `n_features_to_select`, or a mask of a classifier's columns.
        """
        raise NotImplementedError

    def complete(self, client: str, X: Matrix, Y: Matrix, weights: Array | None = None) -> None:
        """Make a step that `has_own_part` this client's copy, from that client's training rows."""
        self.own_parts, self.home = {client: self._own_part(X, Y, weights)}, client

    @abstractmethod
    def _make_method(self, setting: Setting) -> Method:
        """Build the method from the parameters and `setting` alone, changing nothing."""

    @abstractmethod
    def _adopt(self, server: Any, setting: Setting) -> None:
        """Set the fitted attributes from the finished server half."""

    @abstractmethod
    def _export(self) -> Arrays:
        """Return the fitted result as finite float64 arrays, for sites and for saved files."""

    @abstractmethod
    def _import(self, arrays: Arrays, setting: Setting) -> None:
        """Set the fitted attributes from what `_export` gave; raise ValueError if it is amiss."""

    @abstractmethod
    def _apply(self, X: Matrix) -> Matrix:
        """Return checked float64 rows as transformed or, by a model, their probabilities."""

    def _own_part(self, X: Matrix, Y: Matrix, weights: Array | None) -> Array:
        """Return what a client with these training rows adds: one number for each label."""
        raise NotImplementedError

    def _begin(self, setting: Setting) -> None:
        """Set what follows from the facts alone, before `_adopt` or `_import`."""
        self.n_features_in_, self.setting_ = setting.n_features, setting
        self.own_parts, self.home = {}, None


def restore(step: Step, arrays: Arrays, setting: Setting) -> None:
    """Make `step` a fitted one, from the arrays that such a step exported."""
    step._begin(setting)
    step._import(arrays, setting)
