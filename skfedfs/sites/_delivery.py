"""The end of a run at the coordinator: saving the result, and then telling the sites."""

import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from skfedfs._writing import is_stream, writable_path
from skfedfs.federation import Packet
from skfedfs.io import save_result, to_document
from skfedfs.sites._keys import FilePath
from skfedfs.sites._link import Link
from skfedfs.sites._table import OTHER_UNIT
from skfedfs.tables import listed

_FAREWELL_SECONDS = 10


def deliver(estimator: Any, runtime: Link, timeout: float | None, output: FilePath | None) -> None:
    """Save the result and send it to the sites. Only a site's doubt about it raises an error."""
    saved = output is not None and not is_stream(output) and _save(estimator, output)
    if doubts := _hand_out(estimator, runtime, timeout):
        problem = f"The result is in doubt. At {listed(sorted(doubts))}, {OTHER_UNIT}."
        if output is not None and saved:
            problem += f" It was moved to {_set_aside(writable_path(output))}."
        raise ValueError(problem)


def _save(estimator: Any, output: FilePath) -> bool:
    try:
        save_result(estimator, output)
    except (OSError, ValueError) as error:
        warnings.warn(f"The result was not saved to {output}: {error}", stacklevel=3)
        return False
    return True


def _set_aside(path: Path) -> Path:
    free = (path.with_stem(f"{path.stem}-in-doubt{f'-{n}' * (n > 1)}") for n in count(1))
    return path.rename(next(other for other in free if not other.exists()))


def _hand_out(estimator: Any, runtime: Link, timeout: float | None) -> list[str]:
    """Send the sites the result, and return those that doubt it."""
    assert runtime.job is not None
    try:
        result = Packet({"step": "result", "result": to_document(estimator)})
        replies = list(runtime.exchange(dict.fromkeys(runtime.job["sites"], result), timeout))
    except KeyboardInterrupt:
        warnings.warn("Stopped waiting for the sites to take the result.", stacklevel=3)
        return []
    except Exception as error:
        warnings.warn(f"The result was not sent to the sites: {error}.", stacklevel=3)
        give_up(runtime, "error")
        return []
    problems = {
        reply.client: str(reply.answer).rstrip(".")
        for reply in replies
        if isinstance(reply.answer, Exception)
    }
    for site, problem in problems.items():
        if OTHER_UNIT not in problem:
            warnings.warn(f"Site {site!r} did not take the result: {problem}.", stacklevel=3)
    return [site for site, problem in problems.items() if OTHER_UNIT in problem]


def give_up(runtime: Link, cause: str) -> None:
    """Tell the sites that no result will come."""
    end = Packet({"step": "end", "cause": cause})
    with suppress(Exception):  # what went wrong before is the thing to tell
        list(runtime.exchange(dict.fromkeys(runtime.nodes, end), _FAREWELL_SECONDS))
