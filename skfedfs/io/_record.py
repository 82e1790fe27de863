"""What every stored result shares: a format and version, and the record of its fit."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skfedfs._config import MissingMethodError
from skfedfs._writing import write_text
from skfedfs.federation import PrivacySpent

T = TypeVar("T")

_TABLES = ("reading", "lacking", "n_too_rare", "n_other_categories")


def record_of(estimator: Any) -> dict[str, Any]:
    """Return a fitted estimator's budget, clients and history as JSON values."""
    spent = getattr(estimator, "privacy_spent_", None)
    return {
        "privacy_spent": None if spent is None else spent._asdict(),
        "clients": estimator.clients_.tolist(),
        "n_iter": int(estimator.n_iter_),
        "history": [
            record
            | {
                "objective": record["objective"] if math.isfinite(record["objective"]) else None,
                "left_out": [list(pair) for pair in record["left_out"].items()],
                # How long a client takes depends on its rows, and no noise covers that.
                "seconds": record["seconds"] if spent is None else None,
            }
            for record in estimator.history_
        ],
    }


def restore_record(estimator: Any, document: dict[str, Any]) -> None:
    """Set the fitted attributes that `record_of` described."""
    spent = document["privacy_spent"]
    estimator.privacy_spent_ = None if spent is None else PrivacySpent(**spent)
    estimator.clients_ = np.array(document["clients"])
    estimator.n_iter_ = int(document["n_iter"])
    estimator.history_ = [
        record
        | {key: math.nan for key in ("objective", "seconds") if record[key] is None}
        | {"left_out": dict(record["left_out"])}
        for record in document["history"]
    ]


def source_of(estimator: Any) -> dict[str, Any]:
    """Return what is known of a result's rows: where and how they were read, and what lacked."""
    known = {key: getattr(estimator, f"{key}_", None) for key in _TABLES}
    known["simulated"] = getattr(estimator, "simulated_", True)  # only real sites set it
    known["site_files"] = [Path(one).name for one in getattr(estimator, "site_files_", ())] or None
    return {key: value for key, value in known.items() if value is not None}


def restore_source(estimator: Any, document: dict[str, Any]) -> None:
    """Set the attributes that `source_of` described."""
    estimator.simulated_ = document.get("simulated")  # Earlier versions did not say.
    for key in _TABLES:
        if key in document:
            setattr(estimator, f"{key}_", dict(document[key]))
    if "reading" in document and str(document.get("skfedfs")).startswith(("0.1.", "0.2.")):
        estimator.reading_["accept"] = "*"  # Those versions took every column as it stood.
    estimator.site_files_ = [str(name) for name in document.get("site_files", ())]


def write_document(document: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write `document` as JSON with a checksum, whole or not at all."""
    document = document | {"checksum": _checksum(json.loads(json.dumps(document)))}
    text = json.dumps(document, indent=1, allow_nan=False, ensure_ascii=False)
    write_text(path, text + "\n")


def _checksum(document: dict[str, Any]) -> str:
    """Digest the values, so that other line ends or indents do no harm."""
    values = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def read_document(path: str | os.PathLike[str], kind: str) -> Any:
    """Parse the JSON file that should hold a saved `kind`."""
    try:
        return json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a saved {kind}: it is not JSON ({error}).") from None


def open_document(
    document: Any, source: str, kind: str, version: int, restore: Callable[[dict[str, Any]], T]
) -> T:
    """Check that `document` is a saved `kind` of this version, and name whatever is amiss."""
    if not isinstance(document, dict) or document.get("format") != f"skfedfs-{kind}":
        whole = isinstance(document, dict) and document.get("format") == "skfedfs-pipeline"
        raise ValueError(f"{source} is not a saved {kind}." + " Use load_pipeline." * whole)
    if document.get("version") != version:
        raise ValueError(
            f"{source} has format version {document.get('version')!r}, and this skfedfs reads "
            f"version {version}. Upgrade skfedfs."
        )
    try:
        intact = "checksum" not in document or document["checksum"] == _checksum(document)
        restored = restore(document)
        if not intact:
            raise ValueError("its content has changed since it was saved, as its checksum shows")
        return restored
    except MissingMethodError as error:
        raise ValueError(f"{source} cannot be opened. {error}") from None
    except KeyError as error:
        raise ValueError(f"{source} is damaged: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError, IndexError, AttributeError) as error:
        raise ValueError(f"{source} is damaged: {str(error).removesuffix('.')}.") from None
