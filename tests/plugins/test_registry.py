import importlib
import json
import os
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import hwabs
from tests.tiny import X, backend, filling, plugin, python, ran, source

pytestmark = pytest.mark.usefixtures("fresh_registry")


def names():
    return [target.name for target in hwabs.list_targets()]


def test_built_in_backends_load_through_entry_points():
    assert {"reference", "cpu", "ipu_mk2", "ascend_910b1"} <= set(names())


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("IPU-Mk2", "ipu_mk2"),
        ("ipu_sim", "ipu_mk2"),
        ("xla-cpu", "cpu"),
        ("ascend_sim", "ascend_910b1"),
    ],
)
def test_names_ignore_case_and_a_backend_selects_its_first_target(spelling, name):
    assert hwabs.get_target(spelling).name == name


def test_an_installed_plugin_is_found(install):
    install("acme", source("acme", 7))
    assert ran("acme") == 7


BROKEN = {
    "import": ("import no_such_driver", "No module named 'no_such_driver'"),
    "syntax": ("def (", "SyntaxError"),
    "exit": ("raise SystemExit(3)", "SystemExit: 3"),
    "hook": ("@hwabs.hookimpl\ndef hwabs_ops(): 1 / 0", "in hwabs_ops: ZeroDivisionError"),
    "generator": ("@hwabs.hookimpl\ndef hwabs_ops(): yield 1 / 0", "in hwabs_ops: ZeroDivision"),
    "misspelt": ("@hwabs.hookimpl\ndef hwabs_kernel(): ...", "Did you mean 'hwabs_kernels'"),
    "argument": ("@hwabs.hookimpl\ndef hwabs_ops(extra): ...", "extra"),
    "undecorated": ("def hwabs_ops(): ...", "lacks the @hwabs.hookimpl"),
    "no list": ("@hwabs.hookimpl\ndef hwabs_ops(): return 5", "must return a list, got 5"),
    "no kernel": ("@hwabs.hookimpl\ndef hwabs_kernels(): return [len]", "hwabs.Kernel objects"),
    "no op": ("@hwabs.hookimpl\ndef hwabs_ops(): return hwabs_targets()", "lacks signature"),
    "commands": ("@hwabs.hookimpl\ndef hwabs_commands(): return [1]", "must map names"),
    "op name": (
        "@hwabs.hookimpl\ndef hwabs_kernels(): return [hwabs.Kernel('layernorm', len)]",
        "Did you mean 'layer_norm'",
    ),
    "array name": (
        "@hwabs.hookimpl\n"
        "def hwabs_kernels(): return [hwabs.Kernel('pooling', len, dtypes={'id': 'int64'})]",
        "Did you mean 'ids'",
    ),
    "geometry": (
        "@hwabs.hookimpl\ndef hwabs_targets(): return [hwabs.TargetSpec('bad', tiles=0)]",
        "tiles of target 'bad' must be a positive integer",
    ),
}


