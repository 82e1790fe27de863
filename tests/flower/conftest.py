import os

import pytest


@pytest.fixture
def no_proxy(monkeypatch):
    """Keep the machine's own proxy out of a test's connections."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
