"""A page in plain words: what left a site, what could be learnt from it, and the budget left."""

import math
from typing import Any

from skfedfs import _registry
from skfedfs._templates import templates
from skfedfs._version import __version__
from skfedfs.federation import ClientError, Disclosure, Planner, Step
from skfedfs.sites._budget import Spending, rounded_down
from skfedfs.sites._job import Job
from skfedfs.sites._ledger import Entry, PrivacyLedger, cost_of, now
from skfedfs.sites._policy import Policy, methods_of
from skfedfs.sites._record import arrays_in, step_entries
from skfedfs.sites._refusal import RefusedError
from skfedfs.sites._rehearsal import fixed_names, rehearse

_UNDECLARED = Disclosure("comes from another package", "the arrays that its package defines")
_OUTCOMES = {
    "result": "The site got the result.",
    "refused": "The site refused, before it told anything of its file.",
    "no columns agreed": "The sites' columns or labels did not agree, so the run stopped.",
    "no result": "The coordinator ended the run without a result.",
}


def disclosure_page(ledger: PrivacyLedger | None, policy: Policy | None, job: Job | None) -> str:
    """Return one self-contained HTML page on the runs in `ledger`, and on a job to come."""
    entries = [] if ledger is None else ledger.runs()
    spent = Spending() if ledger is None else ledger.spent()
    planned = None if job is None else _planned(job, policy, spent)
    pages = templates(__package__, count="{:,}".format, short="{:.3g}".format, odds=_odds)
    return pages.get_template("disclosure.html").render(
        site=next((entry["site"] for entry in reversed(entries) if "site" in entry), None),
        ledger=None if ledger is None else ledger.path.name,
        budget=None if ledger is None else _budget(spent, policy),
        runs=[_shown(entry) for entry in entries],
        job=planned,
        written=_when(now()),
        version=__version__,
    )


def _budget(spent: Spending, policy: Policy | None) -> dict[str, Any]:
    limit = None if policy is None else policy.max_epsilon
    allowed = (policy.max_delta or 0.0) if policy is not None else 0.0
    delta = allowed or spent.delta
    return {
        "epsilon": spent.epsilon(delta),
        "delta": delta if spent.mu_squared else 0.0,
        "n_without_noise": spent.n_without_noise,
        "has_policy": policy is not None,
        "limit": limit,
        "limit_delta": allowed,
        "left": None if limit is None else rounded_down(spent.room(limit, allowed)),
    }


def _planned(job: Job, policy: Policy | None, spent: Spending) -> dict[str, Any]:
    run = job.check(None)
    cost, (features, labels) = run.cost, fixed_names(job)
    entry: Entry = {"method": ", ".join(methods_of(run)), "steps": step_entries(run), "sent": []}
    entry |= {"epsilon": None if cost is None else cost[0], "delta": cost and cost[1]}
    refusal = failure = None
    try:
        if policy is not None:
            policy.check_run(run)
            policy.check_budget(spent, cost)
    except RefusedError as error:
        refusal = str(error)
    try:
        entry["sent"] = arrays_in(rehearse(job))
    except (ValueError, ClientError, MemoryError) as error:
        failure = str(error)
    pinned = None if policy is None else bool(policy.peers)
    shown = _shown(entry | {"columns": features, "labels": labels, "pinned": pinned})
    if not (features and labels):  # the shapes would be those of made-up columns
        shown["arrays"] = [array | {"shape": None} for array in shown["arrays"]]
    return shown | {
        "judged": policy is not None,
        "refusal": refusal,
        "failure": failure,
        "after": _budget(spent.plus(cost), policy),
    }


def _shown(entry: Entry) -> dict[str, Any]:
    """Fill in what an entry does not say, and word the rest."""
    steps = [_step(step) for step in entry.get("steps", ())]
    arrays = _arrays(entry["sent"], steps)
    # A step that uploads may not have been reached.
    reached = {array["step"] for array in arrays}
    hidden = {step["secure_sum"] for step in steps if step["uploads"] and step["name"] in reached}
    hidden = hidden or {step["secure_sum"] for step in steps if step["uploads"]}
    absent = ["coordinator", "method", "told", "columns", "labels", "peers", "pinned", "rows"]
    return (
        dict.fromkeys([*absent, "problem", "roster", "counted"])
        | entry
        | {
            "started": _when(entry.get("started")),
            "outcome": _OUTCOMES.get(entry.get("outcome", "")),
            "brief": "site" not in entry,
            "cost": cost_of(entry),
            "steps": steps,
            "arrays": arrays,
            "secure_sum": hidden == {True},
        }
    )


def _arrays(sent: list[dict[str, Any]], steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each array of a step one line, with its largest shape and what it holds."""
    uploads: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for array in sent:
        uploads.setdefault((array["step"], array["name"]), []).append(array)
    lines = []
    for (step, name), alike in uploads.items():
        largest = max(alike, key=lambda array: array["bytes"])["shape"]
        varies = any(array["shape"] != largest for array in alike)
        # A grid may try several methods as one step.
        words = [_declared(s).holds(name, s["noise"]) for s in steps if s["name"] == step]
        lines.append(
            {
                "step": step,
                "name": name,
                "holds": "; or ".join(dict.fromkeys(filter(None, words))),
                "shape": "up to " * varies + (" × ".join(map(str, largest)) or "1"),
                "times": sum(array["times"] for array in alike),
                "bytes": sum(array["bytes"] * array["times"] for array in alike),
            }
        )
    return lines


def _declared(step: dict[str, Any]) -> Disclosure:
    """Ask the class behind a step of the ledger for its words, if it is installed."""
    if (entry := _registry.named(step["method"])) is None:
        return _UNDECLARED
    if issubclass(kind := entry.load(), Planner):
        kind = kind.own_steps.get(step["name"], Step)
    return kind.disclosure or _UNDECLARED


def _step(step: dict[str, Any]) -> dict[str, Any]:
    does, sends = _declared(step).does, _declared(step).sends
    if step["noise"]:
        sends = "sums or counts to which each row adds a bounded amount, with random noise"
    return step | {"does": does, "sends": sends}


def _when(time: str | None) -> str:
    return "an unknown time" if time is None else f"{time[:10]} {time[11:16]} UTC"


def _odds(epsilon: float) -> str:
    """Spell e to the power ε, rounded up."""
    if epsilon > 13:
        return "more than 400,000"
    factor = math.exp(epsilon)
    return f"{math.ceil(factor):,}" if factor > 10 else f"{math.ceil(factor * 100) / 100:g}"
