"""Checking the facts that come with the coordinator's greeting."""

import hashlib
import json
from typing import Any

from skfedfs.federation import MalformedPacketError
from skfedfs.sites._columns import are_names
from skfedfs.sites._refusal import RefusedError


def check_agreement(job: Any, name: str, nonce: str) -> dict[str, Any]:
    """Return `job` if it has the right form, and was made for this site in this run."""
    match job:
        case {
            "features": [_, *_] as features,
            "labels": [_, *_] as labels,
            "multiclass": bool(),
            "seed": int(),
            "sites": dict(sites),
            "groups": None | list(),
            "lacking": dict(lacking),
        } if isinstance(counted := job.get("counted", job), dict):
            lists = [features, labels, counted.get("features"), counted.get("labels")]
            if all(map(are_names, [*lists, *lacking.values()])):
                if sites.get(name) != nonce:
                    raise RefusedError("the job is not for this run")
                return job
    raise MalformedPacketError("the job is malformed")


def digest_of(request: dict[str, Any], job: dict[str, Any]) -> str:
    """Return what peers sign for.

    It holds each site's nonce, so no signature of another run fits, and the whole job, so no peer
    can have been told another one.
    """
    return hashlib.sha256(json.dumps([request, job], sort_keys=True).encode()).hexdigest()
