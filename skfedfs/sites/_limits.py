"""Holding each sum of a run to the site's policy: the rows, counts and parameters behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skfedfs._memory import require_memory
from skfedfs._rows import count_recorded, is_few, n_stored
from skfedfs._utils import Array, Matrix, dense, stored_share
from skfedfs.federation import Arrays, Fold, Host, Method, Plan
from skfedfs.sites._policy import Policy
from skfedfs.sites._refusal import beyond_policy
from skfedfs.tables import listed

_HIDE = "a secure sum among three sites or more, noise"


@dataclass(frozen=True)
class Limits:
    """Judges the stages of one run. In a private run no verdict depends on what the rows hold."""

    policy: Policy
    host: Host
    n_pinned: int

    def check_sizes(self, n_sites: int) -> None:
        """Refuse a run with too few rows or peers, whichever columns it comes to have."""
        run = self.host.run
        for index in (index for index, stage in enumerate(run.stages) if stage.sends):
            federation = run.federation(index)
            self._check_covered(index, run.sketch(index))
            whole_roster = federation.selection is None and federation.clustering is None
            if federation.encryption is not None and whole_roster:
                self.policy.check_roster(federation, n_sites, self.n_pinned)

    def check_ahead(self, features: Sequence[str], labels: Sequence[str]) -> None:
        """Refuse whatever else can be known before the first upload, while that costs nobody."""
        run = self.host.run
        sending = [index for index, stage in enumerate(run.stages) if stage.sends]
        for index in sending:
            if not run.needs(index):
                self._check_parameters(index)
            if not any(run.stages[j].role != "transformer" for j in run.before(index)):
                self._check_memory(index, run.sketch(index), self.host.X, ahead=True)
        if not run.private:
            exposed = {run.stages[index].fold.training for index in sending if self._open(index)}
            for fold in {run.stages[index].fold.training for index in sending}:
                for part in (fold, _other(fold)):
                    self._check_values(part, fold in exposed, features, labels)

    def check_stage(self, index: int, X: Matrix) -> None:
        """Refuse a stage, now that the results before it have fixed its method and columns."""
        method = self.host.run.method(index)
        self._check_covered(index, method)
        if self.host.run.needs(index):
            self._check_memory(index, method, X, ahead=False)
        self._check_parameters(index)

    def _check_parameters(self, index: int) -> None:
        stage, most = self.host.run.stages[index], self.policy.max_parameters_per_row
        if most is not None and self._open(index) and (used := self.host.size(stage.fold)):
            n_parameters = stage.estimator.parameters_per_label(self.host.run.setting(index))
            n_rows = self.host.run.method(index).rows_covered(used)
            if n_parameters > most * n_rows:
                counts_too = self.policy.min_count > 1 and self.host.run.n_parts > 0
                raise beyond_policy(
                    f"step {stage.name!r} has {n_parameters} parameters for a label on {n_rows} "
                    f"rows, and its policy allows {most:g} per row",
                    "min_count = 1 for a study's histograms and " * counts_too
                    + "a higher max_parameters_per_row",
                    _HIDE,
                )

    def check_upload(self, index: int, n_rows: int, plan: Plan, upload: Arrays) -> None:
        """Refuse to reveal a small count, or one that leaves few of the rows out."""
        least = self.policy.min_count
        for name in plan.counts if least > 1 and self._open(index) else ():
            if (is_few(upload[name], least) | is_few(n_rows - upload[name], least)).any():
                raise beyond_policy(
                    f"step {self.host.run.stages[index].name!r} would reveal a count in {name!r} "
                    f"below the {least} that its policy needs",
                    "min_count = 1",
                    _HIDE,
                )

    def _open(self, index: int) -> bool:
        """Tell whether the coordinator can read this site's uploads."""
        federation = self.host.run.federation(index)
        return federation.privacy is None and federation.encryption is None

    def _check_covered(self, index: int, method: Method) -> None:
        stage, least = self.host.run.stages[index], self.policy.min_rows
        # The rows that a fold leaves out are summed too: by the difference from a fit on all.
        used, aside = self.host.size(stage.fold), self.host.size(_other(stage.fold))
        if 0 < used < least or 0 < aside < least:
            raise beyond_policy(
                f"a fold would have fewer than the {least} rows that its policy needs behind every "
                "sum",
                "a lower min_rows",
                "fewer folds",
            )
        if used and (covered := method.rows_covered(used)) < least:
            raise beyond_policy(
                f"an upload of step {stage.name!r} would cover {covered} rows, fewer than the "
                f"{least} that its policy needs",
                "a lower min_rows",
            )

    def _check_values(
        self, fold: Fold, exposed: bool, features: Sequence[str], labels: Sequence[str]
    ) -> None:
        rows, policy = self.host.rows(fold), self.policy
        if not len(rows):
            return
        where, Y = " of a fold" * bool(fold.count), self.host.labels(fold)
        if (few := is_few(count_recorded(Y), policy.min_rows)).any():
            raise beyond_policy(
                f"a label is recorded in some rows{where}, but in fewer than the {policy.min_rows} "
                "that its policy needs behind every sum",
                "a lower min_rows",
                detail=_names(labels, few),
            )
        if not exposed or policy.min_count == 1:
            return
        for kind, names, values in [("label", labels, Y), ("column", features, self.host.X[rows])]:
            if (few := is_few(count_values(values), policy.min_count).max(axis=0)).any():
                raise beyond_policy(
                    f"a {kind} sets apart fewer rows{where} than the {policy.min_count} that its "
                    "policy needs",
                    "min_count = 1",
                    _HIDE,
                    detail=_names(names, few),
                )

    def _check_memory(self, index: int, method: Method, X: Matrix, ahead: bool) -> None:
        """Count a step once for each fold and candidate, since they run side by side."""
        run, density = self.host.run, stored_share(X) if sparse.issparse(X) else None
        if density is not None and run.private:
            density = 0.0  # a refusal that turned on it would tell how many rows use a column
        stage = run.stages[index]
        sizes = [self.host.size(s.fold) for s in run.stages if s.sends and s.name == stage.name]
        needed = sum(method.memory([size], 1, density) for size in sizes if size)
        if ahead:  # the rows of each fold, as each step so far has left them
            folds = {each.fold.training for each in run.stages if each.owner is None}
            a_copy = 8 * n_stored(X) if density is None else 12 * n_stored(X) * bool(density)
            needed += a_copy * sum(
                (fold != Fold()) + len(list(run.before(index))) for fold in folds
            )
        fewer = " Or use fewer folds and candidates." * (len(sizes) > 1)
        require_memory(needed, method.memory_advice + fewer)


def _other(fold: Fold) -> Fold:
    return replace(fold, held_out=not fold.held_out)


def _names(names: Sequence[str], chosen: Array) -> str:
    return f"That is so for {listed([names[j] for j in np.flatnonzero(chosen).tolist()])}."


def count_values(values: Matrix) -> Array:
    """Count each column's gaps, its values, and those of them that differ from their median.

    Of a column with two values, the last is the count of the rarer, whichever that is.
    """
    (n_rows, width), known = values.shape, count_recorded(values)
    unusual, mixed = np.zeros(width, dtype=np.intp), np.ones(width, dtype=bool)
    if sparse.issparse(values):
        unusual = np.bincount(values.indices, minlength=width) - (n_rows - known)
        mixed = 2 * unusual >= known  # in the others the median is zero
    rest = dense(values[:, np.flatnonzero(mixed)])
    middle = np.take_along_axis(np.sort(rest, axis=0), (known[None, mixed] - 1) // 2, axis=0)
    unusual[mixed] = known[mixed] - (rest == middle).sum(axis=0)
    return np.array([n_rows - known, known, unusual])
