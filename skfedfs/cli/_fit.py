"""Fitting loaded files in one process, as their sites would."""

import argparse
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from skfedfs._data import MISSING, Data
from skfedfs._rows import has_nan
from skfedfs._targets import TargetFormat
from skfedfs._validation import check_client_ids, check_groups, check_labels, check_weights
from skfedfs.federation import Setting, build_run, simulate, steps_of
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.preprocessing import FederatedScaler
from skfedfs.tables import listed


def fit_files(estimator: Any, data: Bunch, args: argparse.Namespace) -> Any:
    """Return `estimator` fitted on `data`, with the names and the reading options of the files."""
    X = sparse.csr_array(data.data) if sparse.issparse(data.data) else data.data
    facts = Setting(X.shape[1], 3, sparse=sparse.issparse(X))
    if has_nan(X) and not build_run(estimator, facts, [], 0).takes_gaps:
        raise ValueError("The features have missing values. Fill them with --impute.")
    searched = isinstance(estimator, FederatedGridSearchCV)
    whole = args.whole_groups is not False and bool(data.categories)
    for _, step in steps_of(estimator.estimator if searched else estimator):
        if whole and step.get_params().get("feature_groups", ()) is None:
            step.feature_groups = data.feature_groups.tolist()
        if args.epsilon is not None and isinstance(step, FederatedScaler) and step.bounds is None:
            step.bounds = data.bounds and [each.tolist() for each in data.bounds]

    Y = check_labels(data.target, unrecorded=True)[0]
    clients = check_client_ids(data.client_ids, X.shape[0])
    if args.multiclass and not np.all(Y.sum(axis=1) == 1):
        raise ValueError("--multiclass needs exactly one label in every row.")
    if is_classifier(estimator) and data.labels_from_tags and not args.multiclass:
        _warn_of_classes(Y, data)
    repeats = data.groups is not None and len(set(data.groups)) < X.shape[0]
    if repeats and args.epsilon is not None and not searched:  # which refuses
        warnings.warn(
            "Some patients have several rows, but the privacy guarantee is for single rows. Keep "
            "one row of each.",
            stacklevel=2,
        )
    rows = Data(
        X,
        Y,
        clients,
        tuple(data.feature_names),
        TargetFormat.named(data.target_names, args.multiclass),
        check_groups(data.groups, X.shape[0]),
        check_weights(data.sample_weight, X.shape[0]),
        {MISSING: data.n_dropped},
    )
    if type(estimator) is Pipeline:  # its own fit would make a run of each step
        result = simulate(estimator, rows, seed=args.seed, n_jobs=args.jobs)
    else:
        result = estimator.set_params(n_jobs=args.jobs).fit(rows)
    result.reading_, result.lacking_ = data.options, data.lacking
    result.site_files_ = data.site_files
    return result


def _warn_of_classes(Y: Any, data: Bunch) -> None:
    """Warn if a column that was read as tags seems to hold one class for each row."""
    counts = Y.sum(axis=1)
    if Y.shape[1] > 1 and np.all(counts <= 1):
        blank = int((counts == 0).sum())
        warnings.warn(
            f"No row has two of the labels {listed(data.target_names)}, yet each gets a model of "
            "its own"
            + (f", and the {blank} rows with an empty cell count as having none" if blank else "")
            + ". For one class per row, add --multiclass.",
            stacklevel=2,
        )
