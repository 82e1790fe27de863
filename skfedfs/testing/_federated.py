"""What every federated estimator promises, so that it can be a stage at real sites."""

import itertools
import pickle
import warnings
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import SkipTest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skfedfs._data import Data
from skfedfs._utils import Array, dense
from skfedfs.federation import (
    Arrays,
    ClientError,
    Federation,
    Host,
    Method,
    Packet,
    Participant,
    PrivacyWarning,
    Reply,
    Run,
    SecureSum,
    Setting,
    Total,
    build_run,
    conduct,
)
from skfedfs.federation.faults import Failing
from skfedfs.testing._sample import IDS, D, X, Y, expect, fit, prepared, result, rows_for

_CLIENTS = ["0", "1", "2"]
_MOST_ROUNDS = 20


def check_one_seed_gives_one_result(estimator: Any) -> None:
    assert_array_equal(result(fit(estimator, n_jobs=2)), result(fit(estimator)))


def check_a_failing_client_is_named_or_skipped(estimator: Any) -> None:
    with expect.assertRaisesRegex(ClientError, "Client 1 failed"):
        fit(estimator, federation=Federation(faults={1: Failing()}))
    skipping = Federation(faults={1: Failing()}, on_client_error="skip")
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted = fit(estimator, federation=skipping)
    expect.assertIn("Client 1 failed", str([each.message for each in caught]))
    for record in fitted.history_:
        expect.assertIn("simulated failure", record["left_out"][1])
    rest = IDS != 1
    without = fit(estimator, rows_for(estimator)[rest], Y[rest], IDS[rest], federation=None)
    assert_allclose(result(fitted), result(without), atol=1e-12)


def check_a_secure_sum_gives_the_same(estimator: Any) -> None:
    try:
        hidden = fit(estimator, federation=Federation(encryption=SecureSum()))
    except ImportError as error:
        raise SkipTest(str(error)) from None
    assert_allclose(result(hidden), result(fit(estimator, federation=None)), rtol=1e-6, atol=1e-9)


def check_only_the_state_lasts_between_messages(estimator: Any) -> None:
    afresh, kept = (result(_fit_as_stage(estimator, anew)) for anew in (True, False))
    assert_array_equal(afresh, kept, "A client half keeps something outside its state.")


def check_the_exported_result_is_all_that_a_site_needs(estimator: Any) -> None:
    fitted = _fit_as_stage(estimator, anew=False)
    exported, site = fitted._export(), _run_of(estimator)
    for name, array in exported.items():
        finite = array.dtype == np.float64 and np.isfinite(array).all()
        expect.assertTrue(finite, f"The exported {name!r} is not finite float64.")
    site.accept(0, pickle.loads(pickle.dumps(exported)))
    rows = rows_for(estimator)
    assert_array_equal(dense(site.step(0)._apply(rows)), dense(fitted._apply(rows)))
    assert_array_equal(result(site.step(0)), result(fitted))
    for name, array in exported.items():
        for wrong in (array[None], array * np.nan)[: 1 + bool(array.size)]:
            with expect.assertRaises(ValueError, msg=f"_import took a damaged {name!r}."):
                site.accept(0, exported | {name: wrong})


def check_the_disclosure_names_every_array(estimator: Any) -> None:
    if estimator.disclosure is None:
        raise SkipTest("It has no disclosure.")
    sites, sent = _Sites(estimator, anew=False), set[str]()

    def watch(index: int, participant: Participant) -> None:
        participant.after_upload = lambda plan, upload: sent.update(upload)

    sites.hosts["0"].guard = watch
    conduct(_run_of(estimator), sites)
    silent = sorted(name for name in sent if estimator.disclosure.holds(name, False) is None)
    expect.assertFalse(silent, f"Its disclosure has no words for the arrays {silent}.")


def check_no_row_moves_a_private_upload_beyond_its_release(estimator: Any) -> None:
    """Follow a private fit with one client, whose first row takes many extreme values.

    That can find a wrong bound, but cannot prove a right one.
    """
    refusals = []
    cases = list(itertools.product(["gaussian", "laplace"], {False, estimator.takes_unrecorded}))
    for mechanism, unrecorded in cases:
        setting = Setting(D, Y.shape[1], mechanism=mechanism, unrecorded=unrecorded)
        try:
            method = prepared(estimator)._make_method(setting)
        except ValueError as error:
            refusals.append(str(error))
            continue
        if not _follow(method, list(_neighbours(estimator, unrecorded)), mechanism):
            refusals.append("Its plan states no Release.")
    if len(refusals) == len(cases):
        raise SkipTest(f"It does not support differential privacy. {refusals[0]}")


