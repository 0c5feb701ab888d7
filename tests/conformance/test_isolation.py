"""Kernels run in workers, and whatever they do there costs one case."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import hwabs
from tests.conformance import acme
from tests.conformance.acme import cases, quick

pytestmark = pytest.mark.usefixtures("fresh_registry")


def test_each_disaster_costs_one_case():
    def spoil(x, out):
        print("noise on standard output", sys.stdin.read())
        if x.shape[-1] == 17:
            ctypes.PyDLL(None).sleep(600)  # holds the interpreter lock
        if x.shape[-1] == 129:
            os._exit(0)
        if x.shape[-1] == 1025:
            sys.exit(3)

    acme.register(spoil)
    report = quick(timeout=2)
    found = {failure.case: failure.kind for failure in report.failures}
    assert found == {"width-17": "hang", "width-129": "crash", "width-1025": "exception"}
    assert cases(report, "skipped") == []
    assert "plain-4x32-offset" in cases(report, "passed")
    assert "in spoil" in next(f for f in report.failures if f.kind == "hang").fault.detail


def test_a_kernel_that_always_crashes_is_given_up():
    acme.register(lambda x, out: ctypes.string_at(0))
    report = quick()
    assert len(report.failures) == 5
    assert "Segmentation fault" in report.failures[0].message
    assert len(cases(report, "skipped")) > 10


def test_a_plugin_that_cannot_reach_a_worker_fails_with_the_cause():
    lock = threading.Lock()
    acme.register(lambda x, out: lock.locked())
    assert "cannot be sent to another process" in quick().failures[0].message


def test_a_plugin_and_a_variant_from_plugins_toml(tmp_path, monkeypatch):
    module = acme.write(tmp_path, "out += target.tiles == 7").stem
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugins.toml").write_text(
        f'[hwabs.plugins.acme]\nmodule = "{module}"\n'
        '[hwabs.targets.seven]\nbase = "acme"\ntiles = 7'
    )
    assert {failure.target for failure in quick(["acme", "seven"]).failures} == {"seven"}


def test_a_registered_plugin_that_plugins_toml_prefers(tmp_path):
    (tmp_path / "plugins.toml").write_text("[hwabs.plugins.acme]\npriority = 1")
    hwabs.register(acme.write(tmp_path, acme.LAST_COLUMN), "acme")
    assert cases(quick(), "failed") == ["width-17"]


def test_a_script_needs_no_main_guard(tmp_path):
    script = acme.write(tmp_path, acme.LAST_COLUMN)
    with script.open("a") as file:
        file.write(
            "import sys\nhwabs.register(sys.modules[__name__], 'acme')\n"
            "print([failure.case for failure in hwabs.conform('acme', level='quick').failures])"
        )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "['width-17']\n"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, ending):
    plugin = acme.write(
        tmp_path, "import ctypes; ctypes.PyDLL(None).system(b'touch started; sleep 600')"
    )
    # A shell starts its background jobs deaf to Ctrl-C, and children inherit that.
    start = (
        "import signal, hwabs.cli; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "hwabs.cli.main()"
    )
    words = ["conform", "--plugin", plugin, "--target", "acme", "--timeout", "600"]
    with subprocess.Popen([sys.executable, "-c", start, *words], stderr=subprocess.PIPE) as parent:
        wait_until((tmp_path / "started").exists)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(ending)
        assert b"Traceback" not in parent.communicate(timeout=60)[1]
    assert len(family) >= 2
    wait_until(lambda: all(map(is_gone, family)))


def test_a_run_leaves_no_worker():
    before = set(psutil.Process().children())
    assert hwabs.conform("reference", "segsum", dtypes=["float32", "float64"], level="quick")
    assert set(psutil.Process().children()) <= before


def test_a_failure_shows_what_the_kernel_printed():
    def spoil(x, out):
        print("width", x.shape[-1])
        ctypes.CDLL(None).puts(b"from C")
        out += x.shape[-1] == 17

    acme.register(spoil)
    report = quick()
    assert report.failures[0].printed.splitlines()[-2:] == ["width 17", "from C"]
    assert "printed        width 17" in str(report)


def test_a_kernel_that_prints_without_end_leaves_a_short_log():
    def spoil(x, out):
        while True:
            print("again", time.monotonic())

    acme.register(spoil)
    (failure,) = quick(cases="width-17", timeout=2).failures
    assert failure.kind == "hang"
    assert "again" in failure.printed
    assert "\0" not in failure.printed + failure.fault.detail
    assert len(str(failure)) < 3000


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x, out: sys.stdout.close(),
        lambda x, out: os.closerange(0, 3),
        lambda x, out: breakpoint(),
    ],
    ids=["sys.stdout", "descriptors", "breakpoint"],
)
def test_what_a_kernel_does_to_its_terminal_is_no_failure(spoil):
    acme.register(spoil)
    assert quick().ok


def test_a_replay_in_this_process_stops_in_the_debugger(tmp_path):
    plugin = acme.write(tmp_path, "breakpoint()")
    words = ["conform", "--plugin", plugin, "-t", "acme", "--case", "width-17", "--in-process"]
    done = subprocess.run(
        [sys.executable, "-m", "hwabs", *words],
        input="p x.shape[-1] * 100\n" + "c\n" * 9,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "1700" in done.stdout) == (0, True), done.stdout + done.stderr
