import json

import numpy as np
import pytest
from click.testing import CliRunner

import hwabs
from hwabs.cli import main


class Double(hwabs.BaseOp):
    name = "double"

    def reference(self, x):
        return 2 * x

    def outputs(self, x):
        return x

    def cases(self, target, dtype, rng):
        return {"small": (rng.random(3),), "large": (rng.random((5, 7)),)}


class Acme:
    def __init__(self):
        self.eps = set()

    def layer_norm(self, target, x, scale, bias, *, eps, out):
        self.eps.add(eps)

    def double(self, target, x, *, out):
        np.add(x, x, out=out)

    @hwabs.hookimpl
    def hwabs_targets(self):
        return [hwabs.TargetSpec("acme")]

    @hwabs.hookimpl
    def hwabs_ops(self):
        return [Double()]

    @hwabs.hookimpl
    def hwabs_kernels(self):
        return [hwabs.Kernel("layer_norm", self.layer_norm), hwabs.Kernel("double", self.double)]


@pytest.fixture
def acme():
    plugin = Acme()
    hwabs.register(plugin, name="acme")
    yield plugin
    hwabs.unregister("acme")


def bench(words):
    return CliRunner().invoke(main, ["bench", "--seconds", "0", *words.split()])


def entries(words):
    result = bench(f"{words} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_target_is_timed_beside_cpu_with_the_attributes_given(acme):
    cpu, ours = entries("layer_norm 4x64 --target acme --attr eps=0.5")
    assert (cpu["target"], ours["target"], ours["timed"]) == ("cpu", "acme", "host")
    assert ours["speed_up"] == cpu["best_seconds"] / ours["best_seconds"]
    assert acme.eps == {0.5}


def test_a_plugins_op_runs_its_largest_case_beside_reference(acme):
    reference, ours = entries("double --target acme --dtype float16")
    assert (reference["target"], ours["call"]) == ("reference", "double(5x7 float16)")


def test_with_no_op_it_times_those_that_the_target_has(acme):
    result = bench("--target acme --json")
    assert {entry["op"] for entry in json.loads(result.stdout)} == {"layer_norm", "double"}
    assert "no segsum kernel" in result.stderr


def test_a_simulators_time_is_labelled_as_the_hosts():
    *_, row = bench("layer_norm 4x64 --target ipu_mk2").stdout.splitlines()
    assert "host time of the simulator, not the chip's; the plan estimates" in row


def test_a_target_that_refuses_is_listed_with_its_reason(acme):
    _, _, refusing = entries("segsum 2x8 --target reference,acme")
    assert refusing["refused"] == "it has no segsum kernel"


@pytest.mark.parametrize(
    "sizes",
    ["embedding_pooling 1000x4 3x5:int8", "sparse_embedding 1x4 3", "pooling 2x3x4 2x3:bool"],
)
def test_ids_of_any_type_are_made_up(sizes):
    assert entries(f"{sizes} --target reference")[-1]["calls"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("segsum 2x8 --target ipu_mk2", "Targets that support it"),
        ("layernorm", "Did you mean 'layer_norm'"),
        ("layer_norm 4by64", "4096x768"),
        ("layer_norm 1000000000x1000000", "this machine has"),
        ("--attr eps=1", "--attr needs an OP"),
        ("--seconds nan", "nan"),
    ],
)
def test_bad_input_is_refused_with_its_cause(words, message):
    result = bench(words)
    assert result.exit_code == 2
    assert message in result.stderr
