"""The AFC classifier against its rivals, with and without attackers.

Usage: afc.py [comparison] [printed] [ablations] [defences] [sybils] [screening]
"""

import argparse
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _afc_runs import DEFENCES, measure_printed, runs, sybil_runs
from _common import memo, write_figure, write_table

#: The target of a run, as a share of FedAvg's final score on the same split.
TARGET = 0.97
SMALL_SETS = ["digits", "scene"]
LINEAR_SETS = [*SMALL_SETS, "Arts"]
SETS = [*LINEAR_SETS, "MNIST"]
RIVALS = ["FedAvg", "FedProx", "SCAFFOLD", "FedYogi", "Compression alone", "AFC"]
ABLATIONS = [
    "AFC, random selection",
    "AFC, no selection",
    "AFC, no clusters",
    "AFC, no compression",
    "AFC, no screening",
]
ATTACKS = ["sign flip", "scaling", "label flip", "backdoor"]
SHARES = [0.1, 0.2]
SYBILS = [(None, 0), *(("1 as 7", n) for n in (1, 2, 5)), *(("backdoor", n) for n in (1, 5))]
BACKDOORS = ["backdoor", "replacement", "replacement once"]


def seeds_for(name, seeds):
    return seeds[:2] if name == "MNIST" else seeds


def write(name, rows):
    """Write a table that names each data set once, and return it."""
    table = pd.DataFrame(rows)
    decimals = {column: 2 if column.startswith(("MB", "s to")) else 1 for column in table}
    whole = [c for c in table if c.startswith(("rounds", "ms ", "attackers", "success"))]
    shown = table.round(decimals)
    numbers = shown.select_dtypes(float).columns
    shown[numbers] += 0.0  # no "-0.0"
    if "data" in shown:
        shown["data"] = shown["data"].mask(shown["data"].duplicated(), "")
    write_table(name, shown, decimals | dict.fromkeys(whole, 0), index=False)
    return table


def summary(name, seeds, setup):
    """Return the row of a set-up without attackers."""
    clean, targets = runs(name, seeds, setup), TARGET * runs(name, seeds, "FedAvg").score
    reached = []
    for curve, seconds, target in zip(clean.curve, clean.seconds, targets, strict=True):
        count = np.argmax(curve >= target) + 1
        reached.append((count, seconds[:count].sum()) if curve.max() >= target else (np.inf,) * 2)
    rounds, seconds = np.nan_to_num(np.median(reached, axis=0), posinf=np.nan)
    return {
        "data": name,
        "set-up": setup,
        "score": clean.score.mean(),
        "±": clean.score.std(),
        "MB to server": clean.bytes_up.mean(),
        "MB to clusters": clean.bytes_to_clusters.mean(),
        "MB down": clean.bytes_down.mean(),
        "rounds to target": rounds,
        "ms a round": 1000 * np.mean(clean.seconds.tolist()),
        "s to target": seconds,
    }


def comparison(seeds):
    rows = [summary(name, seeds_for(name, seeds), setup) for name in SETS for setup in RIVALS]
    table = pd.concat(claims(write("afc_comparison", rows), seeds), axis=1)
    table.insert(0, "paper", [4.3, 49, 49, 35, 2.8, 95])
    write_table("afc_claims", table.round(1) + 0.0, 1)
    draw(seeds)


def printed(seeds):
    """Run AFC as its paper prints it. Paillier is slow, so it has one split of digits."""
    setups = ["FedAvg", "AFC", "as printed", "with Laplace noise", "with Gaussian noise"]
    cases = [(name, setup, seeds) for name in SMALL_SETS for setup in setups]
    cases.insert(len(setups), ("digits", "with Gaussian noise and 512-bit Paillier", seeds[:1]))
    rows = []
    for name, setup, used in cases:
        keys = [(name, seed, setup) for seed in used]
        found = [memo("afc", ("printed", key), partial(measure_printed, *key)) for key in keys]
        means = pd.DataFrame(found).mean().to_dict()
        rows.append({"data": name, "set-up": setup, "seeds": len(used)} | means)
    write("afc_printed", rows)


def ablations(seeds):
    setups = ["AFC", *ABLATIONS, "AFC, fixed clusters", "AFC, fixed clusters, no selection"]
    setups += ["AFC, unweighted", "AFC, fixed clusters, unweighted"]
    write("afc_ablations", [summary(name, seeds, s) for name in SMALL_SETS for s in setups])


def defences(seeds):
    tables = {"success": [], "cost": [], "left_out": []}
    for name in [*SMALL_SETS, "MNIST"]:
        used = seeds if name in SMALL_SETS else seeds[:1]
        reference = runs(name, used, "FedAvg")
        for setup in ["FedAvg", *(DEFENCES if name in SMALL_SETS else ["Screening"])]:
            cells = {"no attack": outcome(runs(name, used, setup), reference)}
            cells |= {a: outcome(runs(name, used, setup, a, 0.1), reference) for a in BACKDOORS}
            for key, rows in tables.items():
                if setup != "FedAvg" or key != "left_out":
                    row = {"data": name, "defence": setup.replace("FedAvg", "none")}
                    rows.append(row | {attack: cell[key] for attack, cell in cells.items()})
    for key, rows in tables.items():
        write(f"afc_backdoors_{key}", rows)


