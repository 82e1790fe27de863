import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, with its line ends untouched, or bytes, and return the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
