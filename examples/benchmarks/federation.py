"""What compression, screening and encryption cost the published selectors.

Usage: federation.py [compression] [screening] [encryption]
"""

import sys
import time

import numpy as np
import pandas as pd
from _common import YAHOO, load, split, write_table
from _runs import PUBLISHED, jobs_for, run_all, variant

from skfedfs.federation import Compression, Federation, Paillier, Screening, SecureSum
from skfedfs.federation.faults import LabelFlip, PushColumns, Scaling, SignFlip

N_CLIENTS = 20
ATTACKED_SETS = ["Arts", "Education", "Health"]
N_PUSHED = 10


def compression(seeds=range(5)):
    set_ups = {"none": None, "keep=0.25, bits=8": Federation(compression=Compression())}
    runs = run_all(
        job
        for title, selector in PUBLISHED.items()
        for set_up, federation in set_ups.items()
        for job in jobs_for(
            variant(selector, federation=federation),
            YAHOO,
            seeds,
            {"method": title, "compression": set_up},
        )
    )
    means = runs.groupby(["method", "compression"], sort=False)[["ap", "bytes_up"]].mean()
    plain = means.xs("none", level="compression").reindex(means.index, level="method")
    table = pd.DataFrame(
        {
            "bytes uploaded": means["bytes_up"],
            "bytes saved, %": 100 * (1 - means["bytes_up"] / plain["bytes_up"]),
            "average precision": means["ap"],
            "lost": plain["ap"] - means["ap"],
        }
    )
    write_table("compression", table, {"bytes uploaded": 0, "bytes saved, %": 1})


def screening(seeds=range(3)):
    jobs = []
    for name in ATTACKED_SETS:
        for seed in seeds:
            rng = np.random.default_rng([seed, len(name)])
            clients = rng.permutation(N_CLIENTS).tolist()
            pushed = rng.permutation(load(name).data.shape[1])[:N_PUSHED].tolist()
            attacks = [("none", None, 0)]
            attacks += [("sign flip", SignFlip(), count) for count in (2, 4)]
            attacks += [("scaling by 10", Scaling(10), count) for count in (2, 4)]
            attacks += [("shuffled labels", LabelFlip(shuffle=True), 4)]
            attacks += [(f"pushing {N_PUSHED} columns", PushColumns(pushed), 4)]
            for attack, fault, count in attacks:
                for screen in (None, Screening()):
                    faults = dict.fromkeys(clients[:count], fault)
                    tags = {"attack": attack, "attackers": f"{count / N_CLIENTS:.0%}"}
                    tags |= {"screened": screen is not None, "bad": clients[:count]}
                    for title, selector in PUBLISHED.items():
                        federation = Federation(screening=screen, faults=faults)
                        jobs += jobs_for(
                            variant(selector, federation=federation),
                            [name],
                            [seed],
                            {"method": title, **tags},
                            n_clients=N_CLIENTS,
                        )
    runs = run_all(jobs)
    runs["caught"] = [sum(run.left_out[c] for c in run.bad) for run in runs.itertuples()]
    runs["alarms"] = runs["left_out"].map(lambda counts: counts.total()) - runs["caught"]
    runs["attacks"] = runs["bad"].map(len) * runs["n_rounds"]
    runs["honest"] = N_CLIENTS * runs["n_rounds"] - runs["attacks"]

    rows = {}
    for key, group in runs.groupby(["method", "attack", "attackers"], sort=False):
        on, off = group[group["screened"]], group[~group["screened"]]
        clean = runs[(runs["method"] == key[0]) & (runs["attack"] == "none") & ~runs["screened"]]
        rows[key] = {
            "attacks left out, %": 100 * on["caught"].sum() / (on["attacks"].sum() or np.nan),
            "honest left out, %": 100 * on["alarms"].sum() / on["honest"].sum(),
            "lost, screened": clean["ap"].mean() - on["ap"].mean(),
            "lost, unscreened": clean["ap"].mean() - off["ap"].mean(),
        }
    table = pd.DataFrame(rows).T.rename_axis(["method", "attack", "attackers"])
    table = table.sort_index(level="method", sort_remaining=False, kind="stable")
    write_table("screening", table, {"attacks left out, %": 1, "honest left out, %": 1})


def encryption():
    data, fits, rows = split("Education", 0), {}, {}
    for scheme, part in {"none": None, "secure sum": SecureSum(), "Paillier": Paillier()}.items():
        fits[scheme] = fit = variant(PUBLISHED["AGFDO"], n_features_to_select=50, random_state=0)
        fit.set_params(federation=Federation(encryption=part))
        start = time.process_time()
        fit.fit(data.X_train, data.Y_train, data.client_ids)
        rows[scheme] = {
            "seconds": time.process_time() - start,
            "bytes uploaded": float(sum(record["bytes_up"] for record in fit.history_)),
            "same features": (fit.get_support() == fits["none"].get_support()).all(),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("encryption")
    write_table("encryption", table, {"seconds": 1, "bytes uploaded": 0})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (compression, screening, encryption)}
    for name in sys.argv[1:] or parts:
        parts[name]()
