"""The parts of docstrings that estimators share."""

from typing import TypeVar

T = TypeVar("T")

_PARTS = {
    "{common_parameters}": """federation : Federation, default=None
        What happens between clients and server. Exact sums rule out compression, screening and
        client selection.
    n_jobs : int, default=None
        How many clients work at once. None means 1, and -1 all cores.
    random_state : int, RandomState or None, default=None
        Seeds the parts of `federation`.
    verbose : int, default=0
        Above 0, show a progress bar.""",
    "{common_attributes}": """clients_ : ndarray
        The ids of the clients, sorted.
    n_iter_ : int
        The number of rounds.
    history_ : list of dict
        A record of each round, ready for ``pandas.DataFrame``.
    privacy_spent_ : PrivacySpent or None
        The guarantee that the fit gave, if it was private.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Names of those features, if X had string column names.""",
    # Those of the two published selectors.
    "{selection_parameters}": """n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half. It may be changed after `fit`.
    include : array-like of str or int, default=None
        Names or positions of columns that rank first, whatever their scores. They count towards
        `n_features_to_select`, and do not change the other columns' scores.
    feature_groups : array-like of shape (n_features,) or dict, default=None
        An id for each column, in order or by name. A group ranks by its best column, is kept or
        dropped whole, and counts as one in `n_features_to_select`.""",
    "{scale_parameter}": """scale : {"auto", "standard", "range"} or None, default="auto"
        Each client divides its columns by their standard deviation, or by their maximum less
        their minimum. "auto" is "standard" for measurements, and leaves counts, TF-IDF weights
        and other tables that are mostly zeros alone. Sparse input stays sparse.""",
    "{published_parameters}": """block_size : int, default=6
        Under differential privacy, the rows in each block that casts a vote.
    block_sparsity_share : float, default=0.3
        What stands for `sparsity_share` inside such a block.
    federation : Federation, default=None
        What happens between clients and server. None is a plain average by row count.
    n_jobs : int, default=None
        How many clients work at once. None means 1, and -1 one for each core.
    random_state : int, RandomState instance or None, default=None
        An int gives the same result for any `n_jobs`. It never seeds privacy noise.
    verbose : int, default=0
        Above 0, show a progress bar.""",
    "{published_attributes}": """scores_ : ndarray of shape (n_features,)
        The global vector. Higher is better.
    ranking_ : ndarray of shape (n_features,)
        Each feature's place, from 1. Ties go to the lower index; constant columns come last.
    clients_ : ndarray
        The ids of the clients, sorted.
    n_iter_ : int
        The number of rounds. If Y holds NaN, one more comes first, to find who records each label.
    history_ : list of dict
        A record of each round. Its objective is the clients' average of J per row.
    privacy_spent_ : PrivacySpent or None
        The guarantee that the fit gave, if it was private.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had column names that are all strings.""",
}


def with_common_docs(cls: type[T]) -> type[T]:
    """Fill the shared parts into a class's docstring."""
    text = cls.__doc__ or ""
    for mark, part in _PARTS.items():
        # From Python 3.13 on, a docstring has lost its indent.
        text = text.replace(mark, part if f"    {mark}" in text else part.replace("\n    ", "\n"))
    cls.__doc__ = text
    return cls
