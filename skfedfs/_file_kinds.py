"""Telling what a file holds from how it starts, so that an output replaces only its own kind."""

import gzip
import re
import zlib
from pathlib import Path

RESULT, JOB, LEDGER = "a saved result", "a job", "a site's ledger"
REPORT, DISCLOSURE = "a study's report", "a disclosure page"

_PAGE = rb"(?is)\s*<!doctype html>.*?"
_FORMAT = rb'(?:\xef\xbb\xbf)?\s*\{\s*"format":\s*"skfedfs-%s"'
_KINDS = {
    RESULT: _FORMAT % b"(selection|classifier|pipeline)",
    JOB: _FORMAT % b"job",
    LEDGER: _FORMAT % b"ledger",
    "a site's list of peers": _FORMAT % b"peers",
    "a site's public key": _FORMAT % b"site-public-key",
    "a private key": _FORMAT % b"site-private-key" + rb"|-----BEGIN [A-Z ]*PRIVATE KEY",
    "a comparison's checkpoint": _FORMAT % b"comparison",
    "a comparison's table": rb"dataset,selector,seed,",
    "a comparison's LaTeX": rb"% Needs \\usepackage\{booktabs",
    "a comparison's report": _PAGE + rb"<title>Comparison of feature selectors<",
    DISCLOSURE: _PAGE + rb"<title>Disclosure[:<].*skfedfs",
    REPORT: _PAGE + rb"skfedfs",
}
_MOST_BYTES = 2**24


def kind_of(path: Path) -> str | bytes:
    """Name the kind of file. Of any other, such as a table, return the first line."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            start = file.read(_MOST_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return "a damaged archive"
    known = (kind for kind, pattern in _KINDS.items() if re.match(pattern, start))
    return next(known, start.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0])
