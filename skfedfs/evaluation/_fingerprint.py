"""Keys that change whenever a stored result would be out of date."""

import hashlib
import inspect
import os
import sys
import uuid
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from skfedfs._version import __version__

_PLAIN = (bool, int, float, str, bytes, type(None))


def fingerprint(*values: Any) -> str:
    """Digest data by content, and estimators by class and parameters.

    A class or function of an installed library stands for that library's version. Any other, such
    as a method that its author is still editing, stands for its code. What cannot be described
    gets a fresh key, so it is computed again.
    """
    try:
        description = repr(_describe(values, {}))
    except Exception:  # Pickling can raise anything.
        return uuid.uuid4().hex
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def _describe(value: Any, seen: dict[int, str]) -> Any:
    describe = partial(_describe, seen=seen)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(describe, value)]
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, dict):
        return [(describe(key), describe(item)) for key, item in value.items()]
    if isinstance(value, np.ndarray):
        return joblib.hash(np.ascontiguousarray(value))
    if sparse.issparse(value):
        rows = value.tocsr()
        return describe((rows.shape, rows.data, rows.indices.astype(int), rows.indptr.astype(int)))
    if isinstance(value, ModuleType):
        return value.__name__, _library_version(value.__name__)
    if isinstance(value, CodeType):
        return describe((value.co_code, value.co_consts, value.co_names))
    if isinstance(value, partial):
        return describe((value.func, value.args, value.keywords))
    if inspect.ismethod(value):
        return describe((value.__func__, value.__self__))
    if isinstance(value, type | FunctionType):
        return _describe_definition(value, seen)
    if hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        return describe((type(value), {k: params[k] for k in sorted(params) if k != "verbose"}))
    return describe(type(value)), joblib.hash(value)


def _describe_definition(value: Any, seen: dict[int, str]) -> Any:
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = name = f"{value.__module__}.{value.__qualname__}"
    version = _library_version(value.__module__ or "")
    parts: Any
    if isinstance(value, type):
        parts = version or (value.__bases__, _members(value))
    elif version:
        parts = version, _closure(value) if "<locals>" in name else None
    else:
        used = {key: value.__globals__.get(key) for key in sorted(_names(value.__code__))}
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, _closure(value), used
    return name, _describe(parts, seen)


def _members(cls: type) -> dict[str, Any]:
    members = {}
    for name, member in sorted(vars(cls).items()):
        member = getattr(member, "fget", getattr(member, "__func__", member))
        if isinstance(member, FunctionType):
            members[name] = inspect.unwrap(member)
        elif not name.startswith("_") and isinstance(member, (*_PLAIN, tuple, list, dict)):
            members[name] = member
    return members


def _closure(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return {name for name in set(code.co_names).union(*inner) if not name.startswith("__")}


def _library_version(module: str) -> str | None:
    """Return the version of the library that holds `module`, or None for the user's own code."""
    top = module.partition(".")[0]
    if top == "__main__":  # In a notebook, its file is an installed launcher.
        return None
    if top in sys.stdlib_module_names:
        return "standard library"
    if top == "skfedfs":
        return __version__
    package = sys.modules.get(top)
    location = getattr(package, "__file__", None) or ""
    if "site-packages" in location or "dist-packages" in location:
        return str(getattr(package, "__version__", None) or os.path.getmtime(location))
    return None
