"""Forward selection under differential privacy: a release of clipped column-by-label sums.

A row adds uvᵀ to the upload. u holds the positive and the negative parts of its features, v its
labels and a mark for having none, and each is scaled to length at most 1. No entry is negative,
so two rows' terms are never more than a right angle apart: replacing a row moves the sum by at
most √2, where signed terms would allow 2. `_forward_halves` has the sums that remove site effects.

If labels may be unrecorded, a first round releases their rates. Each gap is then drawn at its
label's rate, so that it tells nothing about any column.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    PrivacyWarning,
    Release,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
)
from skfedfs.selectors.forward._greedy_noisy import contrast_evidence, cover_labels, label_evidence
from skfedfs.selectors.forward._median_splits import half_differences
from skfedfs.summaries import (
    MARGIN,
    AskingServer,
    LabelRates,
    inner_products,
    label_directions,
    noisy_plan,
    order_of,
    signed_parts,
    warn_if_lopsided,
)

#: Under an L1 bound, a row spread over many columns leaves too little in each. This power moves
#: its weight to its largest entries.
_L1_POWER = 8
#: About what a good column collects on one label, for each row of the data.
_STRONG_ENTRY = 0.03
_RATES_SHARE = 0.1
#: Within sites, this part of the budget looks again at a shortlist of so many columns per pick.
_SECOND_LOOK, _SHORTLIST = 0.4, 2.5


def private_forward(
    setting: Setting,
    n_picks: int | None,
    *,
    site_effects: str,
    terms: str,
    include: tuple[int, ...],
    groups: Array,
    costs: Array | None,
) -> Method:
    """Return the private method for these choices, or raise ValueError if there is none.

    `groups` gives each column's group, from 0. `n_picks`, which is None for "auto", counts groups,
    and `include` lists some. The server half ends with ``scores``, one for each column, and
    ``gains``, one for each pick.
    """
    if n_picks is None:
        raise ValueError(
            "n_features_to_select='auto' needs the Gram matrix, which a private fit does not "
            "release. Give a count or a share."
        )
    for asked, what in (
        (terms != "linear", f"terms={terms!r}"),
        (costs is not None, "costs"),
    ):
        if asked:
            raise ValueError(
                f"A private forward selection cannot take {what}. Drop that, or privacy."
            )
    method = _WithinSites if site_effects == "remove" else PrivateForwardMethod
    return method(setting, n_picks, groups, include)


@dataclass
class PrivateForwardMethod(Method, ClientHalf):
    """Spends the budget on one table, and picks from that."""

    setting: Setting
    n_picks: int
    groups: Array
    include: tuple[int, ...]

    memory_advice = "Memory grows with columns times labels: use fewer of them, or lower n_jobs."

    def __post_init__(self) -> None:
        self.max_rounds = 1 + self.setting.unrecorded
        self.label_rates = LabelRates(self.setting, self.setting.n_labels)
        self.share = 1 - _RATES_SHARE * self.setting.unrecorded

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _TableServer(self)

    def plan(self, request: Arrays) -> Plan:
        rest = dict(request)
        if self.setting.unrecorded:
            if not request:
                return self.label_rates.plan(_RATES_SHARE)
            check_arrays(
                {"rates": rest.pop("rates", np.zeros(0))}, {"rates": (self.setting.n_labels,)}
            )
        return self._table_plan(rest)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        width = self.setting.n_features
        table = 2 * width * (self.setting.n_labels + 1)
        stored = sum(sorted(sizes)[-n_workers:]) * width * (1 if density is None else density)
        return 8 * (table * (5 + 6 * n_workers) + 6 * stored)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        if self.setting.unrecorded:
            if not request:
                return self.label_rates.sums(Y)
            # Every cell gets a draw, so that one row's gaps cannot change another's.
            Y = np.where(np.isnan(Y := dense(Y)), rng.random(Y.shape) < request["rates"], Y)
        return {"xy": self._table(X, label_directions(Y, order_of(self.setting)), request)}

    def _table_plan(self, request: Arrays) -> Plan:
        if request:
            raise ValueError(f"The request holds an unknown array, {min(request)!r}.")
        width, n_labels = self.setting.n_features, self.setting.n_labels
        # A row's term has at most width × n_labels entries that are not zero.
        l1 = 2.0 if self.setting.mechanism == "laplace" else 2 * np.sqrt(width * n_labels)
        release = Release(np.sqrt(2) * MARGIN, l1 * MARGIN, self.share)
        shapes: dict[str, tuple[int, ...]] = {"xy": (2, width, n_labels + 1)}
        return Plan(shapes, averaged=False, nature="statistic", release=release)

    def _table(self, X: Matrix, directions: Matrix, request: Arrays) -> Array:
        order = order_of(self.setting)
        # With a largest entry of 1, a row's length can neither overflow nor vanish.
        parts = normalize(signed_parts(X), "max")
        if order == 1:
            parts.data **= _L1_POWER
        return inner_products(normalize(parts, f"l{order}"), directions).reshape(2, X.shape[1], -1)


class _WithinSites(PrivateForwardMethod):
    """Looks at all columns, and then at the best if those are few among many."""

    def __post_init__(self) -> None:
        super().__post_init__()
        per_pick = self.setting.n_features / (self.groups.max() + 1)
        self.n_shortlisted = int(np.ceil(_SHORTLIST * self.n_picks * per_pick))
        self.looks_again = bool(self.n_shortlisted < 0.6 * self.setting.n_features)
        self.max_rounds = 1 + self.setting.unrecorded + self.looks_again

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _WithinServer(self)

    def _table_plan(self, request: Arrays) -> Plan:
        count, share = self.setting.n_features, 1 - _SECOND_LOOK * self.looks_again
        if request:
            check_arrays(request, {"columns": (self.n_shortlisted,)}, np.int64)
            if not (self.looks_again and np.isin(request["columns"], range(count)).all()):
                raise ValueError("The request's 'columns' are not a shortlist.")
            count, share = self.n_shortlisted, _SECOND_LOOK
        order = order_of(self.setting)
        shapes: dict[str, tuple[int, ...]] = {"xy": (count, self.setting.n_labels + 1)}
        return noisy_plan(shapes, (2 * count) ** (1 / order), order, share * self.share)

    def _table(self, X: Matrix, directions: Matrix, request: Arrays) -> Array:
        return half_differences(X, directions, request.get("columns", np.arange(X.shape[1])))


class _TableServer(AskingServer):
    scores: Array
    gains: Array

    def __init__(self, method: PrivateForwardMethod) -> None:
        self.method = method

    def receive(self, total: Total) -> None:
        method = self.method
        if "labels" in total.arrays:
            self.asked = {"rates": method.label_rates.read(total)[0]}
        elif (evidence := self._evidence(total)) is not None:
            self.scores, self.gains = cover_labels(
                evidence, method.n_picks, method.groups, method.include
            )
            self.has_result = True

    def _evidence(self, total: Total) -> Array | None:
        """Return each column's evidence on each label, or None if another round is needed."""
        tables = total.arrays["xy"]
        _warn_if_drowned(total, _STRONG_ENTRY)
        noise = total.noise * np.sqrt(2 * tables.shape[2])
        sizes = tables.sum(axis=(0, 2)) / total.n_rows
        warn_if_lopsided(sizes, noise / total.n_rows, self.method.setting)
        return label_evidence(tables, total.noise)


