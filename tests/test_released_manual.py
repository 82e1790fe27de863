"""Every snippet of the last release's manual still runs."""

import subprocess
from pathlib import Path

import pytest
from snippet_helpers import pages, run_page

RELEASE = "ce6affc"


def git(*arguments):
    command = ["git", "-C", Path(__file__).parents[1], *arguments]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


try:
    PATHS = git("ls-tree", "-r", "--name-only", RELEASE).splitlines()
except (OSError, subprocess.CalledProcessError):
    pytest.skip(f"needs git, and a clone that has the commit {RELEASE}", allow_module_level=True)
MANUAL = pages(PATHS, lambda path: git("show", f"{RELEASE}:{path}"))
# This page asserts that clients pick what pooled rows would, which takes an upgrade step.
MANUAL["forward.md"] = MANUAL["forward.md"].replace("(8).fit", '(8, site_effects="keep").fit')


@pytest.mark.parametrize("name", MANUAL)
def test_the_snippets_of_a_released_page_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name, MANUAL)
