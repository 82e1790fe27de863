"""Running the snippets of the manual, as it is now or as a release had it."""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import PurePosixPath

import matplotlib.pyplot as plt
from sklearn import config_context

from skfedfs.cli import main

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGE = re.compile(r"README\.md|docs/(guide/)?\w+\.md")


def pages(paths, read):
    """Map the name of each page that has snippets to its text."""
    texts = {PurePosixPath(path).name: read(path) for path in sorted(filter(PAGE.fullmatch, paths))}
    snippet = re.compile(r"^```(python|sh\nskfedfs)", re.MULTILINE)
    return {name: text for name, text in texts.items() if snippet.search(text)}


def run_page(name, manual):
    """Run a page's snippets in order, in the current folder. Return what each Python one prints."""
    namespace, printed = {"__name__": "snippet"}, []
    if name == "README.md":  # it speaks of the reader's own files, so borrow the guide's
        exec(
            next(c for kind, c in BLOCK.findall(manual["command_line.md"]) if kind == "python"), {}
        )
    with config_context():
        for language, code in BLOCK.findall(manual[name]):
            if language == "python":
                with redirect_stdout(io.StringIO()) as output:
                    exec(compile(code, name, "exec"), namespace)
                printed.append(output.getvalue())
                continue
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("skfedfs "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line
    plt.close("all")
    return printed
