"""The one set-up of Jinja, under which users' text stays text in every page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def templates(package: str, **filters: Any) -> Environment:
    """Return the templates that lie in a package. They escape all that is filled in."""
    found = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    found.filters |= filters
    return found
