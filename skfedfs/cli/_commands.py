"""What the commands share."""

import argparse
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """Save a run's result and its report, and show it."""
    from skfedfs.cli._show import show
    from skfedfs.io import save_result

    if output is not None:  # before printing, which a closed pipe can cut short
        save_result(result, output)
    reported = report is not None and hasattr(result, "evidence_")
    if report is not None and reported:
        from skfedfs.model_selection import save_report

        save_report(result, report)
    show(result)
    if output is not None:
        note(f"Saved to {output}.")
    if report is not None:
        note(f"Wrote the report to {report}." if reported else "No report: nothing was validated.")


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
