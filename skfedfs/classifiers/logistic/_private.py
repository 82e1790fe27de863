"""The stand-in for logistic regression under differential privacy: a linear model on noisy sums.

Two small rounds find how long rows are and how common labels are. In the third, u is a row's
features and v its labels, each cut to a length that the request names and then divided by it. The
row adds uuᵀ, uvᵀ, u and v, with the positive and negative parts of u apart in uvᵀ and u. No two
rows' terms of a kind are then more than a right angle apart, so each kind moves by at most √2.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense
from skfedfs.classifiers.logistic._discriminant import (
    denoised_gram,
    discriminant,
    posterior_means,
    shrunk,
)
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    PrivacyWarning,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
    within_reach,
)
from skfedfs.summaries import (
    CLEAR,
    AskingServer,
    LabelRates,
    added,
    clear_runs,
    inner_products,
    noisy_plan,
    order_of,
    signed_parts,
    warn_if_lopsided,
    weighted_quantiles,
    with_total,
)

#: The upper edges of the bins for a row's length, and for its number of labels.
_LENGTHS = 2.0 ** (np.arange(-60, 81) / 2)
_COUNTS = np.array([1, 2, 3, 4, 6, 9, 16, 32, 128])
_SIZES_SHARE, _RATES_SHARE = 0.04, 0.12
#: The weight of each kind of term in the last upload.
_WEIGHTS = {"xy": 1.0, "xx": 0.25, "x": 0.3, "y": 0.15}
#: The ridge, in deviations of the noise on the diagonal.
_RIDGE = 1.4


@dataclass
class PrivateLinear(Method, ClientHalf):
    """Three rounds, of which the last serves every subset of the columns."""

    setting: Setting

    in_blocks = True
    max_rounds = 3
    memory_advice = "Select fewer columns first, or lower n_jobs."

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _LinearServer(self.setting)

    def plan(self, request: Arrays) -> Plan:
        width, n_labels = self.setting.n_features, self.setting.n_labels
        order = order_of(self.setting)
        shapes: dict[str, tuple[int, ...]]
        if not request:
            shapes = {"lengths": _LENGTHS.shape, "counts": _COUNTS.shape, "peaks": ()}
            return noisy_plan(shapes, 5 ** (1 / order), order, _SIZES_SHARE)
        last = {"radius": (), "rates": (n_labels,)} if len(request) > 1 else {}
        check_arrays(request, {"most": (), **last})
        if not 1 <= request["most"] <= n_labels:
            raise ValueError("The request's 'most' is not a number of labels.")
        if not last:
            return LabelRates(self.setting, float(request["most"])).plan(_RATES_SHARE)
        if request["radius"] not in _LENGTHS or np.abs(request["rates"] - 0.5).max() > 0.5:
            raise ValueError("The request is outside the bounds that its sensitivity relies on.")
        shapes = {"xy": (2, width, n_labels), "xx": (width * (width + 1) // 2,)}
        shapes |= {"x": (2, width), "y": (n_labels,)}
        bound = sum(2 * weight**order for weight in _WEIGHTS.values()) ** (1 / order)
        return noisy_plan(shapes, bound, order, 1 - _SIZES_SHARE - _RATES_SHARE)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        width = self.setting.n_features
        return 8 * width * (width * (6 + 4 * n_workers) + 300 * self.setting.n_labels)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        with np.errstate(under="ignore"):
            parts = blocks(X, Y, width=3 * self.setting.n_labels)
            return added(self._sums(within_reach(x), dense(y), request) for x, y in parts)

    def _sums(self, X: Matrix, Y: Array, request: Arrays) -> Arrays:
        order = order_of(self.setting)
        if len(request) == 1:
            return LabelRates(self.setting, float(request["most"])).sums(Y)
        lengths = (abs(X) ** order).sum(axis=1) ** (1 / order)
        if not request:
            return _sizes(X, Y, lengths)
        U = sparse.diags_array(1 / np.maximum(lengths, request["radius"])) @ X
        V = np.where(np.isnan(Y), request["rates"], Y)
        V /= np.maximum((V**order).sum(axis=1, keepdims=True), request["most"]) ** (1 / order)
        parts, width = signed_parts(U), X.shape[1]
        sums = {
            "xy": inner_products(parts, V).reshape(2, width, -1),
            "xx": (inner_products(U, U) * _doubling(width))[np.tri(width, dtype=bool)],
            "x": parts.sum(axis=0).reshape(2, width),
            "y": V.sum(axis=0),
        }
        return {name: _WEIGHTS[name] * array for name, array in sums.items()}


def _doubling(width: int) -> Array:
    """Return the factors that give a symmetric matrix's triangle the length of the whole."""
    return np.where(np.eye(width, dtype=bool), 1, np.sqrt(2))


def _sizes(X: Matrix, Y: Array, lengths: Array) -> Arrays:
    """Count rows by length and by labels, and sum how much of a row its largest entries take."""
    filled = lengths > _LENGTHS[0]
    squares = (sparse.diags_array(filled / np.maximum(lengths, _LENGTHS[0])) @ X) ** 2
    peaks = (squares**2).sum(axis=1) / np.maximum(squares.sum(axis=1) ** 2, 1e-100)
    found = {"lengths": (_LENGTHS, lengths[filled]), "counts": (_COUNTS, (Y == 1).sum(axis=1))}
    return {"peaks": np.array(peaks.sum())} | {
        name: 1.0 * np.bincount(np.searchsorted(edges[:-1], values), minlength=len(edges))
        for name, (edges, values) in found.items()
    }


