"""Commands as real processes: with redirected output, closed pipes and signals."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = [
    pytest.mark.usefixtures("workplace"),
    pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and /dev"),
]

HWABS = [sys.executable, "-m", "hwabs", "--plugin", "commands.py"]
PLUGIN = """
import ctypes, multiprocessing, os, signal, sys, tempfile, time
from pathlib import Path
import click, rich, hwabs
from hwabs.cli import _signals
from hwabs.files import replacing, write_text

@click.command()
def chatty():
    for say in (print, click.echo, rich.print, sys.stderr.write):
        say("word " * 3000)
    write_text("/dev/stdout", "report")
    write_text("result", "whole")
    print("left in the buffer")
    raise SystemExit(3)

@click.command()
@click.argument("number", type=int)
def signalled(number):
    try:
        with tempfile.TemporaryDirectory(), replacing("result") as draft:
            draft.write_text("half")
            signal.raise_signal(number)
    finally:
        signal.raise_signal(number)
        print("cleaned")

@click.command()
def stuck():
    _signals.GRACE_SECONDS = 0
    lock = ctypes.create_string_buffer(64)
    lock_it = ctypes.CDLL(None).pthread_mutex_lock
    lock_it(lock)
    try:
        print("entering", flush=True)
        lock_it(lock)
    except KeyboardInterrupt:  # the signal came before the native code began
        lock_it(lock)

@click.command()
def forking():
    _signals.GRACE_SECONDS = 0
    child = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=(15,))
    child.start()
    child.join()
    print(child.exitcode)

@hwabs.hookimpl
def hwabs_commands():
    return {command.name: command for command in (chatty, signalled, stuck, forking)}
"""


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("commands.py").write_text(PLUGIN)


def run(line, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*HWABS, *line.split()], **streams, timeout=300, check=False)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_files_sent_to_stdout_are_appended_to_the_log_in_order():
    Path("log").write_text("old\n")
    with Path("log").open("a") as log:
        done = run("plan segsum 8x8 -t ascend_910b1 --html /dev/stdout --trace log", stdout=log)
    assert done.returncode == 0
    page, _, rest = Path("log").read_text("utf-8").rpartition("</html>\n")
    trace, title, *_ = rest.splitlines()
    assert page.lower().startswith("old\n<!doctype html>")
    assert json.loads(trace)["traceEvents"]
    assert title == "segsum 8x8 float32 on ascend_910b1"


def test_results_sent_to_stdout_are_appended_to_the_log_as_npy():
    np.save("x.npy", np.zeros(2))
    Path("log").write_text("old\n")
    with Path("log").open("a") as log:
        assert run("run segsum x.npy -t reference -o /dev/stdout", stdout=log).returncode == 0
    log = io.BytesIO(Path("log").read_bytes())
    assert log.readline() == b"old\n"
    assert np.load(log).tolist() == [[1, 0], [1, 1]]
    assert log.read() == b""  # the report goes to standard error


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_plugins_command_outlives_the_reader_of_its_output(closed_pipe, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    assert run("chatty", stdout=closed_pipe, stderr=closed_pipe).returncode == 3
    assert Path("result").read_text() == "whole"


def test_a_character_that_the_output_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run("plan layer_norm 4096x768 -t ipu_mk2")
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\xb5s" in done.stdout


def test_conform_writes_its_report_though_nobody_reads_its_output(closed_pipe):
    line = "conform -t reference --op segsum --dtype float32 --level quick -j1 --junit junit.xml"
    done = run(line, stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "<testcase" in Path("junit.xml").read_text()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_ends_a_command_once_it_has_cleaned_up(name):
    number = signal.Signals[name]
    Path("result").write_text("old")
    done = run(f"signalled {number:d}", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert (done.returncode, done.stdout) == (-number, b"cleaned\n")
    assert sorted(path.name for path in Path().iterdir()) == ["commands.py", "result"]
    assert Path("result").read_text() == "old"


def test_a_command_under_nohup_carries_on():
    command = ["nohup", *HWABS, "signalled", f"{signal.SIGHUP:d}"]
    assert subprocess.check_output(command, timeout=300) == b"cleaned\n"


def test_a_signal_ends_a_command_that_is_stuck_in_native_code():
    with subprocess.Popen([*HWABS, "stuck"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"entering\n"
            process.terminate()
            assert process.wait(300) == 128 + signal.SIGTERM
        finally:
            process.kill()


def test_a_signal_to_a_forked_child_ends_only_the_child():
    done = run("forking")
    assert (done.returncode, done.stdout) == (0, b"-15\n")
