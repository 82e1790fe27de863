"""What a site allows. It is read at the site, and nothing from the coordinator changes it."""

import difflib
import math
import tomllib
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from skfedfs import _registry
from skfedfs._targets import TargetFormat
from skfedfs._validation import COUNT, POSITIVE, Interval
from skfedfs.federation import Federation, Part, Run, SecureSum, Setting, build_run
from skfedfs.sites._budget import Cost, Spending, rounded_down
from skfedfs.sites._keys import FilePath, located, read_public_keys
from skfedfs.sites._refusal import beyond_policy

_ROUNDING = 1 + 1e-9  # three runs at 0.1 fit in 0.3


def methods_of(run: Run) -> list[str]:
    """Name the methods of a run, each of which a policy must allow."""
    names = []
    for stage in run.stages:
        if (entry := _registry.entry_of(stage.owner or stage.estimator)) is None:
            raise ValueError(
                f"{type(stage.estimator).__name__} is not one of skfedfs's federated estimators, "
                f"and no installed package lists it under the entry point group {_registry.GROUP}."
            )
        names.append(entry.name)
    return list(dict.fromkeys(names))


def plan_across_sites(
    estimator: Any,
    start: Setting,
    sites: Sequence[str],
    seed: int,
    target: TargetFormat | None = None,
) -> Run:
    """Build the run of an estimator, and refuse what only a simulation may do."""
    run = build_run(estimator, start, sites, seed, target)
    methods_of(run)
    for federation in run.federations:
        _check_deployable(federation)
    if sites:
        run.refuse_conflicts(len(sites))
    return run


def _check_deployable(federation: Federation) -> None:
    if federation.faults:
        raise ValueError("faults are for simulations. A real site does not act them out.")
    if federation.privacy is not None and federation.privacy.test_seed is not None:
        raise ValueError("test_seed makes the noise predictable, so a real site refuses it.")
    if federation.encryption is not None and type(federation.encryption) is not SecureSum:
        raise ValueError(
            "Paillier needs a key holder apart from the coordinator, and across real sites there "
            "is none: the coordinator could decrypt each upload. Use the secure sum."
        )


