"""
Two federated selectors in a grid search
========================================

Fed-AGFDO and Fed-MFSDHBCPSO choose pixels of handwritten digits, and ML-kNN tells from those which
of a display's seven segments each digit lights. A plain ``GridSearchCV`` chooses the selector and
the number of pixels.
"""

# %%
# The search
# ----------
# Five clients hold the rows, each with its own mix of labels. With ``n_jobs=-1`` they work in
# parallel through joblib. ``select__client_ids`` is cut into folds along with the rows.

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector, MLkNN
from skfedfs.datasets import load_digit_segments
from skfedfs.metrics import average_precision_scorer
from skfedfs.partition import dirichlet_partition

digits = load_digit_segments()
X, Y = digits.data[:900], digits.target[:900]
ids = dirichlet_partition(Y, n_clients=5, random_state=0)

selectors = {
    "Fed-AGFDO": FederatedAGFDOSelector(n_jobs=-1, random_state=0),
    "Fed-MFSDHBCPSO": FederatedHBCPSOSelector(n_jobs=-1, random_state=0),
}
ks = [5, 10, 20, 40]
pipe = Pipeline([("select", selectors["Fed-AGFDO"]), ("classify", MLkNN())])
grid = {"select": list(selectors.values()), "select__n_features_to_select": ks}
search = GridSearchCV(pipe, grid, scoring=average_precision_scorer, cv=3)
search.fit(X, Y, select__client_ids=ids)
print(search.best_estimator_["select"])

# %%
# The scores
# ----------
# Each band is one standard deviation over the folds.

import matplotlib.pyplot as plt
import pandas as pd

from skfedfs.plotting import MetricCurveDisplay

means, deviations = (
    pd.DataFrame(search.cv_results_[key].reshape(2, -1).T, index=ks, columns=list(selectors))
    for key in ("mean_test_score", "std_test_score")
)
MetricCurveDisplay(means, deviations=deviations, metric="average_precision").plot()
plt.show()

# %%
# ML-kNN and ``GridSearchCV`` see the pooled rows, as in the two papers' experiments. The next
# example pools none.