def linear_model(sums: Arrays, multiclass: bool) -> Arrays:
    """Add the weights and levels to a model's covariances, in the form of the logistic one."""
    ridge, reach = sums["shape"]
    weights, levels = discriminant(
        sums["gram"], sums["cross"], sums["rates"], ridge, reach, multiclass
    )
    none = np.zeros((0, len(sums["gram"])))
    return sums | {"weights": weights[:, None], "levels": levels, "knots": none, "usable": none}


class _LinearServer(AskingServer):
    model: Arrays

    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    def receive(self, total: Total) -> None:
        if not self.asked:
            self._choose_cuts(total)
        elif len(self.asked) == 1:
            counting = LabelRates(self._setting, float(self.asked["most"]))
            rates, self._recorded = counting.read(total)
            self.asked = self._cuts | {"rates": rates}
        else:
            self._solve(total)
            self.has_result = True

    def _choose_cuts(self, total: Total) -> None:
        """Cut up to half of the rows short, and the fewer the less noise there is."""
        shares = {name: array / total.n_rows for name, array in total.arrays.items()}
        noise, width = total.noise / total.n_rows, self._setting.n_features
        level = 1 - np.clip(3 * noise * np.sqrt(width), 0.005, 0.5)
        lengths = shares["lengths"][None]
        lengths = (lengths * clear_runs(lengths[None], noise, CLEAR - 1)[0]).clip(0)
        radius = weighted_quantiles(_LENGTHS[None], lengths, (level,)) if lengths.any() else 1.0
        counts = shares["counts"][None]
        counts = with_total(np.where(counts > 2 * noise, counts, -1), np.ones(1))
        most = 1.0 * weighted_quantiles(_COUNTS[None], counts, (level, max(level, 0.97)))
        most = most.clip(max=1 if self._setting.multiclass else self._setting.n_labels)
        self._cuts = {"radius": np.reshape(radius, ()), "most": most[0].reshape(())}
        self.asked = {"most": most[1].reshape(())}
        kurtosis = width * (shares["peaks"] - 2 * noise) / np.clip(lengths.sum(), 0.2, 1)
        self._reach = np.sqrt(np.clip(kurtosis - 2, 1, width))

    def _solve(self, total: Total) -> None:
        setting, rates, width = self._setting, self.asked["rates"], self._setting.n_features
        means = {k: array / total.n_rows / _WEIGHTS[k] for k, array in total.arrays.items()}
        noise = {name: total.noise / total.n_rows / weight for name, weight in _WEIGHTS.items()}
        # Counts have no negative part, and its sums would only add noise.
        mass = means["x"].sum(axis=1)
        signs = np.array([1, -1]) * ((mass == mass.max()) | (mass > 3 * noise["x"] * width**0.5))
        both = np.linalg.norm(signs)
        centre = shrunk(signs @ means["x"], noise["x"] * both)

        gram = np.zeros((width, width))
        gram[np.tri(width, dtype=bool)] = means["xx"]
        gram = (gram + np.tril(gram, -1).T) / _doubling(width)
        self._warn(np.abs(signs) @ means["x"], noise["x"] * both, centre, np.trace(gram))
        gram = denoised_gram(gram - np.outer(centre, centre), noise["xx"])
        cross = np.tensordot(signs, means["xy"], 1) - np.outer(centre, means["y"])
        scales = np.outer(np.sqrt(np.diag(gram)), (rates * (1 - rates)) ** 0.75)
        cross = posterior_means(cross, scales, noise["xy"] * both)
        if noise["xy"] * both > 0.4 * np.median(scales.max(axis=1)):
            warnings.warn(
                f"The privacy noise is likely to drown the signal of {total.n_rows:,} rows, so the "
                "model may know little but the labels' frequencies. Use fewer columns or a larger "
                "epsilon, or let the clients share one noise with a secure sum.",
                PrivacyWarning,
                stacklevel=2,
            )

        radius, most = self._cuts["radius"], self._cuts["most"] ** (1 / order_of(setting))
        sums = {
            "gram": gram * radius**2,
            "cross": cross * radius * most / self._recorded,
            "rates": rates,
            "moments": radius * np.array([centre, np.sqrt(np.diag(gram))]),
            "shape": np.array([_RIDGE * noise["xx"] * radius**2, self._reach]),
        }
        self.model = linear_model(sums, setting.multiclass)

    def _warn(self, sizes: Array, noise: float, centre: Array, square: float) -> None:
        order = order_of(self._setting)
        length = max(square, 0.1) ** 0.5 if order == 2 else max(sizes.sum(), 0.3)
        warn_if_lopsided(sizes / length, noise / length, self._setting)
        offset = np.linalg.norm(centre * (np.abs(centre) > 3 * noise), order)
        if offset > 0.95 * length and centre @ centre > 0.9 * square:
            warnings.warn(
                "The columns' means took most of every row's length, so the private model can "
                "hardly see how rows differ. Put FederatedScaler first, and give both steps one "
                "budget with federate().",
                PrivacyWarning,
                stacklevel=2,
            )