class Policy(Part):
    """The settings of a policy file, which the guide to a site's policy explains."""

    _parameter_constraints = {
        "methods": [list, tuple],
        "min_rows": [COUNT],
        "secure_sum": ["boolean"],
        "peers": [list, tuple],
        "min_peers": [Interval(Integral, 2, None, closed="left")],
        "noise": ["boolean"],
        "max_contributors": [COUNT, None],
        "max_epsilon": [POSITIVE, None],
        "max_delta": [Interval(Real, 0, 1, closed="left"), None],
        "min_count": [COUNT],
        "max_parameters_per_row": [Interval(Real, 0, math.inf, closed="right"), None],
    }

    def __init__(
        self,
        *,
        methods: Sequence[str] = tuple(_registry.BUILT_IN),
        min_rows: int = 10,
        secure_sum: bool = False,
        peers: Sequence[FilePath] = (),
        min_peers: int = 2,
        noise: bool = False,
        max_contributors: int | None = None,
        max_epsilon: float | None = None,
        max_delta: float | None = None,
        min_count: int = 3,
        max_parameters_per_row: float | None = 0.33,
    ) -> None:
        self.methods = methods
        self.min_rows = min_rows
        self.secure_sum = secure_sum
        self.peers = peers
        self.min_peers = min_peers
        self.noise = noise
        self.max_contributors = max_contributors
        self.max_epsilon = max_epsilon
        self.max_delta = max_delta
        self.min_count = min_count
        self.max_parameters_per_row = max_parameters_per_row

    @classmethod
    def read(cls, path: FilePath) -> Self:
        """Read a TOML file. A misspelt setting is an error, since it would protect nothing."""
        try:
            settings = tomllib.loads(located(path).read_text(encoding="utf-8-sig"))
            known = list(cls._parameter_constraints)
            for name in settings.keys() - known:
                close = difflib.get_close_matches(name, known, n=1) or known
                raise ValueError(f"{name!r} is no setting. Use {', '.join(close)}.")
            for name, value in settings.items():
                if isinstance(value, bool) and name not in ("secure_sum", "noise"):
                    raise ValueError(f"{name} cannot be true or false.")
            policy = cls(**settings)
            policy._check()
        except ValueError as error:
            raise ValueError(f"The policy {path} cannot be used: {error}") from None
        policy.peers = [located(path).parent / Path(peer).expanduser() for peer in policy.peers]
        return policy

    @property
    def needs_noise(self) -> bool:
        """Whether noise is required. A limit requires it, for a run without noise has none."""
        return self.noise or self.max_epsilon is not None

    def pins(self, own: str) -> dict[str, bytes]:
        """Read the pinned signing keys of the peers of the site called `own`."""
        pins = {name: key.signing for name, key in read_public_keys(self.peers).items()}
        pins.pop(own, None)  # so that all sites can share one list
        if self.peers and len(pins) < self.min_peers:
            raise ValueError(f"The policy needs {self.min_peers} peers, but pins {len(pins)}.")
        if (self.max_contributors or 1) > 1 + len(pins):
            raise ValueError(
                f"max_contributors={self.max_contributors} relies on more sites than this one and "
                f"the {len(pins)} that the policy pins."
            )
        return pins

    def check_run(self, run: Run) -> None:
        """Refuse a run with a step that the policy does not allow."""
        if others := [method for method in methods_of(run) if method not in self.methods]:
            raise beyond_policy(
                f"its policy allows {', '.join(self.methods)}, but not {', '.join(others)}",
                "a longer list of methods",
            )
        if self.secure_sum and any(each.encryption is None for each in run.federations):
            raise beyond_policy("its policy requires a secure sum", "secure_sum = false")
        if self.needs_noise and not run.private:
            setting = "noise = false" + " and no max_epsilon" * (self.max_epsilon is not None)
            raise beyond_policy("its policy requires privacy noise", setting, "an epsilon")

    def check_rows(self, n_rows: int) -> None:
        """Refuse a run on too few rows."""
        if n_rows < self.min_rows:
            problem = f"it has fewer than the {self.min_rows} rows that its policy needs"
            raise beyond_policy(problem, "a lower min_rows")

    def contributors(self, n_pinned: int) -> int | None:
        """Return the most sites among which the noise may be shared, or None for any number."""
        return (self.max_contributors or 1 + n_pinned) if self.needs_noise else None

    def check_roster(self, federation: Federation, n_members: int, n_pinned: int) -> None:
        """Refuse a secure sum among too few, or one that leaves too much noise to others."""
        # Peers with a laxer policy could finish the sum without this site, so what counts is the
        # smallest total that the protocol itself would reveal.
        shares, fewest = federation.secure_sum_sizes(n_members)
        if fewest <= self.min_peers:
            raise beyond_policy(
                f"its policy needs {self.min_peers} peers in every total, and this secure sum "
                f"could reveal one with {fewest - 1}",
                "a lower min_peers",
                "more sites in each total, as by a higher threshold of SecureSum",
            )
        if shares > (trusted := self.contributors(n_pinned) or shares):
            raise beyond_policy(
                f"the noise would be split among {shares} sites, and its policy relies on "
                f"{trusted}",
                "more peers or a higher max_contributors",
                f"min_contributors={trusted}",
            )

    def check_budget(self, spent: Spending, cost: Cost | None) -> None:
        """Refuse a run that would take the total of those with noise over the limit."""
        limit, delta = self.max_epsilon, self.max_delta
        if cost is None or limit is None or delta is None:
            return
        if cost[1] and not delta:
            problem = f"the run needs delta {cost[1]:g}, and its policy allows none"
            raise beyond_policy(problem, "a max_delta above 0", "delta 0")
        if not (total := spent.plus(cost).epsilon(delta)) <= limit * _ROUNDING:
            raise beyond_policy(
                f"the run needs epsilon {cost[0]:g}, which would make {total:.4g} in all at delta "
                f"{delta:g}, and its policy allows {limit:g}; at that delta, epsilon "
                f"{rounded_down(spent.room(limit, delta))} is left for one run",
                "a higher max_epsilon",
            )

    def _check(self) -> None:
        super()._check()
        known = list(_registry.entries())
        if not self.methods or any(name not in known for name in self.methods):
            raise ValueError(f"methods must list some of {', '.join(known)}.")
        if not all(isinstance(peer, str | Path) for peer in self.peers):
            raise ValueError("peers must list the paths of .pub files.")
        if (self.max_epsilon is None) != (self.max_delta is None):
            raise ValueError("Give both max_epsilon and max_delta, or neither.")
        if self.min_peers > 2 and not self.secure_sum:
            raise ValueError("min_peers protects nothing without secure_sum = true.")
        if self.max_contributors is not None and not self.needs_noise:
            raise ValueError("max_contributors protects nothing without noise = true.")
