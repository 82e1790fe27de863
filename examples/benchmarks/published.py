"""The published selectors as their papers run them."""

import resource
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from _common import HEADLINE_K, YAHOO, split, write_figure, write_table
from _runs import OURS, PUBLISHED, variant
from _suites import (
    HBCPSO_PAPER,
    KS,
    PER_CLIENT,
    PER_CLIENT_WRAPPERS,
    RIVALS,
    TITLES,
    WRAPPERS,
    pick,
    run_parts,
    run_suite,
)
from _timing import measure

from skfedfs.federation import DifferentialPrivacy, Federation, PrivacyWarning, SecureSum
from skfedfs.plotting import MetricCurveDisplay

#: Average precision in Table 4 of the Fed-AGFDO paper.
TABLE_4 = pd.Series([0.508, 0.609, 0.593, 0.716, 0.521, 0.644, 0.497, 0.716], YAHOO)
#: Its Table 19: seconds, peak MB, and kB up and down, for five clients and ten rounds.
TABLE_19 = {
    "Arts": (8014.14, 2454.1, 184.80, 166.32),
    "Reference": (8680.23, 2531.0, 317.20, 285.48),
    "Social": (7094.15, 2565.5, 418.80, 376.92),
}
COLUMNS = {
    "AGFDO": PUBLISHED["AGFDO"],
    "AGFDO, γ = 100": variant(PUBLISHED["AGFDO"], sparsity=100.0, scale=None),
    "HBCPSO": PUBLISHED["HBCPSO"],
    **HBCPSO_PAPER,
}
#: Ours, and the rivals of the Fed-MFSDHBCPSO paper.
FIELD = OURS | HBCPSO_PAPER | pick(RIVALS, "FMLFS", "Fuzzy FMFS", "FedCMFS", "Random")
FIELD |= PER_CLIENT | PER_CLIENT_WRAPPERS


def table(seeds):
    result = run_suite("yahoo", COLUMNS, seeds, HEADLINE_K, all_features=False)
    means = result.means(k=HEADLINE_K)[list(COLUMNS)].rename_axis(index="set", columns=None)
    means.insert(0, "AGFDO paper, Table 4", TABLE_4)
    means.loc["mean"] = means.mean()
    means.loc["standard error"] = result.scores(k=HEADLINE_K).groupby("seed").mean().sem()
    write_table("published", means, seeds=seeds)


def cost(_):
    def job(name):
        def call():
            history = pd.DataFrame(selector.fit(*data).history_)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            return {"peak": peak, **history[["bytes_up", "bytes_down"]].sum() / 1000}

        data, selector = split(name, 0)[:3], variant(COLUMNS["AGFDO, γ = 100"], n_rounds=10)
        return call

    rows = {}
    for name, theirs in TABLE_19.items():
        ours = measure(lambda name=name: job(name))
        rows[name, "paper"] = theirs
        rows[name, "here"] = [ours[key] for key in ("seconds", "peak", "bytes_up", "bytes_down")]
    columns = ["seconds", "peak MB", "kB up", "kB down"]
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["set", ""]), columns)
    write_table("published_cost", table, dict.fromkeys(columns, 0) | {"seconds": 1})


def curves(_):
    for suite, selectors in [("yahoo", OURS | RIVALS | WRAPPERS), ("mulan", FIELD)]:
        result = run_suite(suite, selectors, 3)
        names = result.datasets.index
        figure, axes = plt.subplots(
            len(names) // 2, 2, figsize=(10, 1.6 * len(names) + 1), layout="constrained"
        )
        for name, ax in zip(names, axes.flat, strict=True):
            display = MetricCurveDisplay.from_comparison(result, name, ax=ax, linewidth=1)
            ax.get_legend().remove()
        figure.legend(handles=display.lines_, loc="outside lower center", ncols=5, frameon=False)
        write_figure(f"curves_{suite}", figure)
        means = pd.DataFrame({title: result.means(m).mean() for m, title in TITLES.items()})
        means["mean rank in AP"] = result.friedman().ranks
        means = means.sort_values("AP", ascending=False).rename_axis("method")
        write_table(f"curves_{suite}", means, {"coverage": 2, "mean rank in AP": 1}, seeds=3)


def setup(_):
    federation = Federation(privacy=DifferentialPrivacy(1.0, 1e-5), encryption=SecureSum())
    bases = HBCPSO_PAPER | pick(OURS, "HBCPSO", "Forward")
    private = {f"{name}, ε = 1": variant(s, federation=federation) for name, s in bases.items()}
    ks = {name: [k, max(KS[name])] for name, k in HEADLINE_K.items()}  # the curves' rankings
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PrivacyWarning)
        own, pooled = (
            run_suite("mulan", private | FIELD, 3, ks, classifier=name).means(k=HEADLINE_K).T
            for name in ("per_client_mlknn", "mlknn")
        )
    own = own.assign(mean=own.mean(axis=1)).sort_values("mean", ascending=False)
    own["mean, pooled ML-kNN"] = pooled.mean(axis=1)
    write_table("hbcpso_setup", own.rename_axis("method"), 3, seeds=3)


if __name__ == "__main__":
    run_parts(__doc__, cost, table, curves, setup, seeds=5)
