import os
import warnings
from pathlib import Path

import pytest

#: A library's notice of a coming change fails CI, which is strict, but never a user's run.
ACTION = "error" if os.environ.get("SKFEDFS_STRICT") else "default"
FILTERS = [
    (ACTION, "", DeprecationWarning, ""),
    (ACTION, "", FutureWarning, ""),
    # These come from Flower's calls to its own dependencies.
    ("ignore", "", DeprecationWarning, "pathspec|typer"),
    ("ignore", "GitWildMatchPattern", DeprecationWarning, ""),  # `pytest.warns` loses its module
    # The tests' reference models must also run on scikit-learn before 1.10, which has only C.
    ("ignore", "'C' was deprecated", FutureWarning, "sklearn"),
]


def pytest_configure(config):
    for action, message, category, module in FILTERS:
        config.addinivalue_line(
            "filterwarnings", f"{action}:{message}:{category.__name__}:{module}"
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Overrule a test's own mark that makes every warning an error, or ignores them all."""
    for action, message, category, module in FILTERS:
        warnings.filterwarnings(action, message, category, module)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets. Without it a test skips, unless they are required."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SKFEDFS_DATA", default))
    if not folder.is_dir():
        reason = f"no data sets in {folder}; set SKFEDFS_DATA to their folder"
        if os.environ.get("SKFEDFS_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids: workers must agree on them, and bytes may hold a time stamp."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    from site_helpers import write_files

    return write_files(tmp_path_factory.mktemp("sites"))


@pytest.fixture
def network(tmp_path, files, monkeypatch):
    """Build the sites of a test that starts no process."""
    from site_helpers import Network

    monkeypatch.setattr("skfedfs.flower._runtime.POLL_SECONDS", 0)

    def build(policy=None, files=files, **options):
        return Network(tmp_path, files, policy, **options)

    return build