def _neighbours(estimator: Any, unrecorded: bool) -> Iterator[tuple[Array, Array]]:
    """Yield data sets that differ in their first row."""
    signs, spike = np.resize([1.0, -1.0], D), np.eye(D)[0]
    rows = [
        X[0],
        0 * signs,
        *(size * row for size in (1e6, -1e6) for row in (signs**2, signs, spike)),
    ]
    rows += [np.nan * signs] * estimator.__sklearn_tags__().input_tags.allow_nan
    none, one = np.zeros(Y.shape[1]), np.eye(Y.shape[1])[0]
    pairs = [*itertools.product(rows, [none, none + 1]), *((row, one) for row in rows[-3:])]
    for row, label in pairs + [(rows[2], np.nan * none)] * unrecorded:
        yield np.vstack([row, X[1:40]]), np.vstack([label, Y[1:40]])


def _follow(method: Method, neighbours: list[tuple[Array, Array]], mechanism: str) -> bool:
    """Check each release of a fit, and return whether there is any."""
    n_rows, rng, seeded = len(neighbours[0][0]), np.random.default_rng(0), np.random.default_rng
    server, half, spent = method.server([n_rows], rng), method.client(), 0.0
    states = [half.prepare(*rows, seeded(0)) for rows in neighbours]
    for number in range(1, _MOST_ROUNDS + 1):
        if (request := server.request()) is None:
            break
        plan = method.plan(request)
        if plan.release is None:
            expect.assertEqual(number, 1, f"Round {number} has no Release, but the first has.")
            return False
        spent += plan.release.share
        expect.assertLessEqual(spent, 1 + 1e-9, "The shares of the budget add up to more than 1.")
        uploads = [
            half.update(*rows, state, request, seeded(number))
            for rows, state in zip(neighbours, states, strict=True)
        ]
        flat = np.array([np.concatenate([np.ravel(u[k]) for k in plan.shapes]) for u in uploads])
        for order, bound in [(2, plan.release.l2), (1, plan.release.l1)]:
            moved = np.max([np.linalg.norm(flat - one, order, axis=1) for one in flat])
            expect.assertTrue(
                moved <= bound * (1 + 1e-9),
                f"In round {number} under {mechanism} noise, replacing one row moves the upload by "
                f"{moved:.6g}, but its Release states l{order}={bound:.6g}.",
            )
        noise = plan.release.l2
        noisy = {k: np.asarray(rng.normal(uploads[0][k], noise)) for k in plan.shapes}
        with warnings.catch_warnings(action="ignore", category=PrivacyWarning):  # of too few rows
            server.receive(Total(noisy, n_rows, 1, noise))
    return True


def _fit_as_stage(estimator: Any, anew: bool) -> Any:
    fitted = fit(estimator)
    try:
        fitted.output_setting(Setting(D, Y.shape[1]))
    except ValueError as refusal:  # it says that it cannot be one
        raise SkipTest(str(refusal)) from None
    return conduct(_run_of(estimator), _Sites(estimator, anew))


def _run_of(estimator: Any) -> Run:
    return build_run(prepared(estimator, federation=None), Setting(D, Y.shape[1]), _CLIENTS, 0)


class _Sites:
    """A runtime whose clients each build the method for themselves: `anew` for every message."""

    clients: Mapping[str, Any] = {name: int(name) for name in _CLIENTS}

    def __init__(self, estimator: Any, anew: bool) -> None:
        self._estimator, self._anew = estimator, anew
        self.hosts = {name: self._host(name, {}) for name in _CLIENTS}

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        for name, packet in packets.items():
            host = self.hosts[name]
            yield Reply(name, host.handle(pickle.loads(pickle.dumps(packet))), 0.0)
            if self._anew:
                self.hosts[name] = self._host(name, {k: _stored(v) for k, v in host.state.items()})

    def _host(self, name: str, state: dict[str, Arrays]) -> Host:
        own = int(name) == IDS
        rows = rows_for(self._estimator)[own], Y[own].astype(np.float64)
        return Host(name, Data(*rows), _run_of(self._estimator), state)


def _stored(arrays: Arrays) -> Arrays:
    copies = {name: np.array(array) for name, array in arrays.items()}
    for name, array in copies.items():
        expect.assertIn(array.dtype.kind, "biuf", f"The state's {name!r} is no numeric array.")
    return copies
