"""Frames, and the formats that a library reads into one: Parquet, JSON, Stata, SPSS and SAS."""

import json
import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._utils import Array, import_extra
from skfedfs.tables._names import clean
from skfedfs.tables._table import Cells, Number, Table, check_size, damaged

_DATES, _RECORDS = "dates or times", "records or nested lists"


def read_frame(frame: Any, path: Any = "The frame") -> Table:
    """Take the columns of a pandas frame, or of any that Arrow can read. An index is set aside."""
    if not isinstance(frame, pd.DataFrame):
        arrow = import_extra("pyarrow", "files", "Reading a frame that is not pandas'")
        frame = _from_arrow(arrow.table(frame))
    index = [name for name in frame.index.names if name is not None and name not in frame]
    series = [one for _, one in frame.items()] + [frame.index.get_level_values(n) for n in index]
    table = Table(path, [clean(str(one.name)) for one in series], len(frame))
    table.aside = set(range(frame.shape[1], len(series)))
    for column, values in enumerate(series):
        dtype = values.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            levels = [as_text(level) for level in dtype.categories.to_numpy()]
            table.columns[column] = _coded(
                values.array.codes.astype(np.intp), pd.Index(levels, object)
            )
            table.levels[column] = list(filter(None, levels))
        elif dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
            table.types[column] = _DATES
            table.columns[column] = _coded(*pd.factorize(values))
        elif dtype.kind in "fiu" and isinstance(dtype, np.dtype | pd.SparseDtype):
            table.columns[column] = values.to_numpy()
        elif dtype.kind == "f" or (dtype.kind in "iu" and not (abs(values.dropna()) > 2**53).any()):
            kind = dtype.numpy_dtype if dtype.kind == "f" else float
            table.columns[column] = values.to_numpy(kind, na_value=np.nan)
        elif dtype.kind in "biu" or isinstance(dtype, pd.StringDtype):
            # Among numbers and booleans a null is missing, but among tags it is a row without any.
            gap = Number("") if dtype.kind in "biu" else ""
            table.columns[column] = _coded(*pd.factorize(values), gap=gap)
        else:
            add_column(table, column, values.to_numpy(object, na_value=None))
    if len(frame):
        table.mark_unnamed()
    return table


