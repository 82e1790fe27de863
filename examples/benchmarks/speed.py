"""Time every feature through each interface, with its peak memory. It needs two idle cores.

Each part writes its table to docs/benchmarks/results/speed_<part>.md.
"""

import argparse
import os
import platform
import sys
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from _common import write_table
from _timing import tabulate

#: Each part is the function of its name, which yields its cases, in one of these modules.
MODULES = {
    "_speed_fits": "published small_clients logistic large selectors models baselines",
    "_speed_studies": "search hospitals studies commands",
    "_speed_files": "reading",
    "_speed_sites": "sites many_sites stock",
}
PARTS = {part: module for module, parts in MODULES.items() for part in parts.split()}
#: The parts that take the checkout of the last release.
AGAINST_RELEASE = {"published", "small_clients"}


def describe_machine():
    machine = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "scikit-learn": sklearn.__version__,
        "pandas": pd.__version__,
    }
    write_table("speed_machine", pd.DataFrame([machine]), index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="a checkout of 0.2.0")
    parser.add_argument(
        "--only", metavar="TEXT", help="just print the cases with TEXT in the title"
    )
    args = parser.parse_args()
    names, failed = args.parts or list(PARTS), []
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if args.release is None and (needing := set(names) & AGAINST_RELEASE):
        parser.error(f"the part {min(needing)!r} needs --release")
    for name in names:
        part = getattr(import_module(PARTS[name]), name)
        if name in AGAINST_RELEASE:
            part = partial(part, args.release.resolve())
        try:
            table = tabulate(case for case in part() if (args.only or "") in case.title)
        except RuntimeError:
            traceback.print_exc(0)
            failed.append(name)
        else:
            if args.only is None:
                write_table(f"speed_{name}", table, index=False)
    describe_machine()
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
