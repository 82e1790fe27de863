"""The unit of work in a comparison, and running many of them."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed

from skfedfs._utils import Array, thread_pools
from skfedfs.evaluation._fingerprint import fingerprint
from skfedfs.evaluation._measures import Metrics
from skfedfs.evaluation._ranking import fit_ranking
from skfedfs.evaluation._scoring import score_columns
from skfedfs.evaluation._split import Rows, Split, make_split, preprocessed

Records = dict[str, dict[str, Any]]
#: A task's name, its new records, and the error that ended it.
Outcome = tuple[Any, Records, str | None]


@dataclass
class Dataset:
    """Checked data, with the arguments of `make_split`, any preprocessing, and a key for all."""

    X: Any
    Y: Array
    one_class_per_row: bool
    protocol: dict[str, Any]
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = fingerprint(self.X, self.Y, self.one_class_per_row, self.protocol)


@dataclass
class SplitPlan:
    """One split of a data set, which is made where it is used. With no rows, the seed draws it."""

    data: Dataset
    seed: int
    number: int
    rows: Rows | None
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = self.data.key if self.rows is None else fingerprint(self.data.key, self.rows)

    @property
    def random_state(self) -> int:
        """Seed an estimator anew in each fold, or random picks would seem perfectly stable."""
        if self.number == 0:
            return self.seed
        return int(np.random.SeedSequence([self.seed, self.number]).generate_state(1)[0] >> 1)

    def split(self) -> Split:
        """Split the rows, deal them out to clients, and preprocess them."""
        data, protocol = self.data, dict(self.data.protocol)
        transformer = protocol.pop("preprocess", None)
        split = make_split(data.X, data.Y, self.seed, rows=self.rows, **protocol)
        if transformer is None:
            return split
        return preprocessed(split, transformer, self.seed, data.one_class_per_row)


@dataclass
class Task:
    """One selector on one split, scored at every k. With no selector, all columns are scored."""

    fold: SplitPlan
    selector: Any
    ks: list[int]
    classifier: Any
    metrics: Metrics
    fit_key: str = field(init=False)
    classifier_key: str = field(init=False)

    def __post_init__(self) -> None:
        split = self.fold.key, self.fold.seed
        self.fit_key = fingerprint(*split, self.selector)
        self.classifier_key = fingerprint(*split, self.classifier, score_columns, self.metrics)

    def columns(self, k: int, records: Records) -> list[int] | slice:
        """Return the `k` best columns, in the order that they have in the data."""
        if self.selector is not None:
            return sorted(records[self.fit_key]["order"][:k])
        return slice(None)

    def score_key(self, k: int, records: Records) -> str:
        """Key a score by its columns, so that it can never outlive the ranking it came from."""
        return fingerprint(self.classifier_key, str(self.columns(k, records)))

    def known(self, records: Records) -> Records:
        """Pick out the records that belong to this task."""
        if self.selector is not None and self.fit_key not in records:
            return {}
        keys = [self.fit_key, *(self.score_key(k, records) for k in self.ks)]
        return {key: records[key] for key in keys if key in records}

    def is_done(self, records: Records) -> bool:
        """Tell whether `records` holds all that this task would make."""
        if self.selector is not None and self.fit_key not in records:
            return False
        return all(self.score_key(k, records) in records for k in self.ks)

    def run(self, known: Records, catch: bool) -> tuple[Records, str | None]:
        """Make the records that are not `known`. Return them, and the error that ended the work."""
        records, message, stage = dict(known), None, ""
        try:
            with thread_pools().limit(limits=1):
                split = self.fold.split()
                if self.selector is not None and self.fit_key not in records:
                    fit = fit_ranking(self.selector, split, self.fold.data.one_class_per_row)
                    records[self.fit_key] = fit
                for k in self.ks:
                    stage = f"In the classifier, at k={k}: "
                    if (key := self.score_key(k, records)) not in records:
                        columns = self.columns(k, records)
                        records[key] = score_columns(self.classifier, split, columns, self.metrics)
        except Exception as error:
            if not catch:
                raise
            message = f"{stage}{type(error).__name__}: {error}"
        return {key: value for key, value in records.items() if key not in known}, message


def run_tasks(
    tasks: dict[Any, Task], records: Records, n_jobs: int | None, catch: bool
) -> Iterator[Outcome]:
    """Yield each task's outcome as it ends, on the joblib back end that is active.

    A worker that dies takes the whole pool with it. The tasks that may have been running are then
    run one by one, to find the culprit, and the rest go on together.
    """
    waiting, suspects = dict(tasks), 0
    # Workers that are threads share one BLAS, so the limit must outlast each task's own. They
    # also share the filters of warnings, and can restore each other's in the wrong order.
    with thread_pools().limit(limits=1), warnings.catch_warnings():
        while waiting:
            batch = list(waiting)[: 1 if suspects else None]
            calls = [delayed(_run)(n, tasks[n], tasks[n].known(records), catch) for n in batch]
            try:
                for outcome in _as_they_end(calls, n_jobs):
                    del waiting[outcome[0]]
                    yield outcome
            except BrokenProcessPool:
                if not catch:
                    raise
                if len(batch) > 1:
                    suspects = effective_n_jobs(n_jobs)
                    continue
                del waiting[batch[0]]
                yield batch[0], {}, "The worker process died, perhaps for lack of memory."
            suspects = max(suspects - 1, 0)


def _as_they_end(calls: list[Any], n_jobs: int | None) -> Iterable[Outcome]:
    if get_active_backend()[0].supports_return_generator:
        return Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(calls)
    # Such a back end returns only whole lists, so keep them short for the checkpoint's sake.
    batches = gen_batches(len(calls), 4 * effective_n_jobs(n_jobs))
    return (outcome for part in batches for outcome in Parallel(n_jobs, batch_size=1)(calls[part]))


def _run(name: Any, task: Task, known: Records, catch: bool) -> Outcome:
    return name, *task.run(known, catch)
