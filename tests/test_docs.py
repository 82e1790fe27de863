"""Run every snippet of the README and the manual, page by page."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from snippet_helpers import pages, run_page

ROOT = Path(__file__).resolve().parents[1]
API = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/api/*.md")))
PATHS = ["README.md", *(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]
MANUAL = pages(PATHS, lambda path: (ROOT / path).read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", MANUAL)
def test_the_snippets_of_a_page_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name, MANUAL)


@pytest.mark.parametrize("name", re.findall(r"\.\. module:: (.+)", API))
def test_every_public_name_is_in_the_reference(name):
    public = [each for each in import_module(name).__all__ if not each.startswith("_")]
    assert [each for each in public if not re.search(rf"\b{each}\b", API)] == []
