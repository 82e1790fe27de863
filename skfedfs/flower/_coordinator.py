"""The coordinator: a SuperLink for the link, and the server half, both in this process."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from skfedfs._file_kinds import RESULT
from skfedfs._validation import POSITIVE, validate_params
from skfedfs._writing import require_replaceable
from skfedfs.flower._app import APP_FOLDER
from skfedfs.flower._process import split_address
from skfedfs.flower._runtime import PATIENCE_SECONDS, POLL_SECONDS, GridRuntime, say_awaited
from skfedfs.sites import FilePath, Job, check_coordinator_key, read_public_keys, run_job

#: How long the port may stay open after a run, so that a site that missed its end finds out.
_LINGER_SECONDS = 5


class Coordinator:
    """Fit skfedfs estimators on rows that stay at their sites.

    Inside its ``with`` block it runs a Flower SuperLink, with TLS, which only the given sites
    can join. Each site runs ``skfedfs site``, with ``--stay`` if there is more than one fit. A
    process can run one fit at a time.

    Parameters
    ----------
    sites : list of path-like
        Each site's public key file, from ``skfedfs keys NAME``. Columns keep the order that
        they have at the first.
    key : path-like
        The coordinator's TLS key and certificate in one PEM file, such as
        ``skfedfs keys coordinator --host HOST`` writes.
    listen : str, default="127.0.0.1:9092"
        Where to listen. ``"0.0.0.0:9092"`` lets other machines in; port 0 takes a free one.
    wait : float, default=600
        The seconds that `fit` waits for all sites to connect.

    Attributes
    ----------
    address : str
        The host and port listened on, once the block is entered.

    Examples
    --------
    >>> from skfedfs import FederatedForwardSelector
    >>> from skfedfs.flower import Coordinator
    >>> sites = ["north.pub", "south.pub", "west.pub"]
    >>> with Coordinator(sites, "coordinator.key") as coordinator:  # doctest: +SKIP
    ...     selector = coordinator.fit(FederatedForwardSelector(10))
    """

    address: str

    @validate_params(
        {"sites": [list, tuple], "key": [str, os.PathLike], "listen": [str], "wait": [POSITIVE]},
        prefer_skip_nested_validation=True,
    )
    def __init__(
        self,
        sites: Sequence[FilePath],
        key: FilePath,
        *,
        listen: str = "127.0.0.1:9092",
        wait: float = 600,
    ) -> None:
        self._sites = read_public_keys(sites)
        if not self._sites:
            raise ValueError("The list of sites is empty.")
        check_coordinator_key(key)
        split_address(listen)
        self._key, self._listen, self._wait = Path(key).resolve(), listen, wait
        self._stack: ExitStack | None = None
        self._stay_until = -math.inf

    def __enter__(self) -> Self:
        if self._stack is not None:
            raise RuntimeError("This coordinator is running already.")
        from skfedfs.flower._superlink import SuperLink, serving  # slow, and no site needs it

        self._link, stack = SuperLink(), ExitStack()
        self._nodes = {self._link.admit(site.node): name for name, site in self._sites.items()}
        try:
            port = stack.enter_context(serving(self._link, *split_address(self._listen), self._key))
        except OSError as error:
            raise OSError(f"The SuperLink could not start on {self._listen}: {error}") from None
        self.address = f"{self._listen.rpartition(':')[0]}:{port}"
        self._stack = stack
        return self

    def __exit__(self, *exception: object) -> None:
        stack, self._stack = self._stack, None
        if stack is not None:
            with stack:
                while time.monotonic() < self._stay_until and self._link.signed_on():
                    self._link.wait(POLL_SECONDS)

    def fit(
        self,
        estimator: Any,
        *,
        feature_names: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        multiclass: bool = False,
        dictionary: Any = None,
        whole_groups: bool = False,
        encryption: str = "auto",
        output: FilePath | None = None,
    ) -> Any:
        """Fit a clone of `estimator` across the sites, and send each of them the result.

        Parameters
        ----------
        estimator : estimator
            A federated estimator, a :class:`~sklearn.pipeline.Pipeline` of them, which may end in
            :class:`~skfedfs.MLkNN`, or a federated search over either. Its federation's `timeout`,
            by default 600 s here, and `on_client_error` decide what a missing site does.
        feature_names, label_names : list of str, default=None
            The columns and labels to use. None takes those of the sites' files. Under privacy,
            names that are found in the rows, such as tags and categories, must be given.
        multiclass : bool, default=False
            Whether each row has exactly one of the labels, as its class.
        dictionary : path-like or mapping, default=None
            The data dictionary. A site that has none reads its file with it, unless the run is
            private, and a site that has another refuses. Under privacy its ranges are the `bounds`
            of a :class:`~skfedfs.FederatedScaler` without any.
        whole_groups : bool, default=False
            Whether selectors keep or drop the 0/1 columns of one categorical column together.
        encryption : {"auto", "none"}, default="auto"
            With three sites or more, ``"auto"`` gives every step without encryption a
            :class:`~skfedfs.federation.SecureSum`. ``"none"`` adds none, so that the coordinator
            reads each site's uploads, as far as the sites' policies allow.
        output : path-like, default=None
            Where to save the result, before the sites are sent it.

        Returns
        -------
        fitted : estimator
            The fitted clone. Its clients are the sites' names, and `label_names_` holds the labels.
            `lacking_` lists what each site does not record, and `reading_` the options with which
            all of them read their files. Without noise, labels and columns with under five rows in
            all are left out, and `n_too_rare_` counts them.
        """
        if self._stack is None:
            raise RuntimeError("Call fit inside the block of `with Coordinator(...)`.")
        job = Job(
            estimator,
            feature_names,
            label_names,
            multiclass,
            dictionary,
            whole_groups,
            encryption=encryption,
        )
        outline = job.check(len(self._nodes))
        if output is not None:
            require_replaceable(output, RESULT)
        present = self._await_sites()
        missing = [name for node, name in self._nodes.items() if node not in present]
        late = f"did not connect to {self.address} within {self._wait:g} s"
        if missing and (not outline.skips or not present):
            raise TimeoutError(f"Site{'s' * (len(missing) > 1)} {', '.join(missing)} {late}.")
        with self._link.running({"pyproject.toml": APP_FOLDER / "pyproject.toml"}):
            runtime = GridRuntime(self._link, present, self._link.wait)
            runtime.lost |= dict.fromkeys(missing, TimeoutError(f"it {late}"))
            try:
                return run_job(job, runtime, output)
            finally:
                if runtime.left_behind:
                    self._stay_until = time.monotonic() + _LINGER_SECONDS

    def _await_sites(self) -> dict[int, str]:
        start, said = time.monotonic(), set[str]()
        deadline = start + self._wait
        while (online := self._link.online()) < self._nodes.keys() and time.monotonic() < deadline:
            absent = {name for node, name in self._nodes.items() if node not in online}
            if absent != said and time.monotonic() - start >= PATIENCE_SECONDS:
                say_awaited(said := absent, "to connect")
            self._link.wait(min(1, deadline - time.monotonic()))
        return {node: name for node, name in self._nodes.items() if node in online}
