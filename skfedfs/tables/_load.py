"""Reading multi-label data from one file, or from one file per client."""

import inspect
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._validation import HasMethods, Interval, StrOptions, validate_params
from skfedfs.tables._options import Options, items
from skfedfs.tables._read import Reading, client_names, read
from skfedfs.tables._summary import explain

FilePath: TypeAlias = str | os.PathLike[str]

_NAMES = [str, re.Pattern, "array-like", None]
_DOCUMENT = [str, os.PathLike, Mapping, None]
_CONSTRAINTS = {
    "labels": [*_NAMES, Integral, os.PathLike],
    "columns": ["array-like", None],
    "ignore": _NAMES,
    "categorical": _NAMES,
    "accept": _NAMES,
    **{f"{role}_column": [str, None] for role in ("client", "group", "weight", "id")},
    "missing": [StrOptions({"error", "drop", "zero", "nan"})],
    "tag_separator": [str, None],
    "delimiter": [str, None],
    "decimal": [StrOptions({".", ","}), None],
    "encoding": [str, None],
    "header": [Interval(Integral, 0, None, closed="left"), None],
    "skip_lines": ["array-like", None],
    "variables": [str, list, tuple, None],
    "sparse_target": ["boolean", StrOptions({"auto"})],
    "sheet": [str, Interval(Integral, 1, None, closed="left"), None],
    "dictionary": _DOCUMENT,
    "site": [*_DOCUMENT, bool],
    "unrecorded": _NAMES,
}


