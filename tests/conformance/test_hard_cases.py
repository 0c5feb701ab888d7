"""The cases that the suite makes from one plain example, and the domain that they keep to."""

import numpy as np
import pytest

import hwabs
from tests.conformance import acme
from tests.zoo import direct
from tests.zoo.plugin_ops.defining import like_first

pytestmark = pytest.mark.usefixtures("fresh_registry")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 40))


def catalogue(reference, *arrays, outputs=like_first, level="standard", **members):
    methods = {"reference": reference, "outputs": outputs, "cases": lambda *_: {"plain": arrays}}
    members |= {name: staticmethod(method) for name, method in methods.items() if method}
    op = type("Op", (hwabs.BaseOp,), {"name": "op", **members})()
    acme.register(run=lambda *arrays, out, **attributes: None, op="op", ops=[op])
    return direct.catalogues("acme", "op", ["float32"], level)[0]


def made(catalogue):
    return {entry.name: catalogue.inputs(entry.name) for entry in catalogue.listing.entries}


def test_only_guesses_are_conjectured():
    found = catalogue(lambda x, *, flip=False: -x if flip else x, X, level="quick")
    conjectured = {entry.name for entry in found.listing.entries if entry.conjectured}
    assert conjectured == {"plain-flip-True", "plain-rank-1", "plain-rank-3", "plain-rank-4"}
    assert {"plain-width-17", "plain-rows-5", "plain-ragged", "plain-huge"} <= made(found).keys()


def test_another_rank_must_mean_the_same():
    found = catalogue(lambda x: x - x.mean(1, keepdims=True), X, level="quick")
    assert not [name for name in made(found) if "rank" in name]


def test_probabilities_and_variances_stay_what_they_are():
    weights = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
    cases = made(catalogue(lambda p, variance: p * variance, weights, X * X + 0.1))
    assert len(cases) > 100
    for name, inputs in cases.items():
        p, variance = inputs.arrays
        assert (variance > 0).all(), name
        assert (p >= 0).all(), name
        assert not p.size or np.allclose(p.sum(-1), 1, 1e-3), name


def test_a_statistic_follows_its_array():
    for name, inputs in made(catalogue(lambda x, mean: x - mean[..., None], X, X.mean(-1))).items():
        x, mean = inputs.arrays
        assert not x.size or np.allclose(x.astype(float).mean(-1), mean, equal_nan=True), name


def test_indices_that_are_written_to_stay_distinct():
    def reference(table, ids, rows):
        table[ids] = rows
        return table

    for name, inputs in made(catalogue(reference, X, np.array([4, 0, 2]), -X[:3])).items():
        assert len(set(inputs.arrays[1])) == len(inputs.arrays[1]), name


def test_no_case_overflows_the_reference():
    cases = made(catalogue(lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), X))
    assert "plain-shifted-100" in cases
    assert "plain-shifted" not in cases


def test_a_reference_with_a_hidden_square_gets_no_long_rows():
    cases = made(catalogue(lambda x: np.tri(len(x)) @ x, X))
    assert 1000 < max(len(inputs.arrays[0]) for inputs in cases.values()) < 2500


def test_described_indices_come_in_other_types():
    arrays = {"table": "[v, d]", "ids": hwabs.Integers("[n]", indexes="v")}
    found = catalogue(
        lambda table, ids: table[ids], X, [1, 5, 1], outputs=None, arrays=arrays, results="[n, d]"
    )
    cases = made(found)
    assert cases["plain-ids-uint8"].arrays[1].dtype == np.uint8
    assert cases["plain-ids-all-last"].arrays[1].tolist() == [5, 5, 5]


def test_what_is_not_varied_is_noted():
    found = catalogue(lambda x, extra=None, *, axes=(0,): x @ np.eye(40), X, level="quick")
    assert found.listing.notes == (
        "Axis 1 of x stays at 40.",
        "axes stays at (0,).",
        "extra is always omitted.",
    )


def test_a_resized_mask_hides_no_whole_row():
    def reference(x, mask):
        return (x * mask) / mask.sum(-1, keepdims=True)

    cases = made(catalogue(reference, X, X > -0.3))
    assert {"plain-width-1", "plain-rows-65537"} <= cases.keys()
    assert all(cases.values())


def test_no_array_loses_its_only_axis():
    found = catalogue(lambda x, weights: x * weights[..., None], X, X[:, 0], level="quick")
    assert [name for name in made(found) if "rank" in name] == ["plain-rank-3", "plain-rank-4"]
