"""Write tables as plain text, CSV, LaTeX and HTML."""

import base64
import os
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape

import pandas as pd
from pylatexenc import latexencode

from skfedfs._templates import templates
from skfedfs._writing import as_text_cell, atomic_path


class Best(str):
    """A cell to highlight."""


@dataclass
class Section:
    """A titled table of finished cells. The first row is the header, the first column the names."""

    title: str
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    #: A description and a PNG file each.
    pictures: list[tuple[str, bytes]] = field(default_factory=list)

    def frame(self, spell: Callable[[str], str], best: str, other: str = "%s") -> pd.DataFrame:
        """Return the table with every cell spelt for one format, and put into a pattern."""
        (corner, *header), *body = (
            [(best if isinstance(cell, Best) else other) % spell(cell) for cell in row]
            for row in self.rows
        )
        names, columns = [row[0] for row in body], pd.Index(header, name=corner)
        return pd.DataFrame([row[1:] for row in body], names, columns)


def write(content: str, path: str | os.PathLike[str] | None) -> str:
    """Write `content` whole or not at all, and return it."""
    if path is not None:
        with atomic_path(path) as scratch:
            scratch.write_bytes(content.encode())
    return content


def csv(table: pd.DataFrame) -> str:
    """Format `table` so that no spreadsheet takes a name for a formula."""
    names = {column: table[column].map(str).map(as_text_cell) for column in ("dataset", "selector")}
    table = table.assign(**names, bytes_up=table["bytes_up"].astype("Int64"))
    return table.rename(columns=as_text_cell).to_csv(index=False, lineterminator="\r\n")


def text(sections: list[Section], width: int) -> str:
    """Format `sections` for a terminal, marking the best cells with a star."""
    parts = []
    for section in sections:
        parts.append(textwrap.fill(section.title, width))
        if section.rows:
            parts.append(section.frame(_printable, "%s*", "%s ").to_string(line_width=width))
        parts.append("\n".join(textwrap.fill(_printable(note), width) for note in section.notes))
    return re.sub(r"(?m) +$", "", "\n\n".join(filter(None, parts)))


def _printable(cell: str) -> str:
    return "".join(character if character.isprintable() else " " for character in cell)


#: After a line break, LaTeX would read a bracket or a star as its option.
_OWN_RULES = {"[": "{[}", "*": "{*}", "|": r"\textbar{}", "†": r"$^\dagger$", "◦": r"$\circ$"}
_TABLE = r"""\begin{table}
\centering
\caption{%s}
\label{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%s}
\end{table}
"""


def latex(sections: dict[str, Section]) -> str:
    """Format `sections`, by label, as ``booktabs`` tables that shrink to the width of the text."""
    own = latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, str.maketrans(_OWN_RULES))
    encoder = latexencode.UnicodeToLatexEncoder(
        conversion_rules=[own, "defaults"], unknown_char_warning=False
    )

    def spell(cell: str) -> str:
        return encoder.unicode_to_latex(_printable(cell))

    parts = [r"% Needs \usepackage{booktabs, graphicx}."]
    for label, section in sections.items():
        frame = section.frame(spell, r"\textbf{%s}")
        tabular = frame.to_latex(escape=False, column_format="l" + "r" * frame.shape[1])
        caption = spell(" ".join([section.title + ".", *section.notes]))
        parts.append(_TABLE % (caption, re.sub(r"[^A-Za-z0-9:_.-]+", "-", label), tabular.strip()))
    return "\n".join(parts)


def html(sections: list[Section]) -> str:
    """Format `sections` as one page with no scripts and no outside files."""

    def table(section: Section) -> str:
        return section.frame(escape, "<strong>%s</strong>").to_html(escape=False, border=0)

    page = templates(__package__).get_template("report.html")
    return page.render(sections=sections, table=table, base64=base64.b64encode)
