"""The benchmarks must compare like with like, and say so when they do not."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import hwabs
from benchmarks import families, ops, peers
from benchmarks.agreement import agree
from benchmarks.cases import DTYPES, OPS, Case, draw_cases, fixed_cases
from benchmarks.families import workload_of

WITH_A_FAMILY = [op for op in OPS if workload_of(op).axes]


@pytest.mark.parametrize("op", WITH_A_FAMILY)
def test_a_seed_gives_its_own_sizes_in_every_dtype(op):
    cases = draw_cases(op, seed=1)
    assert cases == draw_cases(op, seed=1) != draw_cases(op, seed=2)
    assert {case.dtype for case in cases} == set(DTYPES)
    assert {"small", "large"} <= {case.size for case in cases}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("peer", ["torch", "onnxruntime"])
@pytest.mark.parametrize("op", WITH_A_FAMILY)
def test_a_peers_routes_give_the_ops_result_on_hard_values_too(op, peer, dtype):
    pytest.importorskip(peer)
    arrays = Case(op, (5, 19, 7, 3, 2)[: len(workload_of(op).axes)], dtype).arrays()
    if op == "segsum":
        arrays[0][:, 4] = -np.inf
    elif op == "pooling":
        arrays[0][arrays[1] == 0] = np.nan
    expected = hwabs.dispatch(op, *arrays, target="reference")
    agreed = [agree(expected, call(), dtype) for call in peers.routes(peer, op, arrays).values()]
    assert agreed
    assert all(agreed)


@pytest.mark.parametrize("op", OPS)
def test_every_op_has_a_case(op):
    assert [*fixed_cases(op), *draw_cases(op, seed=0)]


@pytest.fixture
def family_folder(tmp_path, monkeypatch):
    """An empty folder in place of the real families."""
    monkeypatch.setattr(families, "__path__", [str(tmp_path)])
    workload_of.cache_clear()
    yield tmp_path
    workload_of.cache_clear()


def test_an_op_with_no_family_runs_at_its_usual_size_with_no_peers(family_folder):
    pytest.importorskip("torch")
    words = "--op pooling --peer torch --seconds 0"
    result = CliRunner().invoke(ops.command, words.split(), catch_exceptions=False)
    assert result.exit_code == 0
    assert "pooling 1024x30x64 float32 fixed" in result.stdout
    assert "torch" not in result.stdout


def test_a_new_file_is_all_that_a_family_needs(family_folder):
    (family_folder / "trial.py").write_text(
        "from benchmarks.workload import Kind, Workload\n"
        "kind = Kind('tall', {'V': (9, 9), 'K': (5, 5), 'D': (3, 3)}, (600, 600), multiple=4)\n"
        "WORKLOADS = [Workload('embedding_pooling', axes=('V', 'D', '...', 'K'), kinds=[kind])]"
    )
    (case,) = draw_cases("embedding_pooling", seed=0)
    table, ids = case.arrays()
    assert (table.shape, ids.shape) == ((9, 4), (30, 5))
    assert ids.max() == 8


ROWS, IDS = np.ones((6, 4), np.float32), np.array([[1, 1, 0], [5, -1, 0]], np.int8)


@pytest.mark.parametrize(
    ("op", "arrays", "read", "written", "limit"),
    [
        ("norm_ce", [ROWS, ROWS[0]], 96 + 16, 96 + 2 * 24, "copy"),
        ("segsum", [ROWS.T], 96, 6 * 96, "fill"),
        ("sparse_embedding", [ROWS, IDS], 3 * 16 + 6, 96, "copy"),
        ("embedding_pooling", [ROWS, IDS], 2 * 16 + 6, 32, "copy"),
        ("pooling", [ROWS, np.abs(IDS).ravel()], 4 * 16 + 6, 16, "read"),
    ],
)
def test_the_bytes_moved_follow_from_the_ops_description(op, arrays, read, written, limit):
    limits = pytest.importorskip("benchmarks.limits")
    results = hwabs.dispatch(op, *arrays, target="reference")
    assert limits.bytes_moved(op, arrays, results) == read + written
    assert list(limits.routes(op, arrays, results)) == [f"{limit}/numpy", f"{limit}/torch"]


def test_agreement_notices_one_wrong_column_of_a_large_result():
    ours = np.ones((4096, 256), np.float32)
    theirs = ours.copy()
    theirs[:, -1] = 1.01
    assert agree(ours, ours.copy(), "float32")
    assert not agree(ours, theirs, "float32")
    assert not agree((ours, ours), ours, "float32")


def test_the_goal_needs_the_mean_and_no_case_slower():
    def verdict(*ratios):
        case = Case("layer_norm", (1, 1))
        (line,) = ops.summary([ops.Result(case, 1, {"a": r, "b": 99}, {}, []) for r in ratios])
        return line.rpartition(": ")[2]

    assert [verdict(1, 4.1), verdict(1, 3.9), verdict(0.9, 50)] == ["met", "NOT MET", "NOT MET"]


def test_a_disagreement_fails_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(peers, "routes", lambda *_: {"torch/wrong": lambda: np.zeros((2, 8))})
    words = "--op layer_norm --dtype float32 --shape 2x8 --peer torch --no-limit --seconds 0 --json"
    result = CliRunner().invoke(ops.command, [*words.split(), str(tmp_path / "run.json")])
    assert result.exit_code == 1
    assert "DISAGREES with torch/wrong" in result.stdout
    (saved,) = json.loads((tmp_path / "run.json").read_text())["results"]
    assert saved["disagreeing"] == ["torch/wrong"]
