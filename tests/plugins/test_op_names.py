"""A plugin's op that has the name of a built-in one."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

import hwabs
from hwabs._plugins.registry import REGISTRY

pytestmark = pytest.mark.usefixtures("fresh_registry")

X = np.zeros(2, "float32")
BUILT_IN, OWN = [[1, 0], [1, 1]], [7, 7]
KERNEL = """
def add(target, x, *, out):
    out[...] = x + 7

@hwabs.hookimpl
def hwabs_targets():
    return [hwabs.TargetSpec(TARGETS[0])]

@hwabs.hookimpl
def hwabs_kernels():
    return [hwabs.Kernel("segsum", add, targets=TARGETS, dtypes="float32")]
"""
OP = """
class Own(hwabs.BaseOp):
    name = "segsum"
    reference = staticmethod(lambda x: x + 7)
    outputs = staticmethod(lambda x: x)

    def cases(self, target, dtype, rng):
        return {"plain": rng.normal(size=(3, 5))}

@hwabs.hookimpl
def hwabs_ops():
    return [Own()]
"""


def source(*targets, op=OP):
    return f"import hwabs\nTARGETS = {targets!r}\n{KERNEL}{op}"


def by_name(name="segsum", target=None):
    return hwabs.dispatch(name, X, target=target).tolist()


def test_an_installed_one_changes_no_call_that_worked_before_it(install):
    install("acme", source("acme"))
    assert hwabs.segsum(X).tolist() == by_name() == by_name("hwabs.segsum") == BUILT_IN
    assert by_name(target="acme") == by_name(target=["acme", "cpu"]) == OWN
    assert by_name("acme.segsum", "reference") == OWN
    with pytest.raises(hwabs.UnsupportedError, match="no segsum kernel"):
        hwabs.segsum(X, target="acme")


@pytest.mark.parametrize(("priority", "meant"), [(1, OWN), (-1, BUILT_IN)])
def test_where_both_could_be_meant_the_user_decides(install, priority, meant):
    install("acme", source("acme", "cpu"))
    with pytest.raises(hwabs.PluginError, match=r"'hwabs\.segsum' or 'acme\.segsum'"):
        by_name()
    Path("plugins.toml").write_text(f"[hwabs.plugins.acme]\npriority = {priority}")
    REGISTRY.reset()
    assert (by_name(), hwabs.segsum(X).tolist()) == (meant, BUILT_IN)


def test_a_program_that_registers_one_keeps_meaning_it(site, cli):
    (site / "acme.py").write_text(source("acme", "cpu"))
    hwabs.register("acme")
    assert by_name() == by_name(target="reference") == OWN
    assert hwabs.segsum(X).tolist() == BUILT_IN
    assert "acme.segsum" in cli("ops").stdout


def test_each_op_judges_its_own_kernels(install):
    install("acme", source("acme", "cpu"))
    report = hwabs.conform(["acme", "cpu"], "segsum", dtypes="float32", level="quick", jobs=1)
    assert report.ok, report
    tested = {(result.target, result.op) for result in report.results}
    assert tested == {("acme", "segsum"), ("cpu", "hwabs.segsum"), ("cpu", "acme.segsum")}
    own = next(result for result in report.results if result.op == "acme.segsum")
    replayed = hwabs.conform(replay=own.save("case.npz"))
    assert [(result.op, result.status) for result in replayed.results] == [(own.op, "passed")]


def test_a_kernel_in_another_package_is_for_the_op_of_the_package_that_it_requires(install):
    install("acme", source("acme"))
    install("friend", source("friend", op=""), requires="hwabs_Acme>=1")
    install("stranger", source("stranger", op=""))
    assert by_name(target="friend") == OWN
    assert hwabs.explain("hwabs.segsum", X, target="friend").kernel is None
    assert hwabs.explain("hwabs.segsum", X, target="stranger").kernel is not None


def test_two_packages_with_one_name_leave_the_built_in_function_alone(install):
    for name in ("acme", "other"):
        install(name, textwrap.dedent(source(name)))
    with pytest.raises(hwabs.PluginError, match="claimed by both"):
        by_name()
    assert hwabs.segsum(X).tolist() == BUILT_IN


def test_a_fallback_never_changes_the_op(site):
    (site / "acme.py").write_text(source("acme"))
    hwabs.register("acme")
    assert by_name(target=["ipu_mk2", "acme", "cpu"]) == OWN
    with pytest.raises(hwabs.PluginError, match="could run either"):
        by_name(target=["cpu", "acme"])
    assert "This one is acme.segsum" in str(hwabs.explain("segsum", X, target="acme"))


def test_registering_one_takes_no_kernel_from_another_plugin(site):
    (site / "acme.py").write_text(source("acme"))
    (site / "other.py").write_text(source("other", op=""))
    hwabs.register("other"), hwabs.register("acme")
    assert hwabs.explain("hwabs.segsum", X, target="other").kernel is not None