def outcome(found, reference):
    """Return a backdoor's success, bold if it is beaten, the points lost and the share left out."""
    success, points = found.success.mean(), (reference.score - found.score).mean()
    attacked = found.hostile.sum() > 0
    bold = "**" * bool(attacked and success < 10 and points <= 2.8)
    return {
        "success": f"{bold}{success:.1f}{bold}",
        "cost": points,
        "left_out": caught(found) if attacked else wronged(found),
    }


def caught(found):
    return 100 * found.caught.sum() / found.hostile.sum()


def wronged(found):
    return 100 * found.wronged.sum() / found.honest.sum()


def sybils(seeds):
    rows = []
    for name, (attack, count) in product(["digits", "MNIST"], SYBILS):
        found = {
            defence: sybil_runs(name, seeds_for(name, seeds), defence, attack, count).mean()
            for defence in ["none", "Screening", "Krum", "FoolsGold"]
        }
        row = {"data": name, "attack": attack or "none", "sybils": count}
        row |= {f"success, {d}": f.success if attack else None for d, f in found.items()}
        rows.append(row | {f"score, {d}": found[d].score for d in ["none", "FoolsGold"]})
    write("afc_sybils", rows)


def screening(seeds):
    write("afc_screening_left_out", left_out(seeds))
    write("afc_screening_cost", cost(seeds))
    write("afc_screening_parts", attacked_parts(seeds))


def left_out(seeds):
    for attack, share in [(None, 0.0), *product(ATTACKS, SHARES)]:
        found = {name: runs(name, seeds, "AFC", attack, share) for name in LINEAR_SETS}
        row = {"attack": attack or "none", "attackers %": 100 * share}
        row |= {f"caught, {name}": caught(f) if attack else None for name, f in found.items()}
        row["false alarms"] = max(map(wronged, found.values()))
        every = pd.concat(found)
        row["hostile updates"] = 100 * every.hostile.sum() / (every.hostile + every.honest).sum()
        yield row


def lost(name, seeds, setup, attack, share):
    return (runs(name, seeds, setup).score - runs(name, seeds, setup, attack, share).score).mean()


def cost(seeds):
    for attack, share in product([*ATTACKS, "absent"], SHARES):
        row = {"attack": attack, "attackers %": 100 * share}
        for name in LINEAR_SETS:
            row[f"{name}, screened"] = lost(name, seeds, "AFC", attack, share)
            if attack != "absent":
                row[f"{name}, unscreened"] = lost(name, seeds, "AFC, no screening", attack, share)
        yield row


def attacked_parts(seeds):
    for setup in ["FedAvg", "FedProx", "Compression alone", "AFC", *ABLATIONS]:
        row = {"set-up": setup}
        row |= {f"lost, {name}": lost(name, seeds, setup, "sign flip", 0.1) for name in LINEAR_SETS}
        for name in LINEAR_SETS:
            row[f"success, {name}"] = runs(name, seeds, setup, "backdoor", 0.1).success.mean()
        yield row


def claims(table, seeds):
    for name, rows in table.set_index("set-up").groupby("data", sort=False):
        afc, fedavg = rows.loc["AFC"], rows.loc["FedAvg"]
        uploaded = afc["MB to server"] + afc["MB to clusters"]
        backdoor = runs(name, seeds_for(name, seeds), "AFC", "backdoor", 0.1)
        rounds = afc["rounds to target"] / fedavg["rounds to target"]
        column = {
            "Points of score above FedAvg": afc["score"] - fedavg["score"],
            "% fewer bytes uploaded, to clusters or server": 100
            * (1 - uploaded / fedavg["MB to server"]),
            "% fewer bytes, downloads included": 100
            * (1 - (uploaded + afc["MB down"]) / (fedavg["MB to server"] + fedavg["MB down"])),
            "% fewer rounds to the target": 100 * (1 - rounds),
            "Points lost to 10% backdoor attackers": afc["score"] - backdoor.score.mean(),
            "% of backdoor updates left out": caught(backdoor),
        }
        yield pd.Series(column, name=name)


def draw(seeds):
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.4), layout="constrained")
    for name, axis in zip(SETS, axes.flat, strict=True):
        for setup, style in zip(RIVALS, ["-", "--", "-.", "-.", ":", "-"], strict=True):
            curve = np.mean(runs(name, seeds_for(name, seeds), setup).curve.tolist(), axis=0)
            axis.plot(np.arange(len(curve)) + 1, curve, style, label=setup)
        axis.set(title=name, xlabel="training round", ylabel="test score, %")
        axis.set_ylim(bottom=max(axis.get_ylim()[0], curve[-1] - 12), top=None)
        axis.set_ylim(top=max(line.get_ydata().max() for line in axis.lines) + 0.5)
    axes[0, 0].legend()
    write_figure("afc_rounds", figure)


def main():
    parts = {
        part.__name__: part
        for part in (comparison, printed, ablations, defences, sybils, screening)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.seeds)


if __name__ == "__main__":
    main()
