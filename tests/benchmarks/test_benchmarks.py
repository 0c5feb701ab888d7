"""The benchmarks must compare like with like, and say so when they do not."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import hwabs
from benchmarks import ops, peers
from benchmarks.agreement import agree
from benchmarks.cases import BAGS, DTYPES, OPS, Case, draw_cases


@pytest.mark.parametrize("op", OPS)
def test_a_seed_gives_its_own_sizes_in_every_dtype(op):
    cases = draw_cases(op, seed=1)
    assert cases == draw_cases(op, seed=1) != draw_cases(op, seed=2)
    assert {case.dtype for case in cases} == set(DTYPES)
    assert {"small", "large"} <= {case.size for case in cases}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("peer", ["torch", "onnxruntime"])
@pytest.mark.parametrize("op", OPS)
def test_a_peers_routes_give_the_ops_result_on_hard_values_too(op, peer, dtype):
    pytest.importorskip(peer)
    arrays = Case(op, (5, 6, 7) if op in BAGS else (5, 19), dtype, table_rows=50).arrays()
    if op == "segsum":
        arrays[0][:, 4] = -np.inf
    elif op == "pooling":
        arrays[0][arrays[1] == 0] = np.nan
    expected = hwabs.dispatch(op, *arrays, target="reference")
    agreed = [agree(expected, call(), dtype) for call in peers.routes(peer, op, arrays).values()]
    assert agreed
    assert all(agreed)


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
