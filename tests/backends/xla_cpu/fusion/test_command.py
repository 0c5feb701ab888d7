"""`hwabs fuse`. Most tests run its job in this process, to spare JAX's start-up."""

import json
import os
import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from click.testing import CliRunner

from hwabs.cli import main
from hwabs.files import load_arrays, save_arrays
from hwabs_xla_cpu.fusion import program_files
from hwabs_xla_cpu.fusion.job import Job
from tests.backends.xla_cpu.fusion.spellings import bag
from tests.backends.xla_cpu.fusion.support import CHAINED, CORPUS, assert_close, hard_inputs

pytestmark = pytest.mark.usefixtures("fresh_registry")

CHAIN, SAVED = CORPUS / "fuse/tf_chain.hlo", CORPUS / "fuse/tf_chain.npz"
FROZEN = Path(__file__).parent / "rewritten_v1.hlo"
RUN = ("--run", SAVED, "--output", "out.npz")


def apart(*words):
    return CliRunner().invoke(main, ["fuse", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def fuse(monkeypatch):
    monkeypatch.setattr(Job, "run_apart", Job.run)
    return apart


def written(text, name="program.hlo"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def assert_ran(result):
    assert result.exit_code == 0, result.output
    assert_close(dict(load_arrays("out.npz")), {"out0": load_arrays(SAVED)["out0"]})


def assert_refused(result, *phrases):
    assert result.exit_code == 2, result.output
    assert all(phrase in result.stderr for phrase in phrases), result.stderr
    assert not Path("out.npz").exists()


def nested_calls(depth, calls=1):
    text = "HloModule m\ng0 { ROOT x = f32[] parameter(0) }\n"
    for level in range(1, depth + 1):
        steps = (f"x{i + 1} = f32[] call(x{i}), to_apply=g{level - 1}" for i in range(calls))
        text += f"g{level} {{ x0 = f32[] parameter(0) {' '.join(steps)} }}\n"
    return text


def test_report_and_run_in_a_process_of_its_own():
    result = apart(CHAIN, *RUN, "--json")
    assert_ran(result)
    assert json.loads(result.stdout)["matches"] == CHAINED


def test_a_plugin_reaches_that_process_and_its_crash_is_contained():
    plugin = """
import os, hwabs
from hwabs_xla_cpu.fusion import Rewriter

@hwabs.hookimpl
def hwabs_rewriters():
    return [Rewriter("fatal", 9, "select", lambda root: os._exit(134))]
"""
    assert_refused(apart(CHAIN, *RUN, "--plugin", written(plugin, "fatal.py")), "crash", "134")


def test_the_text_report(fuse):
    lines = fuse(CHAIN, "--disable", "chained").stdout.splitlines()
    assert lines[0] == "Matches: sparse_embedding2 1, pooling 1, chained 0"
    assert "mean of 6 bags of 5 slots, slots kept if at least 1" in lines[1]


@pytest.mark.parametrize(("name", "start"), [("new.hlo", "HloModule"), ("new.mlir", "module")])
def test_a_written_module_runs_again_in_a_fresh_process(name, start):
    Job(CHAIN, write=Path(name)).run()
    assert Path(name).read_text().startswith(start)
    assert "hwabs_pool" in Path(name).read_text()
    assert_ran(apart(name, *RUN))


@pytest.mark.versions
def test_a_module_from_the_first_release_runs(fuse):
    assert_ran(fuse(FROZEN, *RUN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("_v1:", "_v2:", "upgrade hwabs"),
        ("finish=mean", "finish=median", "no kernel for the custom call"),
        (":float32", ":int32", "no kernel for the custom call"),
        ("{ 20, 8, 0, 0 }", "{ 21, 8, 0, 0 }", "the loops do not fit"),
    ],
)
def test_an_edited_call_is_refused(fuse, old, new, message):
    assert_refused(fuse(written(FROZEN.read_text().replace(old, new)), *RUN), message)


def test_a_byte_order_mark_crlf_and_comments_change_nothing(fuse):
    text = "\ufeff// from {...} fusion(\n" + CHAIN.read_text()
    assert_ran(fuse(written(text.replace("\n", "\r\n")), *RUN))


@pytest.fixture
def embedded_constants():
    """The setting without which JAX 0.12 leaves a large captured array out of a program's text."""
    if jax.__version_info__ < (0, 12):
        yield
        return
    name = "jax_embedded_constants_max_bytes"
    before = jax.config.values[name]
    jax.config.update(name, 1_000_000_000)
    yield
    jax.config.update(name, before)


@pytest.mark.versions
@pytest.mark.usefixtures("embedded_constants")
@pytest.mark.parametrize("dialect", ["hlo", "stablehlo"])
def test_jax_text_with_a_captured_table_survives_writing(fuse, dialect):
    (table, ids), _ = hard_inputs(dtype="bfloat16", rows=200)
    function = jax.jit(lambda ids: (bag()(jax.numpy.asarray(table), ids), {"ids": ids + 1}))
    lowered = function.lower(ids)
    hlo = lowered.compiler_ir("hlo").as_hlo_text(print_large_constants=True)
    source = written(hlo if dialect == "hlo" else lowered.as_text(debug_info=True), "program.txt")
    assert json.loads(fuse(source, "--write", "new.txt", "--json").stdout)["matches"] == CHAINED
    save_arrays("in.npz", {"arg0": ids.astype(">i4")})
    assert fuse("new.txt", "--run", "in.npz", "--output", "out.npz").exit_code == 0
    assert_close(dict(load_arrays("out.npz")), function(ids))


def test_inputs_without_a_table_that_became_a_parameter(fuse):
    table, ids = hard_inputs()[0]
    save_arrays("in.npz", {"arg0": ids})
    program = written(jax.jit(bag()).lower(table, ids).as_text())
    result = fuse(program, "--run", "in.npz", "--output", "out.npz")
    assert_refused(result, "no arg1", "captured", "JAX_EMBEDDED_CONSTANTS_MAX_BYTES=1000000000")


@pytest.mark.versions
@pytest.mark.parametrize("dialect", ["hlo", "stablehlo"])
def test_bags_of_one_slot_in_jax_text(fuse, dialect):
    arguments, _ = hard_inputs(slots=1)
    source = written(jax.jit(bag()).lower(*arguments).as_text(dialect, debug_info=True))
    save_arrays("in.npz", {"arg0": arguments[0], "arg1": arguments[1]})
    result = fuse(source, "--run", "in.npz", "--output", "out.npz", "--json")
    assert json.loads(result.stdout)["matches"] == CHAINED
    assert_close(dict(load_arrays("out.npz")), jax.jit(bag())(*arguments))


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
def test_a_file_of_arrays_is_no_program(fuse, name):
    save_arrays(name, {"x": np.zeros(3)})
    assert_refused(fuse(name), f"{name} holds arrays, not a program", "--run")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0dStableHLO\0", "is MLIR bytecode"),
        (pickle.dumps([1.5]), "is a binary file"),
        (np.random.default_rng(0).bytes(500), "is a binary file"),
        (bytes(64), "is a binary file"),
        ("HloModule m".encode("utf-16"), "save it as UTF-8"),
        ("// é\nHloModule m".encode("latin-1"), "save it as UTF-8"),
    ],
    ids=["bytecode", "pickle", "noise", "zeros", "utf-16", "latin-1"],
)
def test_only_text_is_told_to_be_utf_8(fuse, data, message):
    Path("program").write_bytes(data)
    assert_refused(fuse("program"), message)


def test_a_program_from_a_pipe(fuse):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(CHAIN.read_bytes())
    with os.fdopen(reading):
        assert_ran(fuse(f"/dev/fd/{reading}", *RUN))


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("\n", ["holds no program"]),
        ("HloModule m\nENTRY e {\n x = f32[] parameter(0\n}", ["not valid HLO", "line 4"]),
        ("module {\n func.func @main( {\n}", ["not valid StableHLO", "line 2"]),
        ("module {}", ["no function called main"]),
        ("HloModule m\nENTRY e {\n ROOT c = f32[99] constant({...})\n}", ["line 3", "left out"]),
        (
            "ENTRY e { x = f32[2] parameter(0) y = f32[3] parameter(1) z = f32[2] add(x, y) }",
            ["not valid HLO"],
        ),
        ("func.func @main() { func.call @main() : () -> ()\n return }", ["main calls itself"]),
        ("ENTRY e { t = token[] after-all() i = (f32[], token[]) infeed(t) }", ["its infeed"]),
        (nested_calls(101), ["101 deep; the limit is 100"]),
        (nested_calls(40, calls=2), ["operations once its calls are inlined"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_programs(fuse, text, phrases):
    assert_refused(fuse(written(text), *RUN), "program.hlo", *phrases)


def test_a_program_that_needs_lapack_runs_and_one_that_needs_python_does_not(fuse):
    matrix = np.float32([[2, 0], [0, 4]])
    np.savez("matrix.npz", arg0=matrix)

    def run(function):
        text = jax.jit(function).lower(matrix).as_text(dialect="hlo")
        return fuse(written(text), "--run", "matrix.npz", "--output", "result.npz")

    assert_refused(run(lambda x: jax.pure_callback(np.negative, x, x)), "calls back into")
    assert run(jax.numpy.linalg.inv).exit_code == 0
    assert np.load("result.npz")["out0"].tolist() == [[0.5, 0], [0, 0.25]]


def test_optimised_hlo(fuse):
    table, ids = hard_inputs()[0]
    text = jax.jit(lambda ids: bag()(jax.numpy.asarray(table), ids)).lower(ids).compile().as_text()
    assert "{...}" in text  # the lesser fault
    assert_refused(fuse(written(text), *RUN), "already optimised")


def test_a_file_past_the_limit(fuse):
    with Path("huge.hlo").open("wb") as file:
        file.truncate(program_files.MAX_FILE_BYTES + 1)
    assert_refused(fuse("huge.hlo"), "the limit is 256 MiB")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arg2": None}, "takes arg2 as 6x2 int64, but the inputs have no arg2"),
        ({"arg1": np.zeros((5, 6), "int64")}, "takes arg1 as 6x5 int64, got 5x6 int64"),
        ({"arg0": np.zeros((20, 8))}, "takes arg0 as 20x8 float32, got 20x8 float64"),
    ],
)
def test_inputs_that_do_not_match(fuse, change, message):
    inputs = {**load_arrays(SAVED), **change}
    save_arrays("in.npz", {key: array for key, array in inputs.items() if array is not None})
    assert_refused(fuse(CHAIN, "--run", "in.npz", "-o", "out.npz", "--write", "new.hlo"), message)
    assert not Path("new.hlo").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.hlo"], "cannot read absent.hlo"),
        ([CHAIN, "--run", SAVED], "--run needs --output"),
        ([CHAIN, "--output", "out.npz"], "use --write"),
        ([CHAIN, "--run", "a.npz", "--output", "./a.npz"], "--output would overwrite --run"),
        (["a.hlo", "--write", "a.hlo"], "--write would overwrite FILE"),
        ([CHAIN, "--disable", "pooling,chain"], "Did you mean 'chained'?"),
    ],
)
def test_bad_usage(fuse, words, message):
    assert_refused(fuse(*words), message)