@validate_params(
    {"path": [str, os.PathLike, list, tuple], **_CONSTRAINTS}, prefer_skip_nested_validation=True
)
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
        Which columns are labels:

        - a list of names, a pattern such as ``"label_*"``, or a compiled regular expression;
        - a count: 3 for the first three columns, -3 for the last three;
        - the name of one column, which holds yes or no, separated tags, or one class per row;
        - the path of one of Mulan's XML files;
        - False to read no labels;
        - None for those that the `dictionary`, or an ARFF, MATLAB or svmlight file, names.

        Several columns may also hold a class each, or a tag each as ``dx1`` and ``dx2`` do.
    columns : list of str, default=None
        Read only these features, in this order, whatever the other columns hold. The names are
        those of `feature_names`, so ``"colour=red"`` is computed from the column ``colour``.
        A categorical column's own name stands for all of its features.
    ignore : str, re.Pattern or list of them, default=None
        Names or patterns of columns to leave out.
    categorical : str, re.Pattern or list of them, default=None
        Names or patterns of columns to encode as one 0/1 feature per value, named
        ``column=value``. Text with a few values, and what the file declares as nominal, is anyway.
    accept : str, re.Pattern or list of them, default=None
        Names or patterns of columns to take as they stand. They raise no doubt, and their numbers
        stay numbers even if they look like ids or are declared nominal. ``"*"`` is all.
    client_column : str, default=None
        The column that gives `client_ids`. It is not a feature.
    group_column : str, default=None
        The column that gives `groups`, such as a patient's id. None takes the dictionary's field
        with the role ``group``, or else a key or an ignored id that repeats.
    weight_column : str, default=None
        The column that gives `sample_weight`. It is not a feature.
    id_column : str, default=None
        The column that gives `row_ids`, as they are typed. It is not a feature.
    missing : {"error", "drop", "zero", "nan"}, default="error"
        What a missing value does: raise an error, drop its row, count as 0, or stay NaN for an
        imputer. A label stays NaN only if it is in `unrecorded`, and a missing client can only be
        dropped.
    tag_separator : str, default=None
        What separates tags. None finds a comma, semicolon, bar or line break.
    delimiter : str, default=None
        The character between the cells of a CSV file. None finds it.
    decimal : {".", ","}, default=None
        The decimal mark of numbers written as text. None finds it.
    encoding : str, default=None
        The encoding of a text file. None reads UTF-8, UTF-16 with a byte-order mark, and with a
        warning Windows-1252.
    header : int, default=None
        The line of a CSV file or a sheet that holds the names, from 1. With 0 there is none, and
        the columns are ``x0, x1, ...``. None finds it.
    skip_lines : list of int, default=None
        Lines of a text file or a sheet to pass over, from 1, such as a row of units.
    variables : str or pair of str, default=None
        The variables of a MATLAB file that hold the features and the labels. ``"Y.T"`` is ``Y``
        transposed. None looks for the usual names, and stacks training and test parts.
    sparse_target : bool or "auto", default=False
        Whether `target` is a sparse CSR matrix, for data with very many labels. With "auto" it is
        if it has over a million entries, of which under a tenth are not 0.
    sheet : str or int, default=None
        The sheet of a workbook, by name or counting from 1. None takes the only one with a table,
        or the only one with the names that other parameters give.
    dictionary : path-like or mapping, default=None
        A :doc:`data dictionary </guide/dictionary>`, which declares the features, the labels and
        their values. Other columns are not read.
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

        data : ndarray or sparse matrix of shape (n_samples, n_features)
            The features as float64. A sparse file gives a CSR matrix.
        target : ndarray or sparse matrix of shape (n_samples, n_labels)
            The labels, 0 or 1, as int64, or as float64 if some are NaN for "not recorded". With
            ``labels=False`` it has no columns.
        feature_names, target_names : list of str
            The names of the columns of `data` and `target`.
        client_ids : ndarray of shape (n_samples,)
            Only with `client_column`: integers if every id is one, otherwise strings.
        groups : ndarray of shape (n_samples,), or None
            An id for each row, as a string. Rows with one id belong in one fold. Their column
            is `group_name`.
        sample_weight : ndarray of shape (n_samples,), or None
            The weight of each row.
        left_out : dict of str to str
            Each column that was left out without being asked, and why.
        categories, label_categories : dict of str to list of str
            The values of each column that became one feature, or one label, for each.
        feature_groups : ndarray of shape (n_features,)
            A number for each feature, which those from one column share.
        lacking : dict of str to list of str
            For each file that does not record something, its name and what that is.
        unrecorded : list
            The names and patterns of what may be lacking, with those of the site file.
        declared : bool
            Whether the names come from a dictionary, and so tell nothing about the rows.
        bounds : pair of ndarray of shape (n_features,), or None
            The dictionary's lowest and highest values, infinite where it declares none.
        decided_by_rows : list of str
            Each choice of reading that some rows made for the others, with its remedy. A private
            run needs this to be empty.
        options : dict
            The parameters that read another file alike, for JSON. They hold the dictionary's
            content, and nothing from the site file.
        site_files : list of str
            The site files that were read.
        labels_from_tags : bool
            Whether the labels are the tags that appear, so that other files may have others.
        numbered_columns : bool
            Whether columns are only numbered, as in svmlight, so that others are all zeros.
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
    ...     path = Path(folder, "visits.csv")
    ...     _ = path.write_text("age;weight;found\\n61;80,5;flu|gout\\n35;62,0;flu\\n")
    ...     data = load_file(path, labels="found")
    >>> data.data
    array([[61. , 80.5],
           [35. , 62. ]])
    >>> data.target_names, data.target.tolist()
    (['flu', 'gout'], [[1, 1], [1, 0]])
    """
    given = dict(locals())
    paths = [Path(one).expanduser() for one in items(given.pop("path"))]
    return _whole(read(paths, Options(**given))).data


@validate_params({"paths": [list, tuple], **_CONSTRAINTS}, prefer_skip_nested_validation=True)
def load_files(paths: Sequence[FilePath], labels: Any = None, **options: Any) -> Bunch:
    """Read one file per client, matching columns and labels across the files by name.

    The columns may come in any order, and the formats may differ. A tag, a category or an svmlight
    column that a file never uses is zero in its rows. Any other column that one file lacks raises
    a ``ValueError`` that names both, unless it is in `unrecorded`. Each file is read with its own
    site file, if it has one.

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
        What :func:`load_file` returns, with `client_ids`. A client's id is its file's name without
        the extension. Where two are alike, the folder is put before it (``north/visits``), and
        then a number after it. With `client_column`, the ids come from that column instead.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skfedfs.datasets import load_files
    >>> with TemporaryDirectory() as folder:
    ...     north, south = Path(folder, "north.csv"), Path(folder, "south.csv")
    ...     _ = north.write_text("age,weight,found\\n61,80,flu|gout\\n")
    ...     _ = south.write_text("found,weight,age\\nflu,62,35\\n")
    ...     data = load_files([north, south], labels="found")
    >>> data.client_ids.tolist(), data.data.tolist(), data.target.tolist()
    (['north', 'south'], [[61.0, 80.0], [35.0, 62.0]], [[1, 1], [1, 0]])
    """
    files = [Path(one).expanduser() for one in paths]
    for file, count in Counter(file.resolve() for file in files).items():
        if count > 1:
            raise ValueError(f"{file} is given {count} times. Each client needs its own file.")
    if len(files) > 1 and options.get("site") not in (None, False):
        raise ValueError(
            "A site file is for one site. Call each NAME.site.toml after its NAME.csv, and put it "
            "beside that file or the dictionary."
        )
    bunch, _, _, sizes = _whole(read(files, _options(labels, options)))
    if "client_ids" not in bunch:
        bunch.client_ids = np.repeat(client_names(files), sizes)
    return bunch


@validate_params(
    {"frame": [pd.DataFrame, HasMethods("__arrow_c_stream__")], **_CONSTRAINTS},
    prefer_skip_nested_validation=True,
)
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
