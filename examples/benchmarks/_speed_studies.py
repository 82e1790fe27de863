"""The cases of speed.py that run a whole study in one process."""

from functools import partial

import numpy as np
import pandas as pd
from _common import CACHE, DATA
from _speed_fits import LASSO, SEED, USUAL, fit, generated
from _timing import Case, Growth, command
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression
from skfedfs.federation import Federation, SecureSum
from skfedfs.model_selection import FederatedGridSearchCV, make_study

COUNTS = [6, 12, 24]
#: The flags for the same study, on the files that `write_sites` gives.
FLAGS = ["-k", ",".join(map(str, COUNTS)), "--seed", SEED, "--quiet"]
POOLED = GridSearchCV(
    make_pipeline(
        SimpleImputer(),
        StandardScaler(),
        SelectFromModel(LASSO, threshold=-np.inf),
        OneVsRestClassifier(LogisticRegression()),
    ),
    {"selectfrommodel__max_features": COUNTS},
    scoring="roc_auc",
)


def write_sites(**size):
    """Write a CSV file for each client, and return their paths."""
    X, Y, ids = generated(**size, alpha=None)
    table = pd.DataFrame(X.round(4)).add_prefix("x").join(pd.DataFrame(Y).add_prefix("label_"))
    folder = CACHE / "sites" / "-".join(map(str, size.values()))
    folder.mkdir(parents=True, exist_ok=True)
    for client, rows in table.groupby(ids):
        rows.to_csv(folder / f"site{client}.csv", index=False)
    return sorted(folder.glob("site*.csv"))


def select_command(**size):
    return partial(command, ["select", *write_sites(**size), "--labels=label_*", *FLAGS])


def pooled_script(**size):
    def call():
        table = pd.concat(map(pd.read_csv, files))
        POOLED.fit(table.filter(regex="^x"), table.filter(like="label_"))

    files = write_sites(**size)
    return call


def eicu():
    """Take each patient's first stay, its measurements, the two deaths and the hospital."""
    frame = pd.read_csv(DATA / "sites/eicu/stays.csv").drop_duplicates("uniquepid")
    frame = frame.dropna(subset=(deaths := ["hospitaldischargestatus", "unitdischargestatus"]))
    X = frame.loc[:, "intubated":"diabetes"].astype(float).replace(-1, np.nan)
    return X.to_numpy(), 1 * (frame[deaths] == "Expired").to_numpy(), frame["hospitalid"].to_numpy()


def studies():
    steps = make_pipeline(FederatedForwardSelector(), FederatedLogisticRegression())
    search = FederatedGridSearchCV(
        steps, {"federatedforwardselector__n_features_to_select": COUNTS}
    )
    pooled = fit(POOLED, pooled=True)
    yield Growth("Search over linear steps", fit(search), pooled, USUAL)
    yield Growth("`make_study`", fit(make_study(COUNTS)), pooled, USUAL)


def commands():
    yield Growth("`skfedfs select`", select_command, pooled_script, USUAL)


def search():
    def study(clients, **parameters):
        return fit(make_study(COUNTS), partial(generated, 5000, 40, 5, clients), **parameters)

    five, fifty = study(5), study(50)
    secure = partial(study, 50, federation=Federation(encryption=SecureSum()))
    hidden = secure()
    yield Case("50 clients, against 5", fifty, five, at_most=2.5)
    yield Case("With its references, against none", five, study(5, references=False), at_most=2)
    title = "50 clients under a secure sum, against none"
    yield Case(title, hidden, fifty, at_most=1.5)
    yield Case(title, hidden, fifty, figure="MB sent", at_most=2.5)
    # Under a secure sum no site is fitted alone in this process, so only here is the work the same.
    bare = secure(references=False), study(50, references=False)
    yield Case(f"{title}, both without references", *bare, at_most=1.5)


def hospitals():
    jobs = fit(make_study(12, cv="clients"), eicu), fit(make_study(12), eicu)
    yield Case("Each of eICU's hospitals left out, against five folds", *jobs, at_most=5)
