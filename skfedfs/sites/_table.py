"""A site's file: how it is read for a run, and whether it can serve that run."""

import difflib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._data import MISSING, RARE_CLASS, Data
from skfedfs._rows import has_nan
from skfedfs._utils import dense
from skfedfs._validation import check_groups, check_labels, check_weights
from skfedfs.federation import Run
from skfedfs.model_selection import FederatedGridSearchCV, for_folds
from skfedfs.sites._columns import may_lack_labels
from skfedfs.sites._refusal import RefusedError
from skfedfs.tables import (
    UNIT_ADVICE,
    align,
    count_missing,
    covered,
    in_other_units,
    listed,
    load_file,
)

#: A site's reason for not taking a result. It names no column, since a secure sum hides which.
OTHER_UNIT = "a column may be in another unit than at the other sites; its own output says which"


class SiteFile:
    """The rows of a site. Under privacy, no job can learn of them by being refused.

    `data` is what `load_file` returned, or that call with its arguments bound. Only the call can
    be made again with a job's dictionary, and it may wait for one if it names no labels.
    """

    def __init__(self, data: Bunch | partial[Bunch], log: Callable[[str], None]) -> None:
        self._read = data if isinstance(data, partial) else None
        self._log = log
        self._last: Bunch | None = None
        #: The file as the site itself reads it, or else why it cannot.
        self.own: Bunch | None = None
        self.problem = ""
        try:
            self.own = _checked(_load(data) if isinstance(data, partial) else data)
        except ValueError as error:
            given = {} if self._read is None else self._read.keywords
            if self._read is None or any(given.get(key) for key in ("labels", "dictionary")):
                raise
            self.problem = str(error)

    def require_fit_for_privacy(self) -> None:
        """Stop a site that would refuse all private runs, or warn of what could waste one."""
        if self.own is None:
            raise ValueError(self.problem)
        if choices := self.own.get("decided_by_rows"):
            raise ValueError(
                f"The policy requires noise, so no row may affect another. {' '.join(choices)}"
            )
        if not self.own.get("declared") and (self.own.labels_from_tags or self.own.categories):
            self._log(
                "Warning: without a data dictionary (--dictionary), a job that misspells a tag or "
                "a category cannot be refused, and spends the budget on a column of zeros."
            )

    def for_run(self, dictionary: dict[str, Any] | None, private: bool) -> Bunch:
        """Return the file as a run with this dictionary reads it."""
        if dictionary is not None and dictionary != _dictionary_of(self.own):
            return self._read_with(dictionary, private)
        if self.own is None:
            raise RefusedError("it needs a job with a data dictionary", detail=self.problem)
        if private and (choices := self.own.get("decided_by_rows")):
            raise RefusedError(
                "a private run needs its file read row by row; its own output says how",
                detail=" ".join(choices),
            )
        return self.own

    def rows(self, data: Bunch, job: dict[str, Any], run: Run) -> Data:
        """Return the job's features and labels as float64."""
        aligned = align(data, job["features"], job["labels"], source="The file")
        X, Y = aligned.data, aligned.target
        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=np.float64, copy=True)
            X.sum_duplicates()
            X.eliminate_zeros()
        else:
            X = np.ascontiguousarray(X, dtype=np.float64)
        keeps_gaps = data.get("options", {}).get("missing") == "nan"
        if not run.takes_gaps and ((run.private and keeps_gaps) or has_nan(X)):
            raise RefusedError(
                f"its features {'may ' * run.private}have missing values; start the pipeline with "
                "FederatedImputer (--impute), or have the site fill them"
            )
        patterns = data.get("unrecorded", [])
        if run.private and patterns and not run.start.unrecorded:
            if may_lack_labels(patterns, job["features"]):
                raise RefusedError("it may not record some labels, and the job does not say so")
            Y = np.nan_to_num(dense(Y))  # a job can pass a label's pattern off as a column's
        if not run.start.unrecorded and has_nan(Y):
            raise RefusedError("it does not record some labels, and the job does not say so")
        Y = check_labels(Y, unrecorded=True)[0]
        if job["multiclass"]:
            single = dense(Y).sum(axis=1, keepdims=True) == 1
            if not run.private and not single.all():
                raise RefusedError("not every row has exactly one of the classes")
            Y = np.where(single, dense(Y), 0.0)
        groups = check_groups(data.get("groups"), X.shape[0])
        weights = check_weights(data.get("sample_weight"), X.shape[0])
        if run.start.weighted != (weights is not None):
            raise RefusedError("either every site has a column of weights, or none has")
        left_out = {MISSING: data.get("n_dropped", 0), RARE_CLASS: data.get("n_in_rare_classes", 0)}
        rows = Data(X, Y, groups=groups, weights=weights, left_out=left_out)
        if run.private and groups is not None and len(np.unique(groups)) < len(groups):
            self._log(
                "Warning: some patients have several rows. The noise protects single rows, and "
                "private folds cannot keep a patient's rows together. Keep one row of each."
            )
        return for_folds(rows, data.data) if run.n_parts and not run.private else rows

    def check_names(self, data: Bunch, features: list[str], labels: list[str], given: bool) -> None:
        """Refuse names that were not declared. Without a dictionary, only the site is warned.

        A tag or a category that the file lacks is read as zeros. If the coordinator has `given`
        it, that may be a slip, but a refusal would tell that no row has it.
        """
        ones = Bunch(**data)
        ones.data, ones.target = (np.ones((1, data[key].shape[1])) for key in ("data", "target"))
        if data.get("declared"):
            try:
                found = align(ones, features, labels, source="its dictionary")
            except ValueError as error:
                raise RefusedError(str(error)) from None
        else:
            found = align(ones, features, labels, source="The file")
        absent = [name for name, one in zip(labels, found.target[0], strict=True) if one == 0]
        if not data.numbered_columns:
            absent += [name for name, one in zip(features, found.data[0], strict=True) if one == 0]
        if absent and data.get("declared"):
            raise RefusedError(f"its dictionary does not declare {listed(absent)}")
        if absent and given:
            spare = {*data.target_names, *data.feature_names} - {*labels, *features}
            spelt = {name.casefold(): name for name in sorted(spare)}
            near = difflib.get_close_matches(absent[0].casefold(), spelt, n=1)
            self._log(
                f"Warning: the job names {listed(absent)}, which no row here has, and so gets "
                f"zeros.{f' The file has {spelt[near[0]]!r}.' if near else ''} With a data "
                "dictionary (--dictionary) the site refuses a misspelt name, at no cost."
            )

    def check_units(self, result: Any, name: str, data: Bunch) -> None:
        """Refuse a study whose totals show that a column here may be in another unit."""
        if not isinstance(result, FederatedGridSearchCV) or result.evidence_.flags is None:
            return
        own = result.evidence_.flags[result.evidence_.flags.client.astype(str) == name]
        n_rows = np.full(len(own), data.data.shape[0])
        ours, theirs = (
            [n_rows, *(own[start + key].to_numpy(float) for key in ("mean", "deviation"))]
            for start in ("", "others_")
        )
        odd = own.column[in_other_units(ours, theirs)].tolist()
        accepted = covered(data.get("accepted"), odd)
        if odd := [column for column in odd if column not in accepted]:
            raise RefusedError(
                OTHER_UNIT,
                detail=f"The level and the spread of {listed(odd)} differ by one factor. "
                f"{UNIT_ADVICE} To take it as it stands, give {option('accept', odd)}.",
            )

    def _read_with(self, dictionary: dict[str, Any], private: bool) -> Bunch:
        if _dictionary_of(self.own) is not None:
            raise RefusedError("its data dictionary is not that of the job")
        if private:  # whether the file fits a range or a list of categories would tell of its rows
            raise RefusedError(
                "under privacy it reads no dictionary from a job; start the site with --dictionary"
            )
        if self._read is None:
            raise RefusedError("it has read its file without the job's data dictionary")
        if self._last is None or dictionary != _dictionary_of(self._last):
            self._last = None
            try:
                self._last = _checked(_load(partial(self._read, dictionary=dictionary)))
            except ValueError as error:
                raise RefusedError(
                    "its file does not fit the job's data dictionary; its own output says where",
                    detail=str(error),
                ) from None
            self._log("Read the file with the job's data dictionary.")
        return self._last


def _load(read: partial[Bunch]) -> Bunch:
    """Keep missing values unless the site says otherwise. A run may then be refused."""
    if "missing" in read.keywords or read.func is not load_file:
        return read()
    data = read(missing="nan")
    lacking = {name for names in data.lacking.values() for name in names}
    if count_missing(data).keys() - lacking - {*data.target_names, *data.label_categories}:
        data.decided_by_rows.append(f"Some values are missing. Give {option('missing', 'nan')}.")
    else:
        del data.options["missing"]
    return data


def _dictionary_of(data: Bunch | None) -> Any:
    return None if data is None else data.get("options", {}).get("dictionary")


def _checked(data: Bunch) -> Bunch:
    if np.isinf(data.data.data if sparse.issparse(data.data) else data.data).any():
        raise ValueError("The features hold infinity. Correct those cells first.")
    return data
