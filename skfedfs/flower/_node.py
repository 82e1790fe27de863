"""Running a site. This process is its own SuperNode, so it never runs what it is sent."""

import io
import time
import tomllib
import zipfile
from contextlib import closing
from typing import TYPE_CHECKING

import httpx

from skfedfs.flower._app import APP_FOLDER, require_posix
from skfedfs.flower._process import split_address
from skfedfs.flower._runtime import timeout_of
from skfedfs.flower._session import Session, refusal
from skfedfs.flower._troubles import RunOverError, diagnose, is_passing, status_of
from skfedfs.sites import DEFAULT_TIMEOUT, FilePath, Site, check_certificate

if TYPE_CHECKING:
    from skfedfs.flower._fleet import Fleet

# Longer than the SuperLink turns a site away that has crashed during a run.
_PATIENCE_SECONDS = 90
_RETRY_SECONDS = 1
_SEND_SECONDS = 60
_FOREIGN = "it runs its own installed skfedfs only, and this run is of another Flower app"
_TURNED_AWAY: dict[int | None, str] = {
    httpx.codes.UNAUTHORIZED: "their clocks differ by more than 5 s",
    httpx.codes.PRECONDITION_FAILED: (
        "it was not given this site's .pub file, or the same key is connected already"
    ),
}


def serve(site: Site, address: str, certificate: FilePath) -> None:
    """Answer the coordinator at `address` until the site is done."""
    from skfedfs.flower._fleet import Fleet  # the Flower app must load without private names

    require_posix()
    split_address(address)
    check_certificate(certificate)
    turned_away: float | None = None
    while not site.done:
        if turned_away is None:
            site.log(f"Site {site.identity.name} is waiting for the coordinator at {address}.")
        fleet = Fleet(address, certificate, site.identity.node, site.log)
        try:
            with closing(fleet), fleet.joined():
                site.log("Connected.")
                turned_away = None
                _work(site, fleet)
        except httpx.HTTPError as error:
            if site.done:  # only its last word was lost
                return
            if (reason := _TURNED_AWAY.get(status_of(error))) is None:
                raise ConnectionError(diagnose(error, address)) from None
            problem = f"The coordinator turned this site away: {reason}."
            if turned_away is None:
                turned_away = time.monotonic()
                site.log(f"{problem} Trying again for {_PATIENCE_SECONDS} s.")
            elif time.monotonic() - turned_away > _PATIENCE_SECONDS:
                raise ConnectionError(problem) from None
            time.sleep(_RETRY_SECONDS)


def is_our_app(bundle: bytes) -> bool:
    """Tell whether a Flower app bundle holds the packaged app's settings and nothing else."""
    own = tomllib.loads((APP_FOLDER / "pyproject.toml").read_text(encoding="utf-8"))
    try:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            if sorted(archive.namelist()) != [".info/CONTENT", "pyproject.toml"]:
                return False
            with archive.open("pyproject.toml") as file:
                return tomllib.loads(file.read(2**16).decode()) == own
    except (zipfile.BadZipFile, ValueError):
        return False


def _work(site: Site, fleet: "Fleet") -> None:
    """Take part in runs until the site's work is done, or this SuperLink is gone."""
    try:
        while not site.done:
            _take_part(site, fleet)
    except httpx.HTTPError as error:
        if is_passing(error):
            site.log("Gave up waiting for the coordinator.")
        elif status_of(error) != httpx.codes.UNAUTHORIZED:  # a new SuperLink says that
            raise
    except Exception as error:
        site.log(f"Dropped the link after a message that could not be answered: {error!r}")
        time.sleep(_RETRY_SECONDS)


def _take_part(site: Site, fleet: "Fleet") -> None:
    """Wait for a run, and answer its messages until it is over."""
    session = Session()
    try:
        message = fleet.receive()
        run = message.metadata.run_id
        ours = is_our_app(fleet.app_of(run))
        while True:
            if ours:
                reply = session.reply(site, message)
            else:
                site.log(f"Refused: {_FOREIGN}")
                reply = refusal(message, f"refused: {_FOREIGN}")
            if site.in_last_run:  # no other coordinator is worth waiting for
                patience = max(DEFAULT_TIMEOUT, timeout_of(message))
                fleet.give_up_after(_SEND_SECONDS if site.done else patience)
            fleet.send(reply)
            if site.done:
                return
            message = fleet.receive(run)
    except RunOverError:
        pass
    finally:
        session.end(site)
