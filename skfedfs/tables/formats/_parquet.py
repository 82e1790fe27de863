"""Parquet, through pyarrow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from skfedfs._utils import Array, Matrix, import_extra
from skfedfs.tables._names import clean
from skfedfs.tables._table import Cells, Number, Table, check_size

#: Not a power of two, whose stride would make the columns of a block evict each other from cache.
_BATCH = 16_392


@dataclass
class _ParquetTable(Table):
    """A table whose columns are read when they are asked for."""

    schema: Any = None

    def read(self, groups: list[list[int]], words: list[int], decimal: str) -> list[Matrix]:
        matrices, kinds = self.blank(groups), self.schema.types
        wordy = {column for group in groups for column in group if not _is_number(kinds[column])}
        # A few columns at a time, with long runs of each, is what the format decodes fastest.
        width = max(16, _BATCH * 16 // self.n_rows)
        with _opened(self.path) as file:
            for column in {*words, *wordy} - self.text.keys():
                parts = [arrays[0] for arrays in self._batches(file, [column])]
                self.text[column] = _cells(parts)
                if hasattr(parts[0], "dictionary"):
                    levels = (
                        _as_text(one) for part in parts for one in part.dictionary.to_pylist()
                    )
                    self.levels[column] = [level for level in dict.fromkeys(levels) if level]
            for matrix, group in zip(matrices, groups, strict=True):
                for first in range(0, len(group), width):
                    self._fill(file, matrix[:, first : first + width], group[first : first + width])
        return matrices

    def _fill(self, file: Any, matrix: Array, columns: list[int]) -> None:
        places = [at for at, column in enumerate(columns) if column not in self.text]
        start, block = 0, np.zeros((len(columns), min(_BATCH, len(matrix))))
        for arrays in self._batches(file, [columns[at] for at in places]) if places else ():
            size = len(arrays[0])
            for at, values in zip(places, arrays, strict=True):
                block[at, :size] = values.to_numpy(zero_copy_only=False)
            matrix[start : start + size] = block[:, :size].T
            start += size

    def _batches(self, file: Any, columns: list[int]) -> Iterator[list[Any]]:
        names = [self.schema.field(column).name for column in columns]
        by_name = all(self.schema.get_field_index(name) >= 0 for name in names)  # if not repeated
        for batch in file.iter_batches(
            _BATCH, columns=names if by_name else None, use_threads=False
        ):
            yield [batch.column(key) for key in (names if by_name else columns)]


def read_parquet(path: Path) -> Table:
    """Open a Parquet file, and check the size that its footer declares."""
    with _opened(path) as file:
        footer, schema = file.metadata, file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    check_size(path, footer.num_rows, footer.num_columns)
    n_values = sum(g.column(j).num_values for g in groups for j in range(g.num_columns))
    n_rows, n_bytes = sum(g.num_rows for g in groups), sum(g.total_byte_size for g in groups)
    check_size(path, n_rows, 0, max(n_values, n_bytes // 8))

    table = _ParquetTable(path, [clean(name) for name in schema.names], n_rows, schema=schema)
    table.aside = {column for column, name in enumerate(schema.names) if name in index}
    for column, field in enumerate(schema):
        if kind := _unusable_type(field):
            table.faults[column] = f"has the type {kind}, which is neither a number nor text"
    if n_rows:
        nominal = [j for j, kind in enumerate(schema.types) if _arrow().types.is_dictionary(kind)]
        table.read([], [column for column in nominal if column not in table.faults], ".")
        table.mark_unnamed()
    return table


def _arrow(module: str = "pyarrow") -> Any:
    return import_extra(module, "files", "Reading Parquet")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    arrow = _arrow()
    try:
        with arrow.OSFile(str(path)) as stream:
            yield _arrow("pyarrow.parquet").ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 16
            )
    except (arrow.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        cause = " ".join(str(error).split())
        raise ValueError(f"{path} is a damaged or incomplete Parquet file: {cause}") from error


def _is_number(kind: Any) -> bool:
    types = _arrow().types
    return bool(types.is_floating(kind) or types.is_integer(kind))


def _unusable_type(field: Any) -> str | None:
    """Name a column's type if it holds dates or records, or lists of those or of lists."""
    # A period is stored as an integer. Its type is known to Arrow only once pandas has used one.
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode("latin-1")
    extension = getattr(field.type, "extension_name", extension)
    if extension in ("pandas.period", "pandas.interval"):
        return str(extension)
    item, types = getattr(field.type, "value_type", field.type), _arrow().types
    return str(field.type) if types.is_temporal(item) or types.is_nested(item) else None


def _cells(parts: list[Any]) -> Cells:
    arrow, kind = _arrow(), parts[0].type
    # Among numbers and booleans a null is a gap, but among tags it is a row without any.
    is_typed = _is_number(kind) or arrow.types.is_boolean(kind) or arrow.types.is_decimal(kind)
    if not (is_typed or arrow.types.is_string(kind) or arrow.types.is_large_string(kind)):
        return Cells.of(_as_text(value) for part in parts for value in part.to_pylist())
    coded = arrow.concat_arrays(parts).dictionary_encode(null_encoding="encode")
    gap = Number("") if is_typed else ""
    values = [gap if value is None else _as_text(value) for value in coded.dictionary.to_pylist()]
    return Cells(coded.indices.to_numpy(), values)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps([_as_text(item) for item in value])
    if isinstance(value, bytes):
        # Bytes that are not text, such as a UUID, must stay different from each other.
        text = value.decode(errors="surrogateescape")
        return text if "".join(text.split()).isprintable() else value.hex()
    if isinstance(value, Decimal):  # Long ids would lose their last digits as floats.
        value = int(value) if value == value.to_integral_value() else float(value)
    if type(value) in (int, float):
        return Number.of(value)
    return "" if value is None else str(value)
