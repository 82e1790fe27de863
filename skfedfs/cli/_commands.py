"""What the commands share."""

import argparse
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from skfedfs.cli._output import note


def add_command(
    subparsers: Any, name: str, run: Callable[..., Any], summary: str, more: str
) -> argparse.ArgumentParser:
    """Add a command, whose help is `summary` in the list and goes on with `more` on its page."""
    description = f"{summary[0].upper()}{summary[1:]}. {more}"
    parser = subparsers.add_parser(name, help=summary, description=description)
    parser.set_defaults(run=run)
    return parser


def deliver(result: Any, output: str | None, report: str | None = None) -> None:
    """Save a run's result and its report, and show it. If one of these fails, the rest go on."""
    from skfedfs.cli._show import show
    from skfedfs.io import save_result
    from skfedfs.model_selection import FederatedGridSearchCV, save_report

    done, failures = [], []
    if output is not None:  # before printing, which a closed pipe can cut short
        if (problem := _failure_of(save_result, result, output)) is None:
            done.append(f"Saved to {output}.")
        else:
            failures.append(f"The result was not saved to {output}: {problem}.{_rescue(result)}")
    if report is not None and not isinstance(result, FederatedGridSearchCV):
        done.append("No report: nothing was validated.")
    elif report is not None:
        if (problem := _failure_of(save_report, result, report)) is None:
            done.append(f"Wrote the report to {report}.")
        else:
            failures.append(f"The report was not written to {report}: {problem}.")
    try:
        show(result)
        for line in done:
            note(line)
    finally:
        if failures:
            raise OSError(" ".join(failures))


def _failure_of(save: Callable[[Any, str], None], result: Any, path: str) -> str | None:
    try:
        save(result, path)
    except BrokenPipeError:
        raise
    except Exception as error:  # the system's own text would name a scratch file
        return (isinstance(error, OSError) and error.strerror) or str(error).rstrip(".")
    return None


def _rescue(result: Any) -> str:
    """Save the result in the first other folder that takes it, and say where."""
    from skfedfs.io import save_result

    for folder in (os.curdir, None):
        with suppress(OSError):
            handle, path = tempfile.mkstemp(".json", "skfedfs-result-", folder)
            os.close(handle)
            if _failure_of(save_result, result, path) is None:
                return f" It is in {os.path.abspath(path)} instead."
            os.remove(path)
    return ""


@contextmanager
def tidy_on_termination() -> Iterator[None]:
    """Treat a request to terminate like Ctrl-C, so that processes and keys are cleared away."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        signals = []
    signals = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in signals:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
