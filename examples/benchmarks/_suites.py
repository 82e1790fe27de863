"""The two selector papers' data sets, rivals and protocols, run through ``compare``."""

import argparse

from _common import CACHE, FILES, HBCPSO_SETS, YAHOO, load
from _runs import PUBLISHED, variant
from sklearn.preprocessing import MinMaxScaler

from skfedfs import baselines
from skfedfs._utils import dense
from skfedfs.evaluation import compare

RIVALS = {
    "FMLFS": baselines.FMLFSSelector(),
    "Fuzzy FMFS": baselines.FuzzyFMFSSelector(),
    "FedCMFS": baselines.FedCMFSSelector(),
    "ML-COPRAS": baselines.MLCOPRASSelector(),
    "GLFS": baselines.GLFSSelector(),
    "LRDG": baselines.LRDGSelector(),
    "PDMFS": baselines.PDMFSSelector(),
    "Org": baselines.OriginalOrderSelector(),
    "Random": baselines.RandomSelector(),
}
NEWER = {"Election": baselines.FeatureElectionSelector(), "SSFMLFS": baselines.SSFMLFSSelector()}
WRAPPERS = {"MOEA/D": baselines.MOEADSelector(), "NSGA-III": baselines.NSGA3Selector()}


def per_client(selectors):
    return {f"{name} per client": baselines.PerClientSelector(s) for name, s in selectors.items()}


def pick(selectors, *names):
    return {name: selectors[name] for name in names}


PER_CLIENT = per_client(pick(RIVALS, "GLFS", "LRDG", "PDMFS"))
PER_CLIENT_WRAPPERS = per_client(WRAPPERS)
#: Fed-MFSDHBCPSO with its paper's absolute penalty, on the columns as the suite gives them.
AS_PUBLISHED = variant(PUBLISHED["HBCPSO"], sparsity=0.1, scale=None)
HBCPSO_PAPER = {"HBCPSO, λ = 0.1": AS_PUBLISHED}

#: The points of a curve.
KS = dict.fromkeys(FILES, range(10, 101, 10))
KS |= {"Arts": range(2, 21, 2), "flags": range(2, 19, 2), "emotions": range(10, 71, 10)}
TITLES = {
    "average_precision": "AP",
    "coverage": "coverage",
    "ranking_loss": "ranking loss",
    "hamming_loss": "Hamming loss",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
}


def scaled(names):
    """Return the arguments of ``compare`` that scale these sets to [0, 1] inside each split."""
    datasets = {name: (dense(load(name).data), load(name).target) for name in names}
    return {"datasets": datasets, "preprocess": MinMaxScaler()}


def run_suite(suite, selectors, seeds, ks=KS, **options):
    """Compare on the Fed-AGFDO paper's sets, "yahoo", or the Fed-MFSDHBCPSO paper's, "mulan"."""
    if suite == "yahoo":
        options["datasets"] = {name: load(name) for name in YAHOO}
    else:  # that paper's "Org" is all features, which `compare` adds, and not the first k
        selectors = {name: each for name, each in selectors.items() if name != "Org"}
        options |= scaled(HBCPSO_SETS) | {"partition": "label_frequency"}
    return run(suite, selectors, seeds=seeds, ks=ks, **options)


def run_parts(description, *parts, seeds):
    """Call the parts that the command line names, or all, with its number of seeds."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(named)}; by default all")
    parser.add_argument("--seeds", type=int, default=seeds, help="default: %(default)s")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(named):
        parser.error(f"there is no part {min(unknown)!r}")
    for name in args.parts or named:
        named[name](args.seeds)


def run(title, selectors, **options):
    """Compare on every core, with a checkpoint of this title."""
    CACHE.mkdir(exist_ok=True)
    path = CACHE / f"comparison-{title}.jsonl"
    return compare(selectors, checkpoint=path, n_jobs=-1, verbose=1, on_error="raise", **options)
