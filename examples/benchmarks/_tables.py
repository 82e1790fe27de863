"""The benchmarks' tables, with their missing values and their real sites."""

from functools import cache

import numpy as np
import pandas as pd
from _common import DATA, load
from sklearn.utils import Bunch

from skfedfs._utils import dense
from skfedfs.datasets import load_file, make_hospitals

#: The copy of Cleveland's file has 0 for disease, and codes of its own. These are the other files'.
CLEVELAND = {
    "cp": [4, 2, 3, 1],
    "restecg": [2, 0, 1],
    "slope": [3, 2, 1],
    "ca": [0, 1, 2, 3, np.nan],
    "thal": [np.nan, 6, 3, 7],
}


@cache
def table(name):
    """Return X with its missing values, Y, and each row's site."""
    if name.startswith("eICU"):
        return eicu("region" if name == "eICU" else "hospitalid")
    if name == "heart":
        return heart()
    if name == "infarction":
        frame = pd.read_csv(DATA / "clinical/MI.csv")
        labels = frame.loc[:, "FIBR_PREDS":"P_IM_STEN"]
        rest = frame.drop(columns=[*labels, "ID", "LET_IS", "SUM"])
        return Bunch(X=rest.to_numpy(float), Y=labels.to_numpy(), sites=np.zeros(len(rest), int))
    if name == "hospitals":
        data = make_hospitals(missing=0.1, random_state=0)
    elif name == "birds":
        files = [DATA / f"mulan/birds-{part}.arff" for part in ("train", "test")]
        data = load_file(files, client_column="location", accept="*")
    else:
        data = load(name)
    X, sites = dense(data.data), data.get("client_ids")
    sites = np.zeros(len(X), int) if sites is None else pd.factorize(sites)[0]
    return Bunch(X=X, Y=dense(data.target), sites=sites)


def eicu(site):
    """Take each patient's first row, with the two deaths and a stay of over three days."""
    frame = pd.read_csv(DATA / "sites/eicu/stays.csv").drop_duplicates("uniquepid")
    deaths = ["hospitaldischargestatus", "unitdischargestatus"]
    frame = frame.dropna(subset=[*deaths, site])
    Y = np.c_[frame[deaths] == "Expired", frame["unitdischargeoffset"] > 3 * 24 * 60]
    others = ["patientunitstayid", "uniquepid", "hospitalid", "region", "apacheadmissiondx"]
    X = frame.drop(columns=[*others, *deaths, "unitdischargeoffset", "predictedhospitalmortality"])
    X["age"] = pd.to_numeric(X["age"].replace("> 89", "90"))
    X = pd.get_dummies(X, dtype=float).astype(float)
    X = X.mask((X == -1) & (X.columns != "hospitaladmitoffset"))
    return Bunch(X=X.to_numpy(), Y=1 * Y, sites=pd.factorize(frame[site])[0])


def heart():
    """Read the four hospitals' files, with any grade of disease as the label."""
    parts = {
        path.name: pd.read_csv(path, na_values="?") for path in sorted(DATA.glob("sites/heart/*"))
    }
    cleveland = parts["processed.cleveland.data"]
    for column, codes in (CLEVELAND | {"target": [1, 0]}).items():
        cleveland[column] = np.take(codes, cleveland[column])
    frame = pd.concat(parts).replace({"chol": {0: np.nan}})
    Y = 1 * (frame.pop("target").to_numpy()[:, None] > 0)
    return Bunch(X=frame.to_numpy(float), Y=Y, sites=frame.index.codes[0].astype(int))
