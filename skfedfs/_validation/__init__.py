"""The checks on input and on parameters that every estimator shares."""

from numbers import Integral, Real

# scikit-learn has no public home for these yet, so this is the one place that imports them.
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)

from skfedfs._validation._features import by_name, check_features
from skfedfs._validation._fit_input import (
    check_client_ids,
    check_fit_input,
    check_groups,
    check_splits,
    check_weights,
)
from skfedfs._validation._labels import check_labels

__all__ = [
    "COUNT",
    "NON_NEGATIVE",
    "POSITIVE",
    "SHARE",
    "HasMethods",
    "Interval",
    "RealNotInt",
    "StrOptions",
    "by_name",
    "check_client_ids",
    "check_features",
    "check_fit_input",
    "check_groups",
    "check_labels",
    "check_splits",
    "check_weights",
    "validate_params",
]

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="right")
