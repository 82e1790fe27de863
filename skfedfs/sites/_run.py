"""The coordinator's side of a run: agree on columns, fit, and hand out the result."""

import warnings
from contextlib import suppress
from typing import Any

from skfedfs._config import to_config
from skfedfs._version import __version__
from skfedfs.federation import (
    ClientError,
    MalformedPacketError,
    Packet,
    Run,
    conduct,
    draw_seed,
)
from skfedfs.io import to_document
from skfedfs.model_selection import check_columns
from skfedfs.selectors import BaseSelector
from skfedfs.sites._columns import agree, check_description, shared_reading
from skfedfs.sites._job import Job, agreed_run, seeded
from skfedfs.sites._keys import is_site_name
from skfedfs.sites._link import Link
from skfedfs.sites._site import PROTOCOL
from skfedfs.sites._table import OTHER_UNIT
from skfedfs.tables import listed

_FAREWELL_SECONDS = 10


def run_job(job: Job, runtime: Link) -> Any:
    """Return a clone of the job's estimator, fitted with the sites that `runtime` reaches."""
    outline = job.check(len(runtime.clients))
    try:
        return _lead(job, runtime, outline)
    except Exception as error:
        # The error may speak of one site's file or policy, so the others do not get its text.
        columns = runtime.job is None and not isinstance(error, ClientError)
        _end(runtime, "columns" if columns else "error")
        raise


def _end(runtime: Link, cause: str) -> None:
    """Tell the sites that no result will come."""
    end = Packet({"step": "end", "cause": cause})
    with suppress(Exception):  # what went wrong before is the thing to tell
        list(runtime.exchange(dict.fromkeys(runtime.nodes, end), _FAREWELL_SECONDS))


def _lead(job: Job, runtime: Link, outline: Run) -> Any:
    estimator = seeded(job.estimator)
    seed = draw_seed(getattr(estimator, "random_state", None))
    if hasattr(estimator, "random_state"):
        estimator.set_params(random_state=seed)

    request = {
        "step": "describe",
        "protocol": PROTOCOL,
        "skfedfs": __version__,
        "estimator": to_config(estimator),
        "dictionary": job.dictionary,
        "ask_features": job.feature_names is None,
        "ask_labels": job.label_names is None,
    }
    answers = _introduce(runtime, Packet(request), outline)
    descriptions = {name: answer["columns"] for name, answer in answers.items()}
    agreed = agree(descriptions, job.feature_names, job.label_names, private=outline.private)
    runtime.job = agreed | {
        "groups": agreed["groups"] if job.whole_groups else None,
        "multiclass": bool(job.multiclass),
        "seed": seed,
        "sparse": any(answer.get("sparse") is True for answer in answers.values()),
        "sites": {name: answer["nonce"] for name, answer in answers.items()},
    }
    run = agreed_run(estimator, runtime.job, job.dictionary)
    check_columns(run)
    if isinstance(estimator, BaseSelector):
        estimator.warn_if_too_many(run.start.n_features)
    estimator = conduct(run, runtime)
    estimator.lacking_, estimator.reading_ = agreed["lacking"], shared_reading(descriptions)

    result = Packet({"step": "result", "result": to_document(estimator)})
    try:
        replies = runtime.exchange(dict.fromkeys(answers, result), outline.timeout)
    except MalformedPacketError as error:  # the fit must not be lost for being too large to send
        warnings.warn(f"The result was not sent to the sites: {error}.", stacklevel=2)
        _end(runtime, "error")
        return estimator
    doubts = []
    for reply in replies:
        if isinstance(reply.answer, Exception):
            if OTHER_UNIT in (problem := str(reply.answer).rstrip(".")):
                doubts.append(reply.client)
                continue
            warnings.warn(
                f"Site {reply.client!r} did not take the result: {problem}.", stacklevel=2
            )
    if doubts:
        raise ValueError(f"The result is in doubt. At {listed(sorted(doubts))}, {OTHER_UNIT}.")
    return estimator


def _introduce(runtime: Link, request: Packet, outline: Run) -> dict[str, dict[str, Any]]:
    """Learn each site's name and columns, and file it in `runtime` under that name."""
    answers: dict[str, dict[str, Any]] = {}
    for reply in runtime.exchange(dict.fromkeys(runtime.nodes, request), outline.timeout):
        if isinstance(reply.answer, Exception):
            runtime.lost[reply.client] = reply.answer
            continue
        try:
            name = _read_name(reply.answer, runtime.expected[runtime.nodes[reply.client]])
            check_description(reply.answer.header.get("columns"))
        except MalformedPacketError as error:
            runtime.lost[reply.client] = error
            continue
        if name in answers:
            raise ValueError(f"Two sites are called {name!r}. Each needs a name of its own.")
        runtime.nodes[name] = runtime.nodes.pop(reply.client)
        answers[name] = reply.answer.header
    if runtime.lost and (not outline.skips or not answers):
        raise ClientError(
            " ".join(
                f"Site {name!r}: {str(why).rstrip('.')}." for name, why in runtime.lost.items()
            )
        )
    order = answers if all(runtime.expected.values()) else sorted(answers)  # node ids are random
    return {name: answers[name] for name in order}


def _read_name(packet: Packet, expected: str | None) -> str:
    match packet.header:
        case {"name": str(name), "nonce": str(nonce)} if is_site_name(name) and len(nonce) <= 64:
            if expected not in (None, name):
                raise MalformedPacketError(f"it calls itself {name!r}")
            return name
    raise MalformedPacketError("it did not give its name")
