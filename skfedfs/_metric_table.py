"""The one list of metrics. It imports nothing heavy, since the command line's help reads it."""

from typing import NamedTuple


class Metric(NamedTuple):
    """What is known of a metric, apart from how to compute it."""

    #: As it is spelt inside a sentence.
    title: str
    #: 1 if higher is better, and -1 if lower is.
    sign: int
    #: In a clinician's words.
    meaning: str
    #: Whether it ranks the labels of a row, and so needs more than one.
    ranks: bool = False
    #: The names of scikit-learn's scorers that mean the same.
    sklearn: tuple[str, ...] = ()
    #: Whether sums over the clients give it.
    summed: bool = True


METRICS = {
    "average_precision": Metric(
        "average precision",
        1,
        "how near the top a row's own outcomes rank, where a row with none counts as perfect",
        ranks=True,
    ),
    "coverage": Metric(
        "coverage", -1, "the steps down a row's ranking to its last outcome", ranks=True
    ),
    "ranking_loss": Metric(
        "ranking loss", -1, "how often an absent outcome ranks above a present one", ranks=True
    ),
    "hamming_loss": Metric("Hamming loss", -1, "the share of wrong yes-or-no calls"),
    "macro_f1": Metric(
        "macro F1",
        1,
        "the balance of missed outcomes and false alarms, with every outcome counting equally",
        sklearn=("f1_macro",),
    ),
    "micro_f1": Metric(
        "micro F1",
        1,
        "the balance of missed outcomes and false alarms, over all calls",
        sklearn=("f1_micro",),
    ),
    "accuracy": Metric(
        "accuracy",
        1,
        "the share of rows with every outcome called correctly",
        sklearn=("accuracy",),
    ),
    "log_loss": Metric(
        "log loss", -1, "how far the risks are from what happened", sklearn=("neg_log_loss",)
    ),
    "brier": Metric(
        "Brier score", -1, "the mean squared error of the risks", sklearn=("neg_brier_score",)
    ),
    "roc_auc": Metric(
        "ROC AUC",
        1,
        "how often a row with an outcome gets a higher risk than one without",
        sklearn=("roc_auc", "roc_auc_ovr"),
    ),
    "pooled_roc_auc": Metric(
        "pooled ROC AUC",
        1,
        "the same with rows of different sites compared too, which rewards telling sites apart",
    ),
    "one_error": Metric(
        "one error", -1, "how often an absent outcome ranks first", ranks=True, summed=False
    ),
}
#: Those that a federated search can compute.
SUMMED = tuple(name for name, metric in METRICS.items() if metric.summed)
#: The six that papers on multi-label feature selection report.
USUAL = tuple(METRICS)[:6]


def heading(name: str) -> str:
    """Spell a metric's name, ours or a user's, for a heading or an axis."""
    if name in METRICS:
        name = METRICS[name].title
    elif name.islower():
        name = name.replace("_", " ").replace("f1", "F1").replace("roc auc", "ROC AUC")
    else:
        return name
    return name[0].upper() + name[1:]
