"""Our selectors against every rival, on both papers' data sets."""

import pandas as pd
from _common import HEADLINE_K, write_figure, write_table
from _runs import OURS
from _suites import (
    HBCPSO_PAPER,
    NEWER,
    PER_CLIENT,
    PER_CLIENT_WRAPPERS,
    RIVALS,
    TITLES,
    WRAPPERS,
    pick,
    run,
    run_parts,
    run_suite,
    scaled,
)

from skfedfs.plotting import CriticalDifferenceDisplay

#: From Tables II to VI of arXiv:2511.17796: the k of each set, and what the paper reports.
OUTSIDE_K = {"yeast": 31, "emotions": 28, "enron": 100, "cal500": 27, "Corel5k": 150}
OUTSIDE = {
    ("yeast", "FMLFS†"): (0.7534, 6.4199, 0.1732),
    ("yeast", "FedCMFS†"): (0.7590, 6.4531, 0.1717),
    ("yeast", "SSFMLFS†"): (0.7792, 6.1242, 0.1527),
    ("emotions", "SSFMLFS†"): (0.7749, 2.0420, 0.2064),
    ("enron", "SSFMLFS†"): (0.6687, 12.8647, 0.0847),
    ("cal500", "SSFMLFS†"): (0.5119, 128.3000, 0.1723),
    ("Corel5k", "SSFMLFS†"): (0.2409, 89.9625, 0.1051),
}


def overview(result):
    """Return each method's mean of each metric over the sets, from the best average precision."""
    means = {title: result.means(metric, HEADLINE_K).mean() for metric, title in TITLES.items()}
    return pd.DataFrame(means).sort_values("AP", ascending=False).rename_axis("method")


def write_suite(suite, selectors, seeds):
    result = run_suite(suite, selectors, seeds, HEADLINE_K)
    means = overview(result)
    if seeds > 1:
        means["stability"] = result.stability(HEADLINE_K).mean()
    write_table(f"comparison_{suite}", means, {"coverage": 2, "stability": 2}, seeds=seeds)
    by_set = result.means(k=HEADLINE_K).T.loc[means.index]
    write_table(f"comparison_{suite}_sets", by_set, 3)

    tests = {title: result.friedman(metric, HEADLINE_K) for metric, title in TITLES.items()}
    rows = {
        title: {"F": test.statistic, "p": f"{test.pvalue:.0e}"}
        | {"critical difference": test.critical_difference}
        | {f"rank of {name}": test.ranks[name] for name in OURS}
        | {"best rank": f"{test.ranks.idxmin()}, {test.ranks.min():.1f}"}
        for title, test in tests.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("metric")
    write_table(f"comparison_{suite}_test", table, 1, seeds=seeds)
    ranks, difference = tests["AP"].ranks, tests["AP"].critical_difference
    display = CriticalDifferenceDisplay(ranks, difference, metric="average_precision")
    write_figure(f"comparison_{suite}", display.plot().figure_)


def yahoo(seeds):
    write_suite("yahoo", OURS | RIVALS | NEWER, seeds)


def mulan(seeds):
    write_suite("mulan", OURS | HBCPSO_PAPER | RIVALS | PER_CLIENT | NEWER, seeds)


def wrappers(_):
    """The evolutionary rivals take longer than all the others together, and have three seeds."""
    tables = {
        title: overview(run_suite(suite, selectors, 3, HEADLINE_K, all_features=False))
        for title, suite, selectors in [
            ("Yahoo", "yahoo", WRAPPERS),
            ("the six", "mulan", PER_CLIENT_WRAPPERS),
        ]
    }
    write_table("comparison_wrappers", pd.concat(tables, names=["sets"]), {"coverage": 2}, seeds=3)


def outside(_):
    rows = {}
    for name, k in OUTSIDE_K.items():
        rivals = pick(RIVALS, *["FMLFS", "FedCMFS"] * (name == "yeast"))
        selectors = rivals | pick(NEWER, "SSFMLFS") | pick(RIVALS, "Random")
        result = run("outside", selectors, seeds=5, ks=k, n_clients=10, **scaled([name]))
        for method, scores in result.scores().items():
            theirs = OUTSIDE.get((name, method), [None] * 3)
            row = {"AP": scores.mean(), "±": scores.std(), "AP, paper": theirs[0]}
            for metric, value in zip(["coverage", "ranking_loss"], theirs[1:], strict=True):
                row[TITLES[metric]] = result.means(metric).loc[name, method]
                row[f"{TITLES[metric]}, paper"] = value
            rows[f"{name}, k = {k}", method] = row
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["set", "method"])
    write_table(
        "comparison_outside",
        table.astype(float),
        dict.fromkeys(table, 3) | {"coverage": 2, "coverage, paper": 2},
    )


if __name__ == "__main__":
    run_parts(__doc__, yahoo, mulan, wrappers, outside, seeds=5)
