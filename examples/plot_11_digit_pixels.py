"""
Which pixels survive on the digits?
===================================

Five clients hold handwritten digits, each with its own mix of them. Every image is labelled with
the bars that would show its digit on a seven-segment display. The clients want to agree on 12 of
the 64 pixels without sharing an image.
"""

# %%
# Deal out the rows
# -----------------
# We hold some rows back for testing. ``ids`` says which client has each of the others.

from sklearn.model_selection import train_test_split

from skfedfs.datasets import load_digit_segments
from skfedfs.partition import dirichlet_partition

digits = load_digit_segments()
X_train, X_test, Y_train, Y_test = train_test_split(digits.data, digits.target, random_state=0)
ids = dirichlet_partition(Y_train, n_clients=5, random_state=0)

# %%
# Select, then classify
# ---------------------
# Each selector goes in front of :class:`~skfedfs.MLkNN`. Random pixels show what a choice is worth.

from sklearn.pipeline import Pipeline

from skfedfs import FederatedAGFDOSelector, FederatedForwardSelector, FederatedHBCPSOSelector, MLkNN
from skfedfs.baselines import RandomSelector

selectors = {
    "Forward": FederatedForwardSelector(12),
    "AGFDO": FederatedAGFDOSelector(12, random_state=0),
    "HBCPSO": FederatedHBCPSOSelector(12, random_state=0),
    "Random": RandomSelector(12, random_state=0),
}
accuracy = {}
for name, selector in selectors.items():
    pipe = Pipeline([("select", selector), ("classify", MLkNN())])
    pipe.fit(X_train, Y_train, select__client_ids=ids)
    accuracy[name] = pipe.score(X_test, Y_test)

# %%
# Look at the picks
# -----------------
# The grey background is the average image. Each kept pixel shows its place in ``ranking_``.

import matplotlib.pyplot as plt

figure, axes = plt.subplots(2, 2, figsize=(6.5, 7), layout="constrained")
for ax, (name, selector) in zip(axes.flat, selectors.items(), strict=True):
    ax.imshow(digits.images.mean(axis=0), cmap="Greys", vmax=24)
    for pixel in selector.get_support(indices=True):
        row, column = divmod(pixel, 8)
        ax.scatter(column, row, s=330, color="C0")
        ax.text(column, row, selector.ranking_[pixel], color="white", ha="center", va="center")
    ax.set(title=f"{name}\nall seven bars right: {accuracy[name]:.0%}", xticks=[], yticks=[])
plt.show()

# %%
# The three selectors pass over the blank left and right edges, where random choice wastes some of
# its picks. They agree on a core of pixels that tell one digit from another, and differ on the
# rest: neighbouring pixels say much the same, so there are many good sets.