class _WithinServer(_TableServer):
    method: _WithinSites

    def _evidence(self, total: Total) -> Array | None:
        table, method = total.arrays["xy"], self.method
        if "columns" not in self.asked:
            _warn_if_drowned(total, 2 * _STRONG_ENTRY)
            self._table, self._noise = table, np.full((len(table), 1), total.noise)
            if method.looks_again:
                worth = contrast_evidence(table, self._noise).sum(axis=1)
                best = np.argsort(-worth, kind="stable")[: method.n_shortlisted]
                self.asked = self.asked | {"columns": np.sort(best).astype(np.int64)}
                return None
        else:
            columns = self.asked["columns"]
            trust = 1 / (1 + (total.noise / self._noise[columns]) ** 2)
            self._table[columns] += trust * (table - self._table[columns])
            self._noise[columns] = total.noise * np.sqrt(trust)
        return contrast_evidence(self._table, self._noise)


def _warn_if_drowned(total: Total, strong_entry: float) -> None:
    largest_noise = total.noise * np.sqrt(2 * np.log(total.arrays["xy"].size))
    if largest_noise > strong_entry * total.n_rows:
        warnings.warn(
            f"The privacy noise is likely to drown the signal of {total.n_rows:,} rows, so the "
            f"selection may be close to random. It calls for about "
            f"{largest_noise / strong_entry:,.0f} rows. Raise epsilon or, if every client "
            "adds the whole noise, let them share it with encryption=SecureSum().",
            PrivacyWarning,
            stacklevel=2,
        )
