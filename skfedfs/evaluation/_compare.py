"""Run selectors × data sets × splits × k."""

import os
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning
from tqdm.auto import tqdm

from skfedfs._validation import (
    COUNT,
    POSITIVE,
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from skfedfs._version import __version__
from skfedfs.evaluation import _inputs
from skfedfs.evaluation._checkpoint import Checkpoint
from skfedfs.evaluation._comparison import ALL_FEATURES, Comparison
from skfedfs.evaluation._measures import COSTS, check_metrics, higher_wins
from skfedfs.evaluation._nested import seeded
from skfedfs.evaluation._ranking import configure, is_reconstruction
from skfedfs.evaluation._scoring import CLASSIFIERS
from skfedfs.evaluation._split import PARTITIONS
from skfedfs.evaluation._tasks import Records, Task, run_tasks


@validate_params(
    {
        "selectors": [Mapping, list, tuple],
        "datasets": [Mapping],
        "seeds": [COUNT, "array-like"],
        "ks": [COUNT, Interval(RealNotInt, 0, 1, closed="right"), "array-like", Mapping, None],
        "preprocess": [HasMethods(["fit_transform", "transform"]), Mapping, None],
        "metrics": [str, list, tuple, Mapping, None],
        "cv": ["cv_object", StrOptions({"clients"})],
        "test_sets": [Mapping, None],
        "classifier": [StrOptions(set(CLASSIFIERS)), HasMethods(["fit", "predict", "get_params"])],
        "all_features": ["boolean"],
        "partition": [StrOptions(set(PARTITIONS)), callable],
        "n_clients": [COUNT],
        "alpha": [POSITIVE],
        "test_size": [Interval(RealNotInt, 0, 1, closed="neither")],
        "checkpoint": [str, os.PathLike, None],
        "on_error": [StrOptions({"warn", "raise"})],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=False,
)
def compare(
    selectors: Any,
    datasets: Mapping[str, Any],
    seeds: Any = 5,
    ks: Any = None,
    *,
    classifier: Any = "mlknn",
    preprocess: Any = None,
    metrics: Any = None,
    all_features: bool = True,
    partition: Any = "dirichlet",
    n_clients: int = 5,
    alpha: float = 0.5,
    test_size: float = 0.3,
    cv: Any = None,
    test_sets: Mapping[str, Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    on_error: str = "warn",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Comparison:
    """Compare feature selectors on shared splits.

    Each seed splits each data set into training and test rows, and deals the training rows out to
    clients. Each selector ranks the features once per split. For every k, a classifier is trained
    on the k best columns and scored on the test rows. The defaults are the protocol of the
    Fed-AGFDO paper.

    Every estimator whose ``fit`` takes ``client_ids`` gets them, also inside a pipeline or a
    search. The others see the pooled training rows.

    Parameters
    ----------
    selectors : dict of str to estimator, or list of estimators
        A list is named by class. Once fitted, a selector needs ``ranking_`` (1 is best),
        ``scores_``, ``feature_importances_`` or ``coef_``. A pipeline ranks by its last selector,
        and a search such as ``GridSearchCV`` by its best estimator. Every ``random_state`` is set
        to the seed, or in later folds to a number drawn from it, and the selector's
        ``n_features_to_select`` to the largest k.

    datasets : dict of str to data
        Each is a Bunch with ``data`` and ``target``, a pair ``(X, Y)``, or ``(X, Y, client_ids)``.
        Given ``client_ids``, in a Bunch too, those clients are kept instead of simulating others.

    seeds : int or list of int, default=5
        The seeds, or how many, counting from 0.

    ks : int, float, list of those, or dict by data set, default=None
        How many features to keep: counts, or shares up to 1.0. The default is ten even steps up
        to 100, or up to the number of features if that is smaller.

    classifier : str or estimator, default="mlknn"
        ``"mlknn"`` trains :class:`~skfedfs.MLkNN` on the pooled training rows.
        ``"per_client_mlknn"`` trains one per client, and averages their metrics by row count.
        ``"binary_relevance"``, ``"classifier_chain"`` and ``"label_powerset"`` are
        scikit-multilearn's, over a logistic regression on standardised columns. An estimator must
        take a label matrix, and have ``predict_proba`` or ``decision_function``.

    preprocess : transformer, or dict by data set, default=None
        Fitted on the training rows of each split. Selectors and classifier see its output, so X
        may hold whatever it takes, such as missing values or text.

    metrics : str, list of str, or dict of str to str or scorer, default=None
        Names from :mod:`skfedfs.metrics`, names of scikit-learn's scorers, or scorers as from
        :func:`~sklearn.metrics.make_scorer`, which are given a label matrix. The default is the
        papers' six, which leaves out ``"one_error"``.

    all_features : bool, default=True
        Whether to score the classifier on every column too, as ``"All features"``.

    partition : {"dirichlet", "label_frequency", "even"} or callable, default="dirichlet"
        The partitioner from :mod:`skfedfs.partition`, or a function
        ``f(Y, n_clients, random_state)`` that returns ids.

    n_clients : int, default=5
        Number of simulated clients.

    alpha : float, default=0.5
        Concentration of the two skewed partitioners.

    test_size : float, default=0.3
        Share of the rows that is held out.

    cv : int, "clients", splitter, list of (train, test), or dict by data set, default=None
        Folds, in place of `test_size`: so many, shuffled by each seed; each of the data's own
        clients in turn; or those of a splitter, which gets the clients as its groups. A splitter
        keeps its own ``random_state``, and gets each seed if it has none.

    test_sets : dict of str to data, default=None
        Fixed test rows for the data sets of these names, which are then all used for training.

    checkpoint : path, default=None
        A file that keeps each finished run. A later call reuses the runs whose data, protocol,
        seed, selector (class and parameters) and version of skfedfs are the same.

    on_error : {"warn", "raise"}, default="warn"
        With ``"warn"``, a run that fails is listed in the result's ``failures`` and the others go
        on.

    n_jobs : int, default=None
        Number of runs at once; -1 uses every core. Each run has one BLAS thread. Runs go to the
        back end of :func:`joblib.parallel_config`, by default to processes.

    verbose : int, default=0
        Above 0, show a progress bar.

    Returns
    -------
    comparison : Comparison
        The tidy table and the rankings, with tests and exports.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest, chi2
    >>> from skfedfs.datasets import load_digit_segments
    >>> from skfedfs.evaluation import compare
    >>> data = {"digits": load_digit_segments()}
    >>> result = compare({"chi2": SelectKBest(chi2)}, data, seeds=1, ks=[5, 20])
    >>> result.table[["dataset", "selector", "seed", "k"]]
      dataset      selector  seed   k
    0  digits          chi2     0   5
    1  digits          chi2     0  20
    2  digits  All features     0  64
    """
    named, seeds = _inputs.check_selectors(selectors), _inputs.check_seeds(seeds)
    scorers, test_sets = check_metrics(metrics), test_sets or {}
    if not datasets or ("data" in datasets and "target" in datasets):
        raise ValueError('datasets must map names to data sets, as in {"mine": (X, Y)}.')
    if isinstance(ks, Mapping) and (absent := [name for name in datasets if name not in ks]):
        raise ValueError(f"ks has no entry for the data sets {absent}.")
    for option, value in {"preprocess": preprocess, "cv": cv, "test_sets": test_sets}.items():
        if isinstance(value, Mapping) and (odd := [name for name in value if name not in datasets]):
            raise ValueError(f"{option} names {odd}, but the data sets are {list(datasets)}.")
    _inputs.warn_if_ids_are_lost([named, preprocess, classifier])
    if isinstance(cv, Iterable) and not isinstance(cv, str | Mapping):
        cv = list(cv)  # a generator would serve only the first data set
    protocol = {"test_size": test_size, "partition": partition}
    protocol |= {"n_clients": n_clients, "alpha": float(alpha)}
    keys = ["dataset", "selector", "seed", *(["fold"] if cv is not None else [])]

    tasks, described, fixed = {}, {}, []
    for name, given in datasets.items():
        transformer = _own(preprocess, name)
        own = protocol if transformer is None else protocol | {"preprocess": transformer}
        try:
            folds = _inputs.check_folds(given, test_sets.get(name), _own(cv, name), own, seeds)
            # A protocol that cannot work should stop the call now, not fail every run.
            width = folds[0].split().X_train.shape[1]
            own_ks = _inputs.check_ks(_own(ks, name), name, width)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Data set {name!r}: {error}") from error
        data, rows = folds[0].data, {(fold.number, fold.key) for fold in folds}
        if folds[0].rows is not None and len(seeds) > 1 and len(rows) * len(seeds) == len(folds):
            fixed.append(name)
        clients = data.protocol.get("n_clients", "its own")
        described[name] = [len(data.Y), width, data.Y.shape[1], clients, own_ks]
        for label, selector in (named | ({ALL_FEATURES: None} if all_features else {})).items():
            for fold in folds:
                state = fold.random_state
                model = classifier if isinstance(classifier, str) else seeded(classifier, state)
                if selector is None:
                    task = Task(fold, None, [width], model, scorers)
                else:
                    task = Task(fold, configure(selector, state, own_ks), own_ks, model, scorers)
                tasks[(name, label, fold.seed, fold.number)[: len(keys)]] = task

    store = Checkpoint(checkpoint)
    errors = _run(tasks, store, n_jobs, on_error == "warn", verbose)
    settings = {"skfedfs": __version__, "seeds": seeds, "classifier": classifier, **protocol}
    options = {"preprocess": preprocess, "cv": _describe(cv), "test_sets": list(test_sets) or None}
    options["same_rows_for_every_seed"] = fixed or None
    settings |= {option: value for option, value in options.items() if value is not None}
    columns = ["rows", "features", "labels", "clients", "ks"]
    return Comparison(
        table=_table(tasks, store.records, keys, [*scorers, *COSTS]),
        rankings={
            run: np.argsort(store.records[task.fit_key]["order"]) + 1
            for run, task in tasks.items()
            if task.fit_key in store.records
        },
        failures=pd.DataFrame(
            [(*run, errors[run]) for run in tasks if run in errors], columns=[*keys, "error"]
        ),
        datasets=pd.DataFrame.from_dict(described, orient="index", columns=columns),
        settings=settings,
        metrics={name: higher_wins(scorer) for name, scorer in scorers.items()},
    )


def _own(option: Any, name: str) -> Any:
    return option.get(name) if isinstance(option, Mapping) else option


def _describe(cv: Any) -> Any:
    """Keep lists of row numbers out of the settings, which a report prints."""
    if isinstance(cv, Mapping):
        return {name: _describe(own) for name, own in cv.items()}
    return "given rows" if isinstance(cv, Iterable) and not isinstance(cv, str) else cv


def _run(
    tasks: dict[Any, Task], store: Checkpoint, n_jobs: int | None, catch: bool, verbose: int
) -> dict[Any, str]:
    """Fill `store` with what it lacks, and return the error of each run that failed."""
    todo = {run: task for run, task in tasks.items() if not task.is_done(store.records)}
    if todo and store.n_damaged:
        warnings.warn(
            f"The checkpoint {store.path} has damaged or unfinished lines ({store.n_damaged}). "
            "They are not used, and any run that needs one is done again.",
            stacklevel=4,
        )
    errors, done = {}, len(tasks) - len(todo)
    with tqdm(
        desc="compare", total=len(tasks), initial=done, unit="run", disable=not verbose
    ) as bar:
        for run, records, error in run_tasks(todo, store.records, n_jobs, catch):
            store.add(records)
            if error is not None:
                errors[run] = error
                bar.set_postfix(failed=len(errors))
            bar.update()
    if errors:
        dataset, selector, seed, *_ = first = next(run for run in tasks if run in errors)
        warnings.warn(
            f"{len(errors)} of {len(tasks)} runs failed; the result's failures lists them. The "
            f"first is {selector!r} on {dataset!r}, seed {seed}. {errors[first]}",
            FitFailedWarning,
            stacklevel=4,
        )
    return errors


def _table(
    tasks: dict[Any, Task], records: Records, keys: list[str], quantities: list[str]
) -> pd.DataFrame:
    rows = []
    for run, task in tasks.items():
        shared = dict(zip(keys, run, strict=True)) | records.get(task.fit_key, {})
        shared.pop("order", None)
        shared["reconstruction"] = task.selector is not None and is_reconstruction(task.selector)
        done = task.is_done(records)
        for k in task.ks:
            scores = records[task.score_key(k, records)] if done else {}
            rows.append({**shared, "k": k, **scores})
    table = pd.DataFrame(rows, columns=[*keys, "k", *quantities, "reconstruction"])
    return table.astype(dict.fromkeys(quantities, float))
