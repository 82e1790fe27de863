"""The order of a run at the coordinator: meet the sites, agree on columns, fit, and deliver."""

import warnings
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skfedfs._config import to_config
from skfedfs._rows import FEWEST_ROWS
from skfedfs._version import __version__
from skfedfs.federation import MIN_CLIENTS, ClientError, Packet, Run, conduct, draw_seed
from skfedfs.model_selection import check_columns
from skfedfs.selectors import BaseSelector
from skfedfs.sites._columns import agree, shared_reading
from skfedfs.sites._delivery import deliver, give_up
from skfedfs.sites._introduction import introduce, why_lost
from skfedfs.sites._job import Job, agreed_run, seeded
from skfedfs.sites._keys import FilePath
from skfedfs.sites._link import Link
from skfedfs.sites._protection import remedy
from skfedfs.sites._rare import n_left_out, without_rare
from skfedfs.sites._row_counts import counting_run
from skfedfs.sites._site import PROTOCOL


def run_job(job: Job, runtime: Link, output: FilePath | None = None) -> Any:
    """Return a clone of the job's estimator, fitted with the sites that `runtime` reaches.

    It is saved to `output` before the sites are sent it, and nothing after the fit loses it.
    """
    outline = job.check(n_sites := len(runtime.clients))
    try:
        estimator = _lead(job, n_sites, runtime, outline)
    except Exception as error:
        # The error may speak of one site's file or policy, so the others do not get its text.
        columns = runtime.job is None and not isinstance(error, ClientError)
        give_up(runtime, "columns" if columns else "error")
        if isinstance(error, ClientError) and outline.skips and job.adds_secure_sum(n_sites):
            error.args = (f"{error} {remedy()}",)
        raise
    deliver(estimator, runtime, outline.timeout, output)
    return estimator


def _lead(job: Job, n_sites: int, runtime: Link, outline: Run) -> Any:
    estimator = seeded(job.protected(n_sites))
    if isinstance(estimator, Pipeline):  # whose steps have their own
        seed = draw_seed(None)
    else:
        seed = estimator.random_state = draw_seed(estimator.random_state)

    request = {
        "step": "describe",
        "protocol": PROTOCOL,
        "skfedfs": __version__,
        "estimator": to_config(estimator),
        "dictionary": job.dictionary,
        "ask_features": job.feature_names is None,
        "ask_labels": job.label_names is None,
    }
    answers = introduce(runtime, Packet(request), outline)
    descriptions = {name: answer["columns"] for name, answer in answers.items()}
    agreed = agree(descriptions, job.feature_names, job.label_names, private=outline.private)
    limits = [n for answer in answers.values() if type(n := answer.get("contributors")) is int]
    runtime.job = agreed = agreed | {
        "groups": agreed["groups"] if job.whole_groups else None,
        "multiclass": bool(job.multiclass),
        "seed": seed,
        "sparse": any(answer.get("sparse") is True for answer in answers.values()),
        "sites": {name: answer["nonce"] for name, answer in answers.items()},
        "contributors": min([n for n in limits if 0 < n < len(answers)], default=None),
    }
    if job.adds_secure_sum(n_sites) and len(answers) < MIN_CLIENTS:
        raise ClientError(f"{why_lost(runtime)} Too few sites are left for a secure sum.")
    check_columns(run := agreed_run(clone(estimator), agreed, job.dictionary))
    if not run.private:
        runtime.job = agreed = _without_rare(run, agreed, runtime)
        check_columns(run := agreed_run(estimator, agreed, job.dictionary))
    if isinstance(run.estimator, BaseSelector):
        run.estimator.warn_if_too_many(run.start.n_features)
    estimator = conduct(run, runtime)
    estimator.lacking_, estimator.reading_ = agreed["lacking"], shared_reading(descriptions)
    estimator.simulated_, estimator.n_too_rare_ = False, n_left_out(agreed)
    return estimator


def _without_rare(run: Run, agreed: dict[str, Any], runtime: Link) -> dict[str, Any]:
    runtime.job = agreed | {"counting": True}
    with warnings.catch_warnings(action="ignore"):  # the fit tells of a site that is lost
        counts = conduct(counting_run(run, agreed), runtime)
    agreed = without_rare(agreed, counts.common_)
    if rare := [f"{n} of the {word}" for word, n in n_left_out(agreed).items() if n]:
        warnings.warn(
            f"The fit leaves out {' and '.join(rare)}, since fewer than {FEWEST_ROWS} rows at all "
            "sites together stand behind each. Each site's output names them.",
            stacklevel=4,
        )
    return agreed
