"""Files are written whole, and over nothing that matters."""

import os

import pytest

from skfedfs._file_kinds import REPORT, RESULT
from skfedfs._writing import atomic_path, check_outputs


def test_a_folder_is_not_written_over(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"), atomic_path(tmp_path):
        pytest.fail("the work was started")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and terminals that have a path")
@pytest.mark.parametrize("kind", ["fifo", "link", "pipe", "terminal", "redirected"])
def test_a_pipe_or_a_device_is_written_to_and_stays(kind, tmp_path):
    path = tmp_path / "out"
    if kind in ("fifo", "link"):
        os.mkfifo(path)
        ends = [os.open(path, os.O_RDONLY | os.O_NONBLOCK)]
        if kind == "link":
            (path := tmp_path / "link").symlink_to("out")
    elif kind == "redirected":
        ends = [os.open(path, os.O_RDONLY | os.O_CREAT), os.open(path, os.O_WRONLY)]
        path = f"/dev/fd/{ends[1]}"
    else:
        ends = os.pipe() if kind == "pipe" else os.openpty()
        path = f"/dev/fd/{ends[1]}" if kind == "pipe" else os.ttyname(ends[1])
    before = os.stat(path).st_ino
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    with atomic_path(path) as scratch:
        scratch.write_text("whole")
    assert os.stat(path).st_ino == before
    assert os.read(ends[0], 99) == b"whole"
    for end in ends:
        os.close(end)


def test_an_output_is_neither_an_input_by_another_name_nor_another_output(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("a,b\n")
    (link := tmp_path / "link.csv").hardlink_to(rows)
    with pytest.raises(ValueError, match="also an input"):
        check_outputs([(link, None)], [None, object(), rows])
    with pytest.raises(ValueError, match="a saved result goes to the same file"):
        check_outputs([(tmp_path / "new", RESULT), (None, None), (tmp_path / "new", REPORT)], [])
