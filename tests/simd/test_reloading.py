"""A plugin's kernel is edited, and the plugin is registered again."""

import importlib
import os
import sys
import textwrap

import numpy as np
import pytest

import hwabs
from tests.simd.samples import run_python

FILES = {
    "acme_plugin.py": """
        import hwabs

        @hwabs.hookimpl
        def hwabs_targets():
            return [hwabs.TargetSpec("acme", 1, 1, 1 << 20)]

        @hwabs.hookimpl
        def hwabs_kernels():
            return [hwabs.Kernel("segsum", prepare="acme_launches:segsum")]
        """,
    "acme_launches.py": """
        from hwabs import simd
        import acme_log

        RUN = simd.native("acme_kernels:fill", "float32", "float32")

        def segsum(target, x):
            return RUN.bind(1, 0)
        """,
    "acme_kernels.py": """
        from hwabs import simd
        from acme_helper import amount

        @simd.function
        def fill(start, stop, x, out):
            out[0] = 10 + amount()
        """,
    "acme_helper.py": """
        from hwabs import simd
        from acme_constants.units import ONE

        @simd.function
        def amount():
            return 100 + ONE
        """,
    "acme_constants/units.py": "ONE = 1",
    "acme_log.py": "lines = []",
}
CALL = """
import hwabs, numpy, sys
hwabs.register("acme_plugin.py")
print(hwabs.segsum(numpy.ones(1, "float32"), target="acme").item(), "numba" in sys.modules)
"""


@pytest.fixture
def folder(site, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for name, text in FILES.items():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(textwrap.dedent(text))
    yield site
    sys.modules.pop("acme_constants", None)


def edit(file, old, new):
    """With the same size and time, as within one second, so that Python trusts its .pyc."""
    status = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.usefixtures("fresh_registry")
@pytest.mark.parametrize("by_path", [True, False])
def test_the_same_process_runs_each_edit(folder, by_path):
    def result():
        name = hwabs.register(folder / "acme_plugin.py" if by_path else "acme_plugin")
        value = hwabs.segsum(np.ones(1, "float32"), target="acme").item()
        hwabs.unregister(name)
        return value

    assert result() == 111
    log = sys.modules["acme_log"]
    edit(folder / "acme_kernels.py", "10", "20")
    assert result() == 121
    edit(folder / "acme_helper.py", "100", "300")
    assert result() == 321
    edit(folder / "acme_constants/units.py", "1", "4")
    assert result() == 324
    assert sys.modules["acme_log"] is log  # it uses nothing that was edited


@pytest.mark.usefixtures("fresh_registry")
def test_a_plugin_given_as_an_object_runs_the_modules_that_its_user_reloads(folder):
    def result():
        name = hwabs.register(importlib.import_module("acme_plugin"))
        importlib.reload(importlib.import_module("acme_launches"))
        value = hwabs.segsum(np.ones(1, "float32"), target="acme").item()
        hwabs.unregister(name)
        return value

    assert result() == 111
    kernels = folder / "acme_kernels.py"
    kernels.write_text(kernels.read_text().replace("10", "5000"))
    importlib.reload(sys.modules["acme_kernels"])
    assert result() == 5101


def test_the_next_process_runs_the_edit_and_so_does_one_that_loaded_the_old_code(folder):
    def run(code):
        return run_python(code, cwd=folder, PYTHONDONTWRITEBYTECODE="").splitlines()

    assert run(CALL) == ["111.0 True"]
    edit(folder / "acme_helper.py", "100", "200")
    assert run(CALL) == ["211.0 True"]
    mend = """
hwabs.unregister("acme_plugin")
with open("acme_constants/units.py", "w") as file:
    file.write("ONE = 5")
"""
    assert run(CALL + mend + CALL) == ["211.0 False", "215.0 True"]
