"""A whole deployment on this machine: keys, a coordinator and a process for each site."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from skfedfs import _registry
from skfedfs.flower._coordinator import Coordinator
from skfedfs.flower._process import LOOPBACK, Child
from skfedfs.sites import make_coordinator_keys, make_site_keys


@dataclass
class Trial:
    """A running deployment, whose keys, ledgers and sites' results are in `folder`."""

    folder: Path
    coordinator: Coordinator
    sites: dict[str, Child]

    def start_site(self, name: str, arguments: Sequence[object]) -> Child:
        """Start ``skfedfs site`` with these arguments, and the trial's own for the link."""
        self.sites[name] = Child(
            self.folder,
            *("skfedfs.cli:main", "site", "--key", self.folder / f"{name}.key"),
            *("--coordinator", self.coordinator.address),
            *("--certificate", self.folder / "link" / "coordinator.crt"),
            *("--output", self.folder / f"{name}.json", *arguments),
        )
        return self.sites[name]

    def await_site(self, name: str) -> None:
        """Wait until a site has joined, or raise the error that it ended with."""
        if not self.sites[name].wait_for("(?m)^Connected"):
            problem = self.sites[name].last_words.removeprefix("skfedfs: error: ")
            raise RuntimeError(f"Site {name!r} did not start: {problem}")


@contextmanager
def local_trial(sites: Mapping[str, Sequence[object]]) -> Iterator[Trial]:
    """Run sites with these arguments on loopback, with TLS and keys, and remove it all after.

    Unless its arguments name another policy, each site has the default one, but allows every
    installed method.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skfedfs-trial-")))
        (folder / "link").mkdir()
        key = make_coordinator_keys("coordinator", [LOOPBACK], folder / "link")[0]
        public = [make_site_keys(name, folder)[1] for name in sites]
        policy = folder / "policy.toml"
        policy.write_text(f"methods = {list(_registry.entries())}\n", encoding="utf-8")

        coordinator = stack.enter_context(Coordinator(public, key, listen=f"{LOOPBACK}:0", wait=60))
        trial = Trial(folder, coordinator, {})
        stack.callback(_stop_all, trial.sites)
        for name, arguments in sites.items():
            trial.start_site(name, ["--policy", policy, *arguments])
        for name in sites:
            trial.await_site(name)
        yield trial


def _stop_all(children: Mapping[str, Child]) -> None:
    with ExitStack() as stack:
        for child in children.values():
            stack.enter_context(child).release()
