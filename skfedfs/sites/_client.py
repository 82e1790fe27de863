"""Building a site's client for a job, from its file and from what the coordinator has sent."""

from typing import Any

from sklearn.utils import Bunch

from skfedfs._config import from_config
from skfedfs.federation import Host
from skfedfs.sites._job import agreed_run
from skfedfs.sites._policy import Policy
from skfedfs.sites._rare import in_classes, with_rare_as_missing
from skfedfs.sites._refusal import RefusedError, as_refusal
from skfedfs.sites._row_counts import counting_run, counts_of
from skfedfs.sites._table import SiteFile


def fitting_client(
    name: str, table: SiteFile, policy: Policy, request: dict[str, Any], job: dict[str, Any]
) -> tuple[Host, Bunch]:
    """Return the client that fits a job, and the rows of the file that it uses."""
    with as_refusal():
        estimator = from_config(request["estimator"], policy.methods)
        run = agreed_run(estimator, job, request.get("dictionary"))
        run.method(0)
    data = table.for_run(request.get("dictionary"), run.private)
    if job["multiclass"] and not run.private:
        data = in_classes(data, job["labels"])
        policy.check_rows(data.data.shape[0])
    used = data
    if "counted" in job and run.takes_gaps:
        used = with_rare_as_missing(data, job, told=request.get("ask_features") is True)
    return Host(name, table.rows(used, job, run), run), data


def counting_client(fitting: Host, policy: Policy, job: dict[str, Any]) -> Host:
    """Return the client that counts the rows behind each column and label of `fitting`."""
    if fitting.run.private:
        raise RefusedError("it counts no rows for a private run")
    run = counting_run(fitting.run, job)
    least = 1 if run.encrypted else policy.min_count
    return Host(fitting.name, counts_of(fitting.X, fitting.Y, least), run)
