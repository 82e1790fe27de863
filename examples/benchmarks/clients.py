"""Accuracy as the same rows are split over more clients."""

import matplotlib.pyplot as plt
from _common import write_figure, write_table
from _runs import OURS, THREE, jobs_for, run_all

COUNTS = [5, 20, 100]

if __name__ == "__main__":
    runs = run_all(
        job
        for title, selector in OURS.items()
        for n in COUNTS
        for job in jobs_for(selector, THREE, range(5), {"method": title, "clients": n}, n_clients=n)
    )
    table = runs.pivot_table("ap", "clients", "method")[list(OURS)]
    write_table("clients", table, seeds=5)

    figure, ax = plt.subplots(figsize=(5.5, 3.5))
    table.plot(ax=ax, marker="o", logx=True, xlabel="Clients", ylabel="Mean average precision")
    ax.set_xticks(COUNTS, map(str, COUNTS))
    ax.minorticks_off()
    ax.legend(title=None)
    write_figure("clients", figure)
