"""
What does privacy cost?
=======================

:class:`~skfedfs.federation.DifferentialPrivacy` adds noise so that the result says little about any
one row. A smaller ε is a stronger promise, and needs more noise. We count how many of the useful
columns are still found, with and without a :class:`~skfedfs.federation.SecureSum`.
"""

# %%
# Make the noise repeatable
# -------------------------
# Privacy noise comes from the operating system, never from ``random_state``. This page must draw
# the same picture every time, so it sets ``test_seed``. That voids the guarantee, and each fit
# warns of it. **Leave it out on real data.** We also silence the warning that the noise will drown
# the signal, because the smallest budgets below are meant to do so.

import warnings

warnings.filterwarnings("ignore", message="test_seed makes the privacy noise predictable")
warnings.filterwarnings("ignore", message="The privacy noise is likely to drown")

# %%
# Fit at several budgets
# ----------------------
# Ten clients hold a generated table in which 10 of 100 columns matter. Each fit spends its whole
# budget, so a sweep like this belongs on generated or public data.

import pandas as pd

from skfedfs import FederatedForwardSelector
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum

data = make_federated_multilabel(
    5000, n_features=100, n_informative=10, n_redundant=0, n_clients=10, random_state=0
)
epsilons = [0.03, 0.1, 0.3, 1, 3]

records = []
for name, encryption in {"Noise and secure aggregation": SecureSum(), "Noise alone": None}.items():
    for epsilon in epsilons:
        for seed in range(3):
            privacy = DifferentialPrivacy(epsilon=epsilon, delta=1e-5, test_seed=seed)
            federation = Federation(privacy=privacy, encryption=encryption)
            selector = FederatedForwardSelector(10, federation=federation)
            selector.fit(data.data, data.target, client_ids=data.client_ids)
            found = selector.get_support()[data.informative].sum()
            records.append({"set-up": name, "epsilon": epsilon, "found": found})
print(selector.privacy_spent_)

plain = FederatedForwardSelector(10).fit(data.data, data.target, client_ids=data.client_ids)

# %%
# Each point is the mean of three draws of the noise.

import matplotlib.pyplot as plt

figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
means = pd.DataFrame(records).pivot_table("found", index="epsilon", columns="set-up", sort=False)
means.plot(ax=ax, style=["o-", "s-"], logx=True)
ax.axhline(plain.get_support()[data.informative].sum(), color="0.2", ls=":", label="No privacy")
ax.axhline(10 * 10 / 100, color="0.6", ls="--", label="Chance")
ax.set_xticks(epsilons, epsilons)
ax.minorticks_off()
ax.set(xlabel="ε (smaller is more private)", ylabel="Useful columns among the 10 picks")
ax.legend(loc="upper left", bbox_to_anchor=(0, 0.93))
plt.show()

# %%
# At the smallest budgets the picks are close to chance, and at the largest all the useful columns
# are found. Secure aggregation gets there with a smaller ε. Without it the server sees each upload,
# so every client must add the whole noise. With it the server sees only the total, and each client
# adds a share. More rows move both curves to the left.

# %%
# A table in ordinary units
# -------------------------
# A private fit cuts every row to the same length, so columns in large units crowd out the rest,
# and it warns of that. A private scaler mends it. :func:`~skfedfs.federation.federate` gives the
# two steps one budget.

import numpy as np
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedScaler
from skfedfs.federation import federate, total_privacy_spent

warnings.filterwarnings("ignore", message=".*took most of every row's length")
in_units = (data.data + 5) * np.geomspace(0.1, 300, 100)
federation = Federation(privacy=DifferentialPrivacy(1.0, test_seed=0), encryption=SecureSum())
for title, first in {"As they are": [], "Scaled first": [FederatedScaler()]}.items():
    pipe = federate(make_pipeline(*first, FederatedForwardSelector(10)), federation)
    ids = {f"{step}__client_ids": data.client_ids for step in pipe.named_steps}
    found = pipe.fit(in_units, data.target, **ids)[-1].get_support()[data.informative].sum()
    print(f"{title}: {found} of 10 found, at ε = {total_privacy_spent(pipe).epsilon:g}")

# %%
# :doc:`/guide/privacy` says what the guarantee covers, and what it does not.
