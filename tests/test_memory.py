"""The memory guard, and fits that must not copy their input."""

import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from estimators import CLASSIFIERS, OURS, STEPS, name_of
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from toy_method import MeanSelector, _Means, toy_data

from skfedfs import FederatedLogisticRegression, FederatedScaler, _memory
from skfedfs._memory import available_memory
from skfedfs._validation import _features, check_features, check_labels
from skfedfs.federation import Federation, Host, SecureSum
from skfedfs.federation.engine import _totals
from skfedfs.model_selection import FederatedGridSearchCV

MB = 10**6


def peak(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("controller", "limit", "usage", "prefix", "none"),
    [
        ("", "memory.max", "memory.current", "", "max"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63 - 4096),
    ],
)
@pytest.mark.parametrize("tightest", ["", "jobs", "jobs/mine"])
def test_the_tightest_control_group_counts(
    controller, limit, usage, prefix, none, tightest, tmp_path, monkeypatch
):
    (tmp_path / "own").write_text(f"7:cpu:/other\n4:{controller}:/jobs/mine/hidden\n")
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    limits = {"": none, "jobs": 90 * MB, "jobs/mine": none, "other": MB} | {tightest: 50 * MB}
    for name, most in limits.items():
        (group := tmp_path / controller / name).mkdir(exist_ok=True)
        (group / limit).write_text(f"{most}\n")
        (group / usage).write_text(f"{30 * MB}\n")
        (group / "memory.stat").write_text(
            f"anon 5\n{prefix}active_file {MB}\n{prefix}inactive_file {2 * MB}\n"
        )
    assert available_memory() == 23 * MB


@pytest.mark.skipif(not psutil.LINUX, reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("kind", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_counts(kind, field):
    process, kind = psutil.Process(), getattr(psutil, kind)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), field) + 300 * MB, before[1]))
    try:
        assert available_memory() == pytest.approx(300 * MB, rel=0.1)
    finally:
        process.rlimit(kind, before)


def test_input_is_refused_before_it_is_converted(monkeypatch):
    monkeypatch.setattr(_memory, "available_memory", lambda: 100 * MB)
    huge = np.broadcast_to(np.int8(1), (10**5, 1000))

    def refuse():
        with pytest.raises(MemoryError, match=r"0\.8 GB .* a copy of X"):
            check_features(BaseEstimator(), huge, reset=True)
        with pytest.raises(MemoryError, match="a copy of Y"):
            check_labels(huge)

    assert peak(refuse) < 10 * MB


@pytest.mark.parametrize("own_type", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.float32,
        sparse.csr_array,
        sparse.csc_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: int}),
        lambda X: pd.DataFrame(X[:, 1:]).rename(columns=str).assign(last=1.0),
    ],
)
def test_the_size_of_that_copy_is_known(form, own_type, monkeypatch):
    X, asked = form(np.random.default_rng(0).random((20_000, 20))), []
    monkeypatch.setattr(_features, "require_memory", lambda size, advice: asked.append(size))
    monkeypatch.setattr(_features, "blocks", lambda X: [])
    check_features(BaseEstimator(), X, reset=True)  # it imports on first use
    taken = peak(lambda: check_features(BaseEstimator(), X, reset=True, own_type=own_type))
    allowed = [taken, taken + 4 * X.nnz] if form is sparse.csc_array else [taken]  # wide indices
    assert any(asked[-1] == pytest.approx(size, abs=MB / 2) for size in allowed)


def test_a_later_step_that_cannot_fit_is_refused_before_the_first(monkeypatch):
    monkeypatch.setattr(_Means, "memory", lambda *_: 3e9)
    monkeypatch.setattr(_memory, "available_memory", lambda: 1e9)
    monkeypatch.setattr(Host, "handle", lambda *_: pytest.fail("the fit started"))
    search = FederatedGridSearchCV(
        make_pipeline(FederatedScaler(), MeanSelector(), FederatedLogisticRegression()), {}
    )
    with pytest.raises(MemoryError, match=r"3\.0 GB"):
        search.fit(*toy_data())


def test_the_secure_sum_is_counted(monkeypatch):
    X, Y, ids = toy_data(3, 100_000)
    X, asked = sparse.csr_array(X * (X > 0.95)), []
    monkeypatch.setattr(_totals, "require_memory", lambda size, advice: asked.append(size))
    selector = MeanSelector(exact=True, federation=Federation(encryption=SecureSum()))
    taken = peak(lambda: selector.fit(X, Y, ids))
    assert taken < asked[0] < 2 * taken


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("on_client_error", ["raise", "skip"])
def test_lack_of_memory_is_no_failure_of_a_client(n_jobs, on_client_error, monkeypatch):
    def update(self, X, *rest):
        return {"x": np.empty(2**58) if len(X) == 12 else X[0], "loss": 0.0}

    monkeypatch.setattr(_Means, "update", update)
    selector = MeanSelector(federation=Federation(on_client_error=on_client_error), n_jobs=n_jobs)
    with pytest.raises(MemoryError):
        selector.fit(*toy_data())


@pytest.mark.parametrize("estimator", OURS + CLASSIFIERS[1:] + STEPS[-1:], ids=name_of)
def test_many_classes_reach_the_clients_sparse(estimator, monkeypatch):
    def answer(host, packet):
        assert sparse.issparse(host.Y) and host.Y.shape == (4000, 2000)
        raise KeyboardInterrupt  # which no part takes for a client's failure

    def fit():
        with pytest.raises(KeyboardInterrupt):
            clone(estimator).fit(X, np.arange(8000) % 2000, np.arange(8000) // 4000)

    X = np.random.default_rng(0).normal(size=(8000, 5))
    monkeypatch.setattr(Host, "handle", answer)
    monkeypatch.setattr(_memory, "available_memory", lambda: np.inf)
    assert peak(fit) < 8 * MB  # dense, they would take 128
