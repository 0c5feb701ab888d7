import os
import subprocess
import sys
from pathlib import Path

import pytest

import hwabs
from hwabs.files import replacing, write_text

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


def write_half(path):
    with replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt


def test_a_file_is_replaced_only_once_the_new_one_is_whole():
    Path("y.npy").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half("y.npy")
    assert contents() == {"y.npy": "old"}


@pytest.mark.parametrize("name", ["n" * 250, "é" * 125, "n" * 255], ids=["250", "é", "255"])
def test_a_long_name_is_written_and_replaced(name):
    write_text(name, "old")
    write_text(name, "new")
    assert contents() == {name: "new"}


def test_a_link_and_the_files_mode_are_kept():
    Path("file").touch(0o600)
    Path("link").symlink_to("file")
    write_text("link", "new")
    assert Path("link").is_symlink()
    assert (Path("file").read_text(), Path("file").stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("path", ["loop", "folder", "absent/file", "n" * 256], ids=lambda p: p[:9])
def test_a_path_that_cannot_be_written_is_refused_without_litter(path):
    Path("loop").symlink_to("loop")
    Path("folder").mkdir()
    with pytest.raises(hwabs.ArgumentError, match=f"cannot write {path}: "):
        write_text(path, "new")
    assert sorted(entry.name for entry in Path().rglob("*")) == ["folder", "loop"]


@linux
@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize(
    "name", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "second", "fds/{}"]
)
def test_an_open_file_is_written_in_order_through_its_descriptor(name, mode):
    with Path("log").open(mode, buffering=1) as log:
        Path("first").symlink_to(f"/dev/fd/{log.fileno()}")
        Path("second").symlink_to("first")
        Path("fds").symlink_to("/dev/fd")
        log.write("before\n")
        with pytest.raises(KeyboardInterrupt):
            write_half(name.format(log.fileno()))
        write_text(name.format(log.fileno()), "report\n")
        log.write("after\n")
    assert Path("log").read_text() == "before\nreport\nafter\n"


@linux
def test_a_descriptor_that_is_open_for_reading_is_refused():
    Path("input").write_text("old")
    with Path("input").open() as file, pytest.raises(hwabs.ArgumentError, match="cannot write"):
        write_text(f"/dev/fd/{file.fileno()}", "new")
    assert contents() == {"input": "old"}


@linux
def test_standard_streams_keep_their_log_under_any_name():
    Path("log").write_text("old\n")
    code = """
import sys
from hwabs.files import write_text
for path in sys.argv[1:]:
    print("printed")
    write_text(path, path + "\\n")
"""
    with Path("log").open("a") as log:
        names = ["/dev/stdout", "/dev/stderr", "log", f"/proc/{os.getpid()}/fd/{log.fileno()}"]
        subprocess.run([sys.executable, "-c", code, *names], stdout=log, stderr=log, check=True)
    assert Path("log").read_text() == "old\n" + "".join(f"printed\n{name}\n" for name in names)


@linux
def test_a_pipe_gets_the_file_and_the_loss_of_its_reader_is_reported():
    reader, writer = os.pipe()
    write_text(f"/dev/fd/{writer}", "report")
    assert os.read(reader, 99) == b"report"
    os.close(reader)
    with pytest.raises(hwabs.ArgumentError, match="Broken pipe"):
        write_text(f"/dev/fd/{writer}", "report")
    os.close(writer)
