"""Choosing rewriters, adding one, and leaving to XLA what it does better."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

import hwabs
from hwabs_xla_cpu import fuse
from hwabs_xla_cpu.fusion import Match, NearMiss, Rewriter
from tests.backends.xla_cpu.fusion.spellings import bag, selected_sum
from tests.backends.xla_cpu.fusion.support import ALL, assert_close, check, hard_inputs

ARGUMENTS, _ = hard_inputs()


def offer(*rewriters):
    hook = hwabs.hookimpl(lambda: rewriters, specname="hwabs_rewriters")
    hwabs.register(SimpleNamespace(hwabs_rewriters=hook), name="acme")


@pytest.mark.parametrize(
    ("disable", "counts"),
    [((), (1, 1, 1)), *zip(ALL, [(0, 1, 0), (1, 0, 0), (1, 1, 0)], strict=True), (ALL, (0, 0, 0))],
)
def test_each_can_be_switched_off(disable, counts):
    assert tuple(check(bag(), ARGUMENTS, disable=disable).matches.values()) == counts


def test_functions_with_other_choices_do_not_share_code():
    function = bag()
    both = jax.jit(
        lambda *arguments: [fuse(function, disable=off)(*arguments) for off in ((), ALL)]
    )
    assert both.lower(*ARGUMENTS).as_text().count("hwabs_pool") == 1


def test_bad_choices():
    with pytest.raises(hwabs.UnknownNameError, match="Did you mean 'pooling'"):
        fuse(abs, disable="poling")
    with pytest.raises(hwabs.ArgumentError, match="'chained' is both forced and switched off"):
        fuse(abs, disable="pooling", force="chained")


def test_a_slower_rewrite_is_counted_and_made_only_by_name():
    def function(table, ids):
        return jnp.tanh(table[ids])

    report = fuse(function).report(*ARGUMENTS)
    assert (report.matches["sparse_embedding2"], report.fused) == (1, ())
    assert "Left to XLA: XLA folds the lookup into the tanh" in str(report)
    assert "hwabs_lookup" not in fuse(function).lower(*ARGUMENTS).as_text()
    assert "hwabs_lookup" in fuse(function, force="sparse_embedding2").lower(*ARGUMENTS).as_text()


def test_a_near_miss_says_where_and_why():
    def function(table, ids):
        return selected_sum(table[ids], ids > 0) / (ids >= 0).sum(1, keepdims=True)

    (miss,) = check(function, ARGUMENTS).near_misses
    assert miss.location.startswith("test_rewriters.py:")
    assert miss.detail == "the sum and the count do not keep the same slots"


def test_a_matrix_product_with_a_mask_is_no_pooling():
    report = check(lambda table, ids: jax.nn.one_hot(ids, len(table)) @ table, ARGUMENTS)
    assert not any(report.matches.values())


def test_weights_are_not_taken_for_a_mask():
    report = check(lambda table, ids: (table[ids] * ids[..., None]).sum(1), ARGUMENTS)
    assert "not known to be 0 or 1" in report.near_misses[0].detail


@pytest.mark.usefixtures("fresh_registry")
def test_the_highest_benefit_that_matches_wins():
    def miss(root):
        raise NearMiss("not \x1b[2J today")

    def giving(value):
        return lambda root: Match(root.operands, lambda x: jnp.full_like(x, value))

    offer(
        Rewriter("low", 1, "tanh", giving(1)),
        Rewriter("fussy", 9, "tanh", miss),
        Rewriter("high", 2, "tanh", giving(2)),
    )
    fused = fuse(jnp.tanh)
    assert_close(fused(jnp.zeros(3)), jnp.full(3, 2.0))
    report = fused.report(jnp.zeros(3))
    assert [report.matches[name] for name in ("low", "fussy", "high")] == [0, 0, 1]
    assert r"not \x1b[2J today" in str(report)


@pytest.mark.usefixtures("fresh_registry")
def test_a_broken_rewriter_is_named():
    offer(Rewriter("short", 1, "tanh", lambda root: Match(root.operands, lambda x: x[1:])))
    with pytest.raises(hwabs.PluginError, match=r"'short' failed at tanh float32\[3\].*gives"):
        fuse(jnp.tanh)(jnp.zeros(3))


@pytest.mark.versions
@pytest.mark.usefixtures("fresh_registry")
def test_a_replacement_may_capture_a_large_array():
    ramp = jnp.arange(1000.0)
    offer(Rewriter("ramp", 1, "tanh", lambda root: Match(root.operands, lambda x: x + ramp)))
    assert_close(fuse(jnp.tanh)(jnp.ones(1000)), ramp + 1)