def add_column(table: Table, column: int, values: Sequence[Any] | Array) -> None:
    """Store a column of Python's objects, with None for an empty cell."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {float, int}:
        numbers = table.columns[column] = np.array(values, dtype=np.float64)
        if not (int in kinds and (np.abs(numbers) > 2**53).any()):
            return
    if kinds <= {str}:
        table.columns[column] = _coded(*pd.factorize(np.array(values, dtype=object)))
        return
    gap = "" if kinds - {bool, int, float, Decimal} else Number("")
    table.columns[column] = Cells.of(gap if one is None else as_text(one) for one in values)
    inner = (x for one in values if isinstance(one, list | np.ndarray) for x in one)
    if kinds and all(issubclass(kind, date | time | timedelta) for kind in kinds):
        table.types[column] = _DATES
    elif dict in kinds or any(isinstance(x, dict | list | np.ndarray) for x in inner):
        table.types[column] = _RECORDS


def as_text(value: Any) -> str:
    """Spell a value as a cell."""
    if isinstance(value, str | float):
        return value if isinstance(value, str) else Number.of(value)
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return json.dumps([as_text(item) for item in value])
    if isinstance(value, bytes):
        # Bytes that are not text, such as a UUID, must stay different from each other.
        text = value.decode(errors="surrogateescape")
        return text if "".join(text.split()).isprintable() else value.hex()
    if isinstance(value, Decimal):  # Long ids would lose their last digits as floats.
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return Number.of(value)
    return "" if value is None else str(value)


def _coded(codes: Array, values: Any, *, gap: str = "") -> Cells:
    texts, absent = values.tolist(), codes < 0
    texts = texts if set(map(type, texts)) <= {str} else [*map(as_text, texts)]
    return Cells(np.where(absent, len(texts), codes), texts + [gap] * bool(absent.any()))


def _from_arrow(table: Any) -> pd.DataFrame:
    longs = {kind: pd.Int64Dtype() for kind in table.schema.types if str(kind) == "int64"}
    # Arrow cannot give pandas every kind of list.
    lists = {f.name: table[f.name].to_pylist() for f in table.schema if f.type.num_fields}
    names, table = table.column_names, table.drop_columns([*lists])
    lean = {"split_blocks": True, "self_destruct": True}  # so that memory is used again
    frame = table.to_pandas(ignore_metadata=True, types_mapper=longs.get, **lean)
    for name, values in lists.items():
        frame.insert(names.index(name), name, pd.Series(values, dtype=object))
    return frame


def read_parquet(path: Path) -> Table:
    """Read a Parquet file, once the size that its footer declares is checked."""
    import_extra("pyarrow", "files", "Reading Parquet")
    from pyarrow import parquet

    with damaged(path, "a damaged or incomplete Parquet file"), parquet.ParquetFile(path) as file:
        groups = [*map(file.metadata.row_group, range(file.num_row_groups))]
        n_values = sum(g.column(j).num_values for g in groups for j in range(g.num_columns))
        n_values = max(n_values, sum(group.total_byte_size for group in groups) // 8)
        check_size(path, file.metadata.num_rows, file.metadata.num_columns, n_values)
        own, frame = file.schema_arrow.pandas_metadata or {}, _from_arrow(file.read())
        described = {one["field_name"]: one for one in own.get("columns", ())}
    for name, one in described.items():  # Arrow forgets these types of pandas.
        if one["pandas_type"] == "categorical" and name in frame:
            frame[name] = frame[name].astype("category")
    table = read_frame(frame, path)
    for column, name in enumerate(frame.columns):
        table.aside.update([column] if name in own.get("index_columns", ()) else [])
        if str(described.get(name, {}).get("numpy_type")).startswith(("period", "interval")):
            table.types[column] = _DATES
    return table


def read_json(path: Path, lines: list[str]) -> Table:
    """Read a list of records, one record a line, or an object that holds one such list."""
    with damaged(path, "not valid JSON or JSON Lines"):
        if len(filled := [at for at, line in enumerate(lines) if line.strip()]) > 1:
            for at in filled if re.fullmatch(r"\s*\{.*\}\s*", lines[filled[0]]) else ():
                lines[at] = "[,"[at > filled[0]] + lines[at] + "]" * (at == filled[-1])
        records = json.loads("\n".join(lines))
    if isinstance(records, dict):
        lists = [one for one in records.values() if isinstance(one, list) and one]
        inner = [one for one in lists if isinstance(one[0], dict)]
        is_row = path.suffix.lower() != ".json" or not isinstance([*records.values(), 0][0], dict)
        records = inner[0] if len(inner) == 1 else [records] if is_row else None
    if not (isinstance(records, list) and set(map(type, records)) <= {dict}):
        raise ValueError(f'{path} must hold a record for each row, as in [{{"age": 61}}, ...].')
    keys = list(dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, records)))))
    check_size(path, len(records), len(keys))
    table = Table(path, [clean(key) for key in keys], len(records))
    for column, key in enumerate(keys):
        add_column(table, column, list(map(dict.get, records, repeat(key))))
    return table


def read_labelled(path: Path, kind: str) -> Table:
    """Read Stata, SPSS or SAS, with the words for its numbers. Declared missing values are NaN."""
    read = getattr(import_extra("pyreadstat", "files", "Reading this format"), f"read_{kind}")
    catalog = path.with_suffix(".sas7bcat")
    more = {"catalog_file": str(catalog)} if kind == "sas7bdat" and catalog.is_file() else {}
    with damaged(path, "a damaged or incomplete Stata, SPSS or SAS file"):
        about = read(str(path), metadataonly=True)[1]
        check_size(path, about.number_rows or 0, about.number_columns)
        frame, about = read(str(path), **more)
    table = read_frame(frame, path)
    for column, name in enumerate(frame.columns):
        if (words := about.variable_value_labels.get(name)) and column not in table.levels:
            table.meanings[column] = {as_text(code): clean(word) for code, word in words.items()}
    return table
