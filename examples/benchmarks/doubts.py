"""How often the reader stops on clean data, and how often it finds a fault that was put in.

Usage: python examples/benchmarks/doubts.py [N_TABLES]
"""

import sys

import numpy as np
import pandas as pd
from _common import DATA, FILES, OTHERS, ROOT, YAHOO, write_table

from skfedfs.datasets import load_file, load_frame

sys.path.append(str(ROOT / "tests"))
from clean_tables import clean_table


def stops(load, *source, **options):
    try:
        load(*source, missing="nan", **options)
    except ValueError as doubt:
        return str(doubt)
    return ""


def generated(seed, spoil=None):
    """Read a generated table. `spoil` changes a measurement that is added to it."""
    frame = clean_table(rng := np.random.default_rng(seed))
    if spoil:
        frame["creatinine"] = spoil(rng.lognormal(0, 0.4, len(frame)).round(2), frame.site)
    said = stops(load_frame, frame, "ill", client_column="site")
    return "'creatinine'" in said if spoil else bool(said)


if __name__ == "__main__":
    n = int(sys.argv[1]) if sys.argv[1:] else 500
    sets = [[DATA / file for file in FILES[name]] for name in YAHOO + OTHERS]
    sets.append(sorted(DATA.glob("mulan/birds*.arff")))
    several = [s for s in range(n // 5) if clean_table(np.random.default_rng(s)).site.max() > 0]
    faults = {
        "two cells of 9999": lambda x, site: np.r_[x[2:], 9999, 9999],
        "-1 in a tenth of the rows": lambda x, site: np.where(site.index % 10, x, -1),
        "µmol/L at one of several sites": lambda x, site: np.where(site, x, 88.4 * x),
    }
    found = {
        "benchmark sets": [bool(stops(load_file, paths)) for paths in sets],
        "clean generated tables": [generated(seed) for seed in range(n)],
        **{f"with {name}": [generated(s, one) for s in several] for name, one in faults.items()},
    }
    rows = {name: {"Tables": len(one), "With a doubt": sum(one)} for name, one in found.items()}
    write_table("doubts", pd.DataFrame(rows).T, digits=0)
