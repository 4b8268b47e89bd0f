import os
import stat
import subprocess
import sys

import pytest

from skcrf._utils.files import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


def test_a_failed_write_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "file"
    write(path, b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    write(path, b"old")
    script = (
        "import os, sys; from skcrf._utils.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file: file.write(b'new'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_bytes() == b"old"


@posix
def test_links_and_permissions_are_kept(tmp_path):
    path, link, plain = tmp_path / "file", tmp_path / "link", tmp_path / "plain"
    write(path, b"old")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    write(link)
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o640)


@posix
def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


@pytest.mark.parametrize("name", ["missing/file", "missing/", ""])
def test_errors_name_the_path(tmp_path, name):
    path = f"{tmp_path}/{name}"
    with pytest.raises(OSError) as caught:
        write(path)
    assert caught.value.filename == path
    assert not list(tmp_path.iterdir())