@pytest.mark.parametrize(("fault", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_failing_plugin_leaves_nothing_and_harms_no_other(install, cli, fault, cause):
    install("bad", source("bad") + fault)
    install("good", source("good", 2))
    assert ran("good") == 2
    assert "bad" not in names()
    with pytest.raises(hwabs.UnknownNameError, match=f"(?s)Plugin 'bad' is not loaded.*{cause}"):
        ran("bad")
    assert cause in cli("plugins").output


def test_what_a_failing_plugin_registered_goes_with_it(install, site):
    (site / "inner.py").write_text(source("inner"))
    install("bad", "hwabs.register('inner')\nraise OSError")
    assert "inner" not in names()


def test_a_disabled_plugin_is_never_imported(install, cli):
    install("acme", source("acme"))
    Path("plugins.toml").write_text("[hwabs.plugins.acme]\nenabled = false")
    with pytest.raises(hwabs.UnknownNameError, match="disables it"):
        ran("acme")
    assert "acme_backend" not in sys.modules
    assert {p["name"]: p["status"] for p in json.loads(cli("plugins", "--json").output)}[
        "acme"
    ] == "disabled"


def test_a_plugin_for_another_version_is_never_imported(install):
    install("future", source("future"), requires="hwabs>=99")
    install("extra", source("extra", 3), requires="hwabs>=99; extra == 'next'")
    with pytest.raises(hwabs.UnknownNameError, match="requires hwabs>=99"):
        ran("future")
    assert "future_backend" not in sys.modules
    assert ran("extra") == 3


@pytest.mark.parametrize("taken", ["cpu", "CPU", "xla_cpu"])
def test_a_stranger_cannot_take_a_built_in_name(install, cli, taken):
    install("aaa", source(taken, 5))
    assert ran(taken) != 5
    assert "both plugin 'xla_cpu' (hwabs" in cli("plugins").output
    assert "plugin 'aaa' (hwabs-aaa 1.0)" in cli("plugins").output


def test_a_name_that_two_installed_plugins_claim_goes_to_neither(install):
    install("one", source("shared", 1))
    install("two", source("shared", 2))
    with pytest.raises(hwabs.PluginError, match=r"both plugin 'one' .* plugin 'two'"):
        ran("shared")


def test_register_and_unregister():
    backend("acme", filling(1))
    assert ran("acme") == 1
    with pytest.raises(hwabs.PluginError, match=r"both plugin 'acme'.*plugin 'other'"):
        hwabs.register(plugin(targets=[hwabs.TargetSpec("ACME")]), "other")
    with pytest.raises(hwabs.PluginError, match="plugin name 'acme'"):
        backend("acme", filling(2))
    assert ran("acme") == 1
    hwabs.unregister("acme")
    with pytest.raises(hwabs.UnknownNameError):
        ran("acme")
    with pytest.raises(hwabs.UnknownNameError, match="no plugin 'acme'"):
        hwabs.unregister("acme")


def test_plugins_that_compare_equal_are_kept_apart():
    class Same:
        def __init__(self, name):
            self.name = name

        def __eq__(self, other):
            return True

        @hwabs.hookimpl
        def hwabs_targets(self):
            return [hwabs.TargetSpec(self.name)]

    hwabs.register(Same("a"), "a")
    hwabs.register(Same("b"), "b")
    assert {"a", "b"} <= set(names())


def test_a_plugin_file_hides_no_module_of_the_same_name(site):
    (site.parent / "json.py").write_text(source("mine", 4))
    hwabs.register(site.parent / "json.py")
    assert ran("mine") == 4
    assert sys.modules["json"] is json


def test_a_kernel_waits_for_its_target(cli):
    hwabs.register(plugin(kernels=[filling(1, targets="later")]), "guest")
    assert "idle: there is no target 'later'" in cli("plugins").output
    backend("later")
    assert ran("later") == 1


def test_hooks_run_once_however_many_threads_arrive(install):
    counting = "calls = []\n@hwabs.hookimpl\ndef hwabs_ops(): calls.append(time.sleep(0.05))"
    install("acme", "import time\n" + source("acme", 6) + counting)
    results = []
    threads = [threading.Thread(target=lambda: results.append(ran("acme"))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    backend("another")
    assert results == [6] * 8
    assert len(sys.modules["acme_backend"].calls) == 1


@pytest.mark.parametrize("first", ["import acme_backend", "pass"])
def test_import_order_makes_no_difference(install, site, first):
    install("acme", "CORES = hwabs.get_target('cpu').tiles\n" + source("acme", 8))
    code = f"{first}\nimport hwabs\nprint(hwabs.layer_norm([1, 2], target='acme')[0])"
    assert python(code, env={**os.environ, "PYTHONPATH": str(site)}) == "8.0"


def test_a_kernel_named_by_a_string_is_imported_on_first_use(site):
    (site / "lazy.py").write_text(source("unused", 9))
    backend(
        "acme", hwabs.Kernel("layer_norm", "lazy:layer_norm"), hwabs.Kernel("segsum", "lazy:no")
    )
    hwabs.explain("layer_norm", X, target="acme")
    assert "lazy" not in sys.modules
    assert ran("acme") == 9
    with pytest.raises(hwabs.PluginError, match="cannot import 'lazy:no'"):
        hwabs.segsum(X, target="acme")


def test_importing_and_listing_load_nothing_heavy():
    heavy = "numba", "ml_dtypes", "torch", "jax", "rich", "click", "jinja2", "plotly"
    code = textwrap.dedent(f"""
        import sys, hwabs
        assert "hwabs_xla_cpu" not in sys.modules
        hwabs.list_targets()
        print([name for name in {heavy} if name in sys.modules])
    """)
    assert python(code) == "[]"


def test_every_public_name_exists():
    assert all(hasattr(hwabs, name) for name in hwabs.__all__)


def test_a_package_may_use_its_plugin_while_it_is_imported(install, site):
    install("app", "")
    (site / "app_backend.py").unlink()
    (site / "app_backend").mkdir()
    (site / "app_backend/__init__.py").write_text("from . import b\nb.hwabs.get_target('mine')")
    (site / "app_backend/b.py").write_text(source("mine", 2))
    (site / "hwabs_app-1.0.dist-info/entry_points.txt").write_text("[hwabs]\napp = app_backend.b")
    importlib.import_module("app_backend")
    assert ran("mine") == 2


def test_a_call_waits_for_another_threads_import_of_a_plugin(install):
    install("slow", "import time\ntime.sleep(0.3)\nhwabs.list_ops()\n" + source("slow", 3))
    importer = threading.Thread(target=importlib.import_module, args=["slow_backend"])
    importer.start()
    while "slow_backend" not in sys.modules:
        time.sleep(0.001)
    assert ran("slow") == 3
    importer.join()


def test_a_mended_file_is_run_again(site):
    file = site / "edited.py"
    file.write_text(source("acme").replace("hwabs_kernels", "hwabs_kernel"))
    with pytest.raises(hwabs.PluginError):
        hwabs.register(file)
    for value in (10, 200):
        file.write_text(source("acme", value))
        hwabs.register(file)
        assert ran("acme") == value
        hwabs.unregister("edited")


def test_a_kernel_for_an_absent_op_does_not_fail_its_plugin():
    backend("acme", filling(1), hwabs.Kernel("layer_norm_grad", len))
    assert ran("acme") == 1


def test_another_packages_damaged_entry_points_harm_nothing(install, site):
    install("damaged", "")
    (site / "hwabs_damaged-1.0.dist-info/entry_points.txt").write_text("[hwabs]\nno equals sign")
    assert "cpu" in names()


def test_a_fork_during_another_threads_first_call(install, site):
    (site / "slow_kernel.py").write_text("import time\ntime.sleep(0.5)\n" + source("unused"))
    code = """
        import hwabs, os, signal, sys, threading, types
        kernel = hwabs.Kernel("layer_norm", "slow_kernel:layer_norm", targets="ipu_mk2", dtypes="d")
        hwabs.register(types.SimpleNamespace(hwabs_kernels=hwabs.hookimpl(lambda: [kernel])))
        import numpy
        call = lambda: hwabs.layer_norm(numpy.ones(4), target="ipu_mk2")
        threading.Thread(target=call).start()
        while "slow_kernel" not in sys.modules:
            pass
        if os.fork() == 0:
            signal.alarm(20)
            call()
            os._exit(0)
        print(os.wait()[1])
    """
    assert python(code, env={**os.environ, "PYTHONPATH": str(site)}) == "0"


def test_one_distribution_under_two_spellings_loads_once(site, tmp_path, monkeypatch):
    (site / "npu.py").write_text(source("npu", 5))
    for name in ("acme_npu", "Acme-NPU", "acme.npu"):
        about = tmp_path / name / "acme_npu-1.0.dist-info"
        about.mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text("[hwabs]\nnpu = npu\n")
        monkeypatch.syspath_prepend(about.parent)
    assert ran("npu") == 5


def test_a_plugin_that_fails_to_import_is_named_with_its_distribution(install, cli):
    install("bad", "import no_such_driver")
    with pytest.raises(hwabs.UnknownNameError, match=r"no_such_driver.*hwabs-bad 1\.0"):
        hwabs.get_target("bad")
    assert "hwabs-bad 1.0" in cli("targets").stderr
