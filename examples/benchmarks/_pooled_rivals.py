"""Selectors from other packages, which see the pooled rows. RIVALS list columns, best first."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import MultiTaskLasso
from sklearn.preprocessing import scale


def best(scores):
    return np.argsort(-np.asarray(scores), kind="stable")


def extra_trees(X, Y, k, seed):
    forest = ExtraTreesRegressor(100, max_features="sqrt", min_samples_leaf=5, random_state=seed)
    return best(forest.fit(X, Y).feature_importances_)


def mrmr(X, Y, k, seed):
    """Run mrmr_selection, with the mean over the labels of its F statistic as the relevance."""
    from mrmr import mrmr_classif
    from sklearn.feature_selection import f_classif

    def relevance(X, y):
        scores = [f_classif(X, label)[0] for label in Y.T if 0 < label.mean() < 1]
        return pd.Series(np.nan_to_num(scores).mean(axis=0), index=X.columns)

    frame, first = pd.DataFrame(X), pd.Series(Y[:, 0])
    return np.array(mrmr_classif(frame, first, k, relevance, n_jobs=1, show_progress=False))


def boruta(X, Y, k, seed):
    """Run Boruta, and order its columns by their rank there and then by their mean importance."""
    from boruta import BorutaPy

    class Forest(RandomForestRegressor):
        def fit(self, X, rows):  # BorutaPy takes one label, so it is given the rows' numbers
            return super().fit(X, Y[rows])

    forest = Forest(max_depth=7, max_features="sqrt")
    search = BorutaPy(forest, n_estimators=50, max_iter=20, random_state=seed)
    search.fit(X, np.arange(len(X)))
    return np.lexsort([-np.nanmean(search.importance_history_, axis=0), search.ranking_])


def boosting(X, Y, k, seed):
    """Add up LightGBM's gains over one model for each label."""
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(
        n_estimators=50, max_bin=63, importance_type="gain", n_jobs=1, random_state=seed, verbose=-1
    )
    labels = [label for label in Y.T if 0 < label.mean() < 1]
    return best(sum(model.fit(X, label).feature_importances_ for label in labels))


def knockoffs(X, Y, sites, fdr, seed):
    """Return the list that hidimstat's Gaussian knockoffs give, with a multi-task lasso.

    Columns and labels are centred within sites, and a missing value is its site's mean.
    """
    from hidimstat import ModelXKnockoff
    from hidimstat.samplers import GaussianKnockoffs

    X, Y = (pd.DataFrame(each).astype(float) for each in (X, Y))
    X, Y = (scale((each - each.groupby(sites).transform("mean")).fillna(0)) for each in (X, Y))
    copies = GaussianKnockoffs().fit(X).sample(random_state=seed)[0]
    lasso = MultiTaskLasso(2 / np.sqrt(len(X))).fit(np.c_[X, copies], Y)
    lead = np.subtract(*np.split(np.linalg.norm(lasso.coef_, axis=0), 2))
    return np.flatnonzero((lead > 0) & (lead >= ModelXKnockoff.knockoff_threshold(lead, fdr)))


RIVALS = {"extra trees": extra_trees, "mRMR": mrmr, "Boruta": boruta, "LightGBM": boosting}
