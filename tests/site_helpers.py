"""Sites' files, the fit they should agree with, and a Flower grid that needs no process."""

import itertools
import json
from functools import partial

import numpy as np
import pandas as pd
from flwr.app import Context, RecordDict
from flwr.common.serde import (
    context_from_proto,
    context_to_proto,
    message_from_proto,
    message_to_proto,
)
from flwr.supercore.task_identity import TaskIdentity
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skfedfs import (
    FederatedAFCClassifier,
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedHBCPSOSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
)
from skfedfs.datasets import load_file, load_files, make_federated_multilabel
from skfedfs.federation import Federation, federate
from skfedfs.flower._app import answer
from skfedfs.flower._runtime import GridRuntime
from skfedfs.flower._wire import decode
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.sites import Job, run_job
from skfedfs.sites._keys import make_site_keys
from skfedfs.sites._policy import Policy
from skfedfs.sites._site import Site

#: Primes, so that no other axis has the same length by chance.
ROWS = {"north": 101, "south": 211, "west": 907}
TAGS = ["dust", "heat", "leak", "wear"]
COLUMNS = [f"sensor_{j}" for j in range(12)]
#: Two rounds each, so that the second has to rely on what the first prepared.
ESTIMATORS = {
    "forward": FederatedForwardSelector(4, random_state=3),
    "agfdo": FederatedAGFDOSelector(4, n_rounds=2, n_generations=5, random_state=3),
    "hbcpso": FederatedHBCPSOSelector(4, n_rounds=2, n_swarm_iter=5, random_state=3),
    "afc": FederatedAFCClassifier(3, n_rounds=2, scale=False, learning_rate=0.1, random_state=3),
}
#: A policy that lets the coordinator read any upload. test_defaults.py has sites without one.
LAX = {"min_count": 1, "max_parameters_per_row": None}


def write_files(folder, rows=ROWS):
    """Write a CSV for each site. South has its columns reversed, and north never saw "wear"."""
    data = make_federated_multilabel(
        sum(rows.values()), 12, 4, n_informative=4, n_redundant=2, random_state=0
    )
    names = np.repeat(list(rows), list(rows.values()))
    Y = np.array(data.target, dtype=bool)
    Y[names == "north", -1] = False
    table = pd.DataFrame(data.data, columns=COLUMNS)
    table["tags"] = ["|".join(itertools.compress(TAGS, row)) for row in Y]
    files = {name: folder / f"{name}.csv" for name in rows}
    for name, file in files.items():
        table[names == name].iloc[:, :: -1 if name == "south" else 1].to_csv(file, index=False)
    return files


def fit_in_process(estimator, files, **options):
    data = load_files(list(files), "tags", **options)
    fitted = clone(estimator).fit(data.data, data.target, data.client_ids)
    fitted.feature_names_in_ = np.array(data.feature_names, dtype=object)
    return fitted


def assert_same_fit(found, expected):
    assert list(found.feature_names_in_) == list(expected.feature_names_in_)
    assert list(found.clients_) == list(expected.clients_)
    if hasattr(expected, "coefs_"):
        layers = found.coefs_ + found.intercepts_, expected.coefs_ + expected.intercepts_
        for one, other in zip(*layers, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-12)
    else:
        assert list(found.get_feature_names_out()) == list(expected.get_feature_names_out())
        np.testing.assert_allclose(found.scores_, expected.scores_, rtol=1e-9, atol=1e-12)


def using(estimator, **parts):
    return clone(estimator).set_params(federation=Federation(**parts))


def altered(files, folder, change, names=("west",)):
    files = dict(files)
    for name in names:
        table = change(pd.read_csv(files[name], keep_default_na=False), name)
        files[name] = folder / f"{name}.csv"
        table.to_csv(files[name], index=False)
    return files


def said(net):
    return " ".join(
        reply.error.reason if reply.has_error() else json.dumps(decode(reply.content).header)
        for _, reply in net.received
    )


def study(*steps, **parts):
    """Return a pipeline of the named steps, all with one federation."""
    known = {
        "impute": FederatedImputer(),
        "scale": FederatedScaler(),
        "select": ESTIMATORS["forward"],
        "model": FederatedLogisticRegression(),
        "network": ESTIMATORS["afc"],
        "local": MLkNN(),
    }
    return federate(Pipeline([(name, known[name]) for name in steps]), Federation(**parts))


def searching(pipeline, cv=3, **parts):
    grid = {"select__n_features_to_select": [2, 4]} if "select" in pipeline.named_steps else {}
    return FederatedGridSearchCV(pipeline, grid, cv=cv, federation=Federation(**parts))


def schema(**more):
    """Return a data dictionary of the files, with `more` for the first column."""
    fields = [{"name": name, "type": "number"} for name in COLUMNS]
    tags = {"name": "tags", "type": "list", "role": "label", "categories": TAGS, "delimiter": "|"}
    return {"fields": [fields[0] | more, *fields[1:], tags]}


class Network:
    """A grid whose sites answer at once. Messages and contexts pass through Flower's encoding."""

    def __init__(self, folder, files, policy=None, **options):
        self.folder, self.results, self.log = folder, {}, []
        self.public = [make_site_keys(name, folder)[1] for name in files]
        self.sites = {
            name: Site(
                partial(load_file, file, **{"labels": "tags"} | options),
                folder / f"{name}.key",
                Policy(**LAX | {"peers": self.public if len(files) > 2 else []} | (policy or {})),
                on_result=lambda result, name=name: self.results.update({name: result}),
                log=self.log.append,
            )
            for name, file in files.items()
        }
        self.nodes = dict(enumerate(files, start=10))
        #: Called with each site's name and message; it may alter it, or return False to lose it.
        self.on_the_way = lambda name, message: True
        self.sent, self.received, self.contexts, self._replies = [], [], {}, {}
        self._runs, self._numbers = itertools.count(1), itertools.count(1)

    def restart(self, name, data=None, policy=None, **options):
        """Start one site anew, with its key and ledger, and its file and policy unless given."""
        old, key = self.sites[name], self.folder / f"{name}.key"
        options = {"on_result": old._on_result, "log": old.log} | options
        self.sites[name] = Site(data or old.data, key, policy or old.policy, **options)
        return self.sites[name]

    def epsilons(self, delta=1e-5):
        return [site.ledger.spent().epsilon(delta) for site in self.sites.values()]

    def fit(self, estimator, encryption="none", output=None, **job):
        """Run with the estimator's own protection alone, unless `encryption` is "auto"."""
        self.start_run()
        runtime = GridRuntime(self, self.nodes, wait=lambda _: None)
        return run_job(Job(estimator, encryption=encryption, **job), runtime, output)

    def start_run(self):
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = next(self._runs), 1, 1

    def push_messages(self, messages):
        [message] = messages
        message.metadata.__dict__["_message_id"] = number = str(next(self._numbers))
        name = self.nodes[message.metadata.dst_node_id]
        if self.on_the_way(name, message) is not False:
            context = self.contexts.get(name) or Context(0, 0, {}, RecordDict(), {})
            context.run_id = TaskIdentity.run_id  # the state stays, as in one of Flower's series
            reply = answer(self.sites[name], _carry(message), context)
            self.contexts[name] = context_from_proto(context_to_proto(context))
            self._replies[number] = _carry(reply)
            self.sent.append((name, message))
            self.received.append((name, reply))
        return [number]

    def pull_messages(self, numbers):
        return [self._replies.pop(number) for number in numbers if number in self._replies]


def _carry(message):
    return message_from_proto(message_to_proto(message))
