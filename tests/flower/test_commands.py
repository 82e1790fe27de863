"""Key files, and what the commands refuse before they start a process."""

import json
import os
import shlex
import shutil
import ssl
from contextlib import suppress
from pathlib import Path

import pytest
from flwr.cli.build import build_fab_from_disk, build_fab_from_files

from skfedfs import FederatedForwardSelector
from skfedfs.cli import main
from skfedfs.flower import APP_FOLDER, Coordinator
from skfedfs.flower._node import is_our_app
from skfedfs.sites import load_job

SITE = "site north.csv --labels tags --coordinator 127.0.0.1:1 --certificate link.crt"
COORDINATE = "coordinate north.pub south.pub --key link.key --listen 127.0.0.1:0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, files, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("started a process"))
    shutil.copy(files["north"], tmp_path)
    for line in ["north", "south", "link --host 127.0.0.1 --host coordinator.example.org"]:
        assert main(["keys", *line.split()]) == 0
    capsys.readouterr()


def test_private_keys_are_private_and_are_never_written_over():
    before = Path("north.key").read_bytes()
    assert main(["keys", "north"]) == 1
    assert Path("north.key").read_bytes() == before
    for shared in ("north.pub", "link.crt"):
        assert "PRIVATE" not in Path(shared).read_text()
    if os.name == "posix":
        assert {Path(name).stat().st_mode & 0o777 for name in ("north.key", "link.key")} == {0o600}


@pytest.mark.parametrize(
    ("host", "trusted"), [("127.0.0.1", True), ("coordinator.example.org", True), ("other", False)]
)
def test_the_certificate_passes_a_strict_handshake_in_memory(host, trusted):
    server, client = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    server.load_cert_chain("link.key")
    client.load_verify_locations("link.crt")
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, True)
    with suppress(ssl.SSLCertVerificationError):
        for end in ends * 2:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    assert (ends[0].version() is not None) == trusted


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("keys ../north", "is no name"),
        ("keys other --host name:9092", "without a port"),
        (f"{SITE} --key north.pub", "north.pub is not a site's private key"),
        (f"{SITE} --key link.key", "link.key is not a site's private key"),
        (f"{SITE} --key north.key --certificate north.pub", "not a certificate"),
        (f"{SITE} --key north.key --coordinator https://127.0.0.1:1", "HOST:PORT"),
        (f"{SITE} --key north.key --policy absent.toml", "absent.toml: No such file"),
        (f"{SITE} --key north.key -o north.key", "also an input"),
        (f"{SITE} --key north.key -o north.ledger", "a site's ledger"),
        (f"{SITE} --key north.key --ledger absent/ledger", "folder does not exist"),
        ("coordinate north.pub north.pub --key link.key", "Two sites are called 'north'"),
        ("coordinate north.key --key link.key", "not a site's public key"),
        ("coordinate north.pub --key link.crt", "does not hold a TLS key"),
        (f"{COORDINATE} --encryption secure-sum", "at least 3 clients"),
        (f"{COORDINATE} --encryption paillier", "key holder"),
        (f"{COORDINATE} --label-names a,a", "distinct"),
        (f"{COORDINATE} -o absent/selection.json", "folder does not exist"),
        ("trial north.csv north.csv --labels tags", "a file of its own"),
    ],
)
def test_a_mistake_is_one_line(line, problem, capsys):
    assert main(shlex.split(line)) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert problem in message


def test_one_key_cannot_stand_for_two_sites():
    copy = json.loads(Path("north.pub").read_text()) | {"name": "west"}
    Path("west.pub").write_text(json.dumps(copy))
    with pytest.raises(ValueError, match="'north' and 'west' have the same key"):
        Coordinator(["north.pub", "west.pub"], "link.key")


def test_fit_needs_a_running_coordinator():
    with pytest.raises(RuntimeError, match="inside the block"):
        Coordinator(["north.pub"], "link.key").fit(FederatedForwardSelector())


def test_a_job_file_holds_the_whole_job(capsys):
    Path("labels.txt").write_text("wear, heavy\r\n\r\ndust\r\n")
    line = "job --method afc --epsilon 2 --multiclass --label-names @labels.txt -o job.json"
    assert main(line.split()) == 0
    assert capsys.readouterr().out.strip() == str(APP_FOLDER)
    job = load_job("job.json")
    assert job.estimator.federation.privacy.epsilon == 2
    assert (job.feature_names, job.label_names) == (None, ["wear, heavy", "dust"])
    assert job.multiclass


def test_only_the_packaged_app_is_recognised():
    settings = (APP_FOLDER / "pyproject.toml").read_bytes()
    assert is_our_app(build_fab_from_disk(APP_FOLDER))
    assert not is_our_app(b"not a zip file")
    for files in [
        {"pyproject.toml": settings, "skfedfs/__init__.py": b""},
        {"pyproject.toml": settings.replace(b"skfedfs.flower._app:client_app", b"other:app")},
    ]:
        assert not is_our_app(build_fab_from_files(files)[0])
