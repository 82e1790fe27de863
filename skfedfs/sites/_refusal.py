"""What a site tells the coordinator when it will not, or cannot, do as asked."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class RefusedError(ValueError):
    """A site will not do as asked. The text goes to the coordinator, so it quotes no row.

    `detail` is for the site's own output alone.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail


def beyond_policy(
    problem: str, setting: str, otherwise: str = "", detail: str = ""
) -> RefusedError:
    """Build a refusal that names the setting which would allow the run, after any other way."""
    ways = f"{otherwise}, or " * bool(otherwise) + f"{setting} in its policy"
    return RefusedError(f"{problem}; {ways}{',' * bool(otherwise)} would allow the run", detail)


def without_values(error: BaseException) -> str:
    """Describe an error. Its text is kept only if it is a literal in this package's source."""
    text = str(error)
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
        constants = [v for k, v in frame.f_globals.items() if k.isupper() and isinstance(v, str)]
        ours = frame.f_globals.get("__name__", "").startswith("skfedfs.")
        if ours and text in [*frame.f_code.co_consts, *constants]:
            return f"{type(error).__name__}: {text}"
    return f"{type(error).__name__}, whose text stays in the site's own output"


@contextmanager
def as_refusal() -> Iterator[None]:
    """Pass on the text of errors from a block that reads the coordinator's input, and no rows."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise RefusedError(str(error)) from None
