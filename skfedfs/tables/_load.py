"""Reading multi-label data from one file, or from one file per client."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._validation import HasMethods, Interval, StrOptions, validate_params
from skfedfs.tables._names import refuse_repeats
from skfedfs.tables._options import Options, items
from skfedfs.tables._read import Reading, client_names, read
from skfedfs.tables._summary import explain

FilePath: TypeAlias = str | os.PathLike[str]
Function = TypeVar("Function", bound=Callable[..., Bunch])

_NAMES = [str, re.Pattern, "array-like", None]
_DOCUMENT = [str, os.PathLike, Mapping, None]
_CONSTRAINTS = {
    **dict.fromkeys(["ignore", "categorical", "accept", "unrecorded"], _NAMES),
    **{f"{role}_column": [str, None] for role in ("client", "group", "weight", "id")},
    **{name: [str, None] for name in ("tag_separator", "delimiter", "encoding")},
    **{name: ["array-like", None] for name in ("columns", "skip_lines")},
    "labels": [*_NAMES, Integral, os.PathLike],
    "missing": [StrOptions({"error", "drop", "zero", "nan"})],
    "decimal": [StrOptions({".", ","}), None],
    "header": [Interval(Integral, 0, None, closed="left"), None],
    "variables": [str, list, tuple, None],
    "sparse_target": ["boolean", StrOptions({"auto"})],
    "sheet": [str, Interval(Integral, 1, None, closed="left"), None],
    **{"dictionary": _DOCUMENT, "site": [*_DOCUMENT, bool]},
}


def _checked(**source: list) -> Callable[[Function], Function]:
    return validate_params(source | _CONSTRAINTS, prefer_skip_nested_validation=True)


@_checked(path=[str, os.PathLike, list, tuple])
def load_file(
    path: FilePath | Sequence[FilePath],
    labels: Any = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Any = None,
    categorical: Any = None,
    accept: Any = None,
    client_column: str | None = None,
    group_column: str | None = None,
    weight_column: str | None = None,
    id_column: str | None = None,
    missing: str = "error",
    tag_separator: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    skip_lines: Sequence[int] | None = None,
    variables: str | Sequence[str] | None = None,
    sparse_target: bool | str = False,
    sheet: str | int | None = None,
    dictionary: FilePath | Mapping[str, Any] | None = None,
    site: FilePath | Mapping[str, Any] | bool | None = None,
    unrecorded: Any = None,
) -> Bunch:
    """Read features and labels from a file in any of the :doc:`usual formats </guide/files>`.

    Text with a few repeated values becomes categories. Ids, counters and dates are left out. What
    is wrong or in doubt raises one ``ValueError``, which names each column and what settles it.

    Parameters
    ----------
    path : path-like, or list of path-like
        The file. The rows of several files are stacked, with columns matched by name.
    labels : list of str, str, re.Pattern, int, path-like, False or None, default=None
        Which columns are labels: a list of names; a pattern such as ``"label_*"``; a count, as 3
        for the first three and -3 for the last three; one column of yes and no, tags or classes; or
        Mulan's XML file. False reads none, and None those that the file or `dictionary` names.
    columns : list of str, default=None
        Read only these features, in this order. ``"colour=red"`` is computed from the column
        ``colour``, whose own name stands for all of its features.
    ignore, categorical, accept : str, re.Pattern or list of them, default=None
        Names or patterns of columns to leave out; to encode as a 0/1 feature ``column=value`` for
        each value; and to take as they stand. Those raise no doubt, and their numbers stay numbers
        even if they look like ids or are declared nominal. ``"*"`` is all.
    client_column, group_column, weight_column, id_column : str, default=None
        The columns that give `client_ids`, `groups`, `sample_weight` and `row_ids`, and are no
        features. Without `group_column`, a key or an id that repeats gives the groups.
    missing : {"error", "drop", "zero", "nan"}, default="error"
        What a missing value does: raise an error, drop its row, count as 0, or stay NaN. A label
        stays NaN only if it is in `unrecorded`, and a missing client can only be dropped.
    tag_separator, delimiter, decimal : str, default=None
        What separates tags, what separates cells, and the decimal mark. None finds them.
    encoding : str, default=None
        The encoding of a text file. None reads UTF-8, marked UTF-16, and Windows-1252.
    header : int, default=None
        The line that holds the names, from 1. With 0 they are ``x0, x1, ...``. None finds it.
    skip_lines : list of int, default=None
        Lines of a text file or a sheet to pass over, from 1, such as a row of units.
    variables : str or pair of str, default=None
        The features and the labels of a MATLAB file. ``"Y.T"`` is ``Y`` transposed.
    sparse_target : bool or "auto", default=False
        Whether `target` is sparse. "auto" is yes over a million entries, nine in ten of them 0.
    sheet : str or int, default=None
        The sheet of a workbook, by name or counting from 1. None finds the one with the table.
    dictionary : path-like or mapping, default=None
        A :doc:`data dictionary </guide/dictionary>`, which says what the columns are.
    site : path-like, mapping or False, default=None
        A site file, which says how this export differs. For ``NAME.csv``, None looks for
        ``NAME.site.toml`` or ``NAME.site.json`` beside it, and then beside the dictionary.
    unrecorded : str, re.Pattern or list of them, default=None
        Names or patterns of the columns, labels and tags that a file may lack. They are NaN in
        its rows, whatever `missing` says. So is an empty cell of such a label.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        With these attributes:

        data, target : ndarray or CSR matrix
            The features as float64, and the labels as int64, or float64 if some are NaN.
        feature_names, target_names : list of str
            The names of their columns.
        client_ids, groups, sample_weight, row_ids : ndarray of shape (n_samples,)
            Each row's, if there is such a column. Rows of one group belong in one fold.
        left_out : dict of str to str
            Each column that was left out without being asked, and why.
        categories, label_categories : dict of str to list of str
            The values of each column that became one feature, or one label, for each.
        feature_groups : ndarray of shape (n_features,)
            A number for each feature, which those from one column share.
        unrecorded, lacking : list, and dict of str to list of str
            The names and patterns of what may be lacking, and what each file does lack.
        declared, bounds : bool, and pair of ndarray or None
            Whether a dictionary gives all names, and its lowest and highest values.
        decided_by_rows : list of str
            Each choice that some rows made for the others, with its remedy. Privacy allows none.
        options, site_files : dict, and list of str
            The parameters that read another file alike, for JSON, and the site files used.
        labels_from_tags, numbered_columns : bool
            Whether the labels are the tags that appear, and whether columns only have numbers.
        n_dropped : int
            The number of rows that ``missing="drop"`` left out.

    See Also
    --------
    load_files : Read one file per client.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skfedfs.datasets import load_file
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("weight;found\\n80,5;flu|gout\\n62;flu\\n")
    ...     data = load_file(Path(folder, "a.csv"), labels="found")
    >>> data.data.tolist(), data.target_names, data.target.tolist()
    ([[80.5], [62.0]], ['flu', 'gout'], [[1, 1], [1, 0]])
    """
    given = dict(locals())
    paths = [Path(one).expanduser() for one in items(given.pop("path"))]
    return _whole(read(paths, Options(**given))).data


@_checked(paths=[list, tuple])
def load_files(paths: Sequence[FilePath], labels: Any = None, **options: Any) -> Bunch:
    """Read one file per client, matching columns and labels across the files by name.

    A tag or category that a file never uses is zero in its rows. Any other column that one lacks is
    an error, unless it is in `unrecorded`. Each file is read with its own site file, if it has one.

    Parameters
    ----------
    paths : list of path-like
        The files. Columns keep the order of the first.
    labels : list of str, str, re.Pattern, int, path-like, False or None, default=None
        Which columns are labels, as in :func:`load_file`.
    **options
        The other parameters of :func:`load_file`, for every file.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        What :func:`load_file` returns. `client_ids` holds each file's name without the extension,
        with its folder if two are alike, unless there is a `client_column`.
    """
    files = [Path(one).expanduser() for one in paths]
    refuse_repeats("The list of files", (str(file.resolve()) for file in files))
    if len(files) > 1 and options.get("site") not in (None, False):
        advice = "Put each NAME.site.toml beside its NAME.csv, or beside the dictionary."
        raise ValueError(f"A site file is for one site. {advice}")
    bunch, _, _, sizes = _whole(read(files, _options(labels, options)))
    if "client_ids" not in bunch:
        bunch.client_ids = np.repeat(client_names(files), sizes)
    return bunch


@_checked(frame=[pd.DataFrame, HasMethods("__arrow_c_stream__")])
def load_frame(frame: Any, labels: Any = None, **options: Any) -> Bunch:
    """Read features and labels from a pandas or polars frame, as if it were a file.

    Parameters
    ----------
    frame : DataFrame
        The table. Its index is no feature, and it is not changed.
    labels : list of str, str, re.Pattern, int, False or None, default=None
        Which columns are labels, as in :func:`load_file`.
    **options
        The other parameters of :func:`load_file`.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        What :func:`load_file` returns.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfedfs.datasets import load_frame
    >>> frame = pd.DataFrame({"id": [7, 8], "sex": ["F", "M"], "ill": ["yes", "no"]})
    >>> data = load_frame(frame, labels="ill")
    >>> data.feature_names, data.left_out
    (['sex=F', 'sex=M'], {'id': 'an id'})
    """
    return _whole(read([frame], _options(labels, options))).data


def _options(labels: Any, given: dict[str, Any]) -> Options:
    inspect.signature(load_file).bind("", labels, **given)  # refuses an unknown one
    return Options(labels, **given)


def _whole(reading: Reading) -> Reading:
    if reading.problems:
        raise ValueError(explain(reading.problems))
    return reading
