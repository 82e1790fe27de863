"""Run every snippet of the README and the manual, page by page."""

import re
from configparser import ConfigParser
from importlib import import_module
from pathlib import Path

import pytest
from snippet_helpers import pages, run_page

ROOT = Path(__file__).resolve().parents[1]
API = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/api/*.md")))
PATHS = ["README.md", *(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]
MANUAL = pages(PATHS, lambda path: (ROOT / path).read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sorted(MANUAL.keys() - {"quickstart.md"}))
def test_the_snippets_of_a_page_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name, MANUAL)


def words_and_numbers(text):
    return [float(word) if re.fullmatch(r"\d+\.\d+", word) else word for word in text.split()]


def test_the_quick_start_prints_what_it_shows(tmp_path, monkeypatch):
    """Decimals may move a little with the libraries' versions, and everything else may not."""
    monkeypatch.chdir(tmp_path)
    shown = re.findall(r"^```text\n(.*?)^```", MANUAL["quickstart.md"], re.MULTILINE | re.DOTALL)
    for printed, expected in zip(run_page("quickstart.md", MANUAL), shown, strict=True):
        assert words_and_numbers(printed) == pytest.approx(words_and_numbers(expected), abs=0.025)


def test_the_install_page_lists_the_extras():
    (setup := ConfigParser()).read(ROOT / "setup.cfg", encoding="utf-8")
    page = (ROOT / "docs" / "install.md").read_text(encoding="utf-8")
    assert {*re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)} == {
        *setup["options.extras_require"]
    }


@pytest.mark.parametrize("name", re.findall(r"\.\. module:: (.+)", API))
def test_every_public_name_is_in_the_reference(name):
    public = [each for each in import_module(name).__all__ if not each.startswith("_")]
    assert [each for each in public if not re.search(rf"\b{each}\b", API)] == []
