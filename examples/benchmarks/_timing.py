"""Time jobs, each in a process of its own, and tabulate them. For Linux.

A job is a function that prepares its input, and returns the call to time. That call may return a
dict of further figures, such as ``{"rounds": 3}``, or of its own ``"seconds"``.
"""

import sys
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from io import StringIO
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from skfedfs.cli import main

#: A call is repeated until it has taken this many seconds or run this often. The quickest counts.
ENOUGH_SECONDS, MOST_REPEATS = 1.5, 10
#: The seconds for a figure that is set against a target, where chance could decide.
CAREFUL_SECONDS = 12


def measure(job, enough=ENOUGH_SECONDS):
    """Return the seconds on the clock of a job's call, and the MB that it adds at its peak."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(_run(job, enough)))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        raise RuntimeError("The job failed with the error above.") from None
    finally:
        process.join()


def _run(job, enough):
    warnings.simplefilter("ignore")
    call, runs = job(), []
    before = _megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    while len(runs) < MOST_REPEATS and sum(run["seconds"] for run in runs) < enough:
        start = time.perf_counter()
        figures = call()
        run = {"seconds": time.perf_counter() - start, "MB": _megabytes("VmHWM") - before}
        runs.append(run | figures if isinstance(figures, dict) else run)
        del figures
    return min(runs, key=lambda run: run["seconds"]) | {"MB": runs[0]["MB"]}


def _megabytes(field):
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6


def command(line):
    """Run a command of skfedfs in this process, with its output hidden unless it fails."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as said:
        status = main([str(word) for word in line])
    if status:
        sys.exit(said.getvalue())


def number(value):
    """Show three digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Case:
    """A figure of one job over that of another, or by itself, with its target if it has one."""

    title: str
    job: Callable
    against: Callable | None = None
    figure: str = "seconds"
    at_most: float | None = None
    #: How many times smaller than the other job's the figure must be.
    times_less: float | None = None

    def row(self, measured):
        timed = self.figure == "seconds" and (self.at_most or self.times_less)
        measured = partial(measured, enough=CAREFUL_SECONDS if timed else ENOUGH_SECONDS)
        ours, theirs = measured(self.job), self.against and measured(self.against)
        value = ours[self.figure] / (theirs[self.figure] if theirs else 1)
        result, target, met = number(value) + (" ×" if theirs else ""), None, None
        if self.at_most:
            target, met = f"at most {self.at_most:g}", value <= self.at_most
        if self.times_less:
            result, target = f"{number(1 / value)} × as fast", f"at least {self.times_less:,g}"
            met = 1 / value >= self.times_less
        return {
            "case": self.title,
            "measured": f"{number(ours[self.figure])} {self.figure}",
            "against": theirs and number(theirs[self.figure]),
            "result": result,
            "target": target and target + ("" if met else ", **missed**"),
            "MB": f"{ours['MB']:,.0f}",
        }


@dataclass
class Growth:
    """A job beside its pooled equivalent, at a usual size and with each of its sides tenfold.

    Both take the size as keywords.
    """

    title: str
    job: Callable
    pooled: Callable
    size: dict

    def row(self, measured):
        sizes = {"usual": self.size}
        sizes |= {f"10 × {side}": self.size | {side: 10 * n} for side, n in self.size.items()}
        row = {"case": self.title}
        for name, size in sizes.items():
            ours = measured(self.job, **size)
            theirs = measured(self.pooled, **self.size if name == "10 × clients" else size)
            ratio = number(ours["seconds"] / theirs["seconds"])
            row[name] = f"{number(ours['seconds'])} s, {ratio} ×, {ours['MB']:,.0f} MB"
        return row


def tabulate(cases):
    """Return a row for each case. A job that several share is run once."""
    known, rows = {}, []

    def measured(job, enough=ENOUGH_SECONDS, **size):
        if (key := (job, *size.values())) not in known:
            known[key] = measure(lambda: job(**size), enough)
        return known[key]

    for case in cases:
        rows.append(case.row(measured))
        print(*filter(None, rows[-1].values()), sep="; ", file=sys.stderr, flush=True)
    return pd.DataFrame(rows).dropna(axis=1, how="all")
