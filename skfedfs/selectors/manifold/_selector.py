"""What the two published selectors share: the choice between the open and the private route."""

from abc import abstractmethod
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, TypeVar

from skfedfs._validation import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions
from skfedfs.federation import Method, Setting
from skfedfs.selectors._base import BaseFederatedSelector
from skfedfs.selectors.manifold._disclosure import DISCLOSURE
from skfedfs.selectors.manifold._method import ScoreMethod
from skfedfs.selectors.manifold._private import BlockVotes

COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")
UNIT = Interval(Real, 0, 1, closed="both")
_SEVERAL = Interval(Integral, 2, None, closed="left")

T = TypeVar("T")


class PublishedSelector(BaseFederatedSelector):
    """A selector whose clients upload scores, and which votes in blocks under privacy."""

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "n_rounds": [COUNT],
        "sparsity": [StrOptions({"auto"}), NON_NEGATIVE],
        "sparsity_share": [POSITIVE],
        "label_weight": [NON_NEGATIVE],
        "max_rows": [_SEVERAL, None],
        "scale": [StrOptions({"auto", "standard", "range"}), None],
        "block_size": [_SEVERAL],
        "block_sparsity_share": [POSITIVE],
    }

    nests = keeps_dtype = takes_unrecorded = True
    disclosure = DISCLOSURE

    block_size: int
    block_sparsity_share: float

    @abstractmethod
    def _make_scorer(self, **given: Any) -> ScoreMethod:
        """Build the open method, from `given` and the parameters."""

    def _make_method(self, setting: Setting) -> Method:
        # The ranking applies these afterwards. A wrong name should fail before any round.
        self._n_picks(self._grouping_for(setting.n_features, setting.feature_names))
        facts = {name: getattr(setting, name) for name in ("n_features", "n_labels", "unrecorded")}
        if setting.mechanism is None:
            return self._make_scorer(**facts)
        scorer = self._make_scorer(**facts, sparsity_share=self.block_sparsity_share)
        return BlockVotes(scorer, self.block_size, setting.mechanism)

    def _build(self, kind: type[T], **given: Any) -> T:
        """Build a dataclass, taking each field that is not given from the parameter of its name."""
        names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        return kind(**{name: getattr(self, name) for name in names if name not in given}, **given)
