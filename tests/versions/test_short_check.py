"""One use of each dependency, for the environments of `make test-lowest` and `make test-newest`."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import hwabs

pytestmark = [pytest.mark.versions, pytest.mark.usefixtures("fresh_registry")]

ROWS = np.float32([[1, 3], [8, 4]])
NORMS = [[-1, 1], [1, -1]]
TARGETS = {"cpu", "ipu_mk2", "ascend_910b1"}


def python(*words, status=0):
    done = subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def command(line, status=0):
    return python("-m", "hwabs", *line.split(), status=status)


def test_the_three_backends_conform():
    reports = "--junit out.xml --html score.html"
    command(f"conform -t {','.join(TARGETS)} --level quick --dtype float32 {reports}")
    passed = [case for case in ElementTree.parse("out.xml").iter("testcase") if not len(case)]
    for target in TARGETS:
        assert any(target in case.get("classname") for case in passed)
        assert target in Path("score.html").read_text("utf-8")


def test_llvm_converts_float16():
    assert hwabs.layer_norm(ROWS.astype(np.float16)).tolist() == NORMS


def test_an_npz_file_holds_only_the_results():
    np.save("x.npy", ROWS)
    command("run layer_norm x.npy --attr eps=0 -o out.npz")
    with np.load("out.npz") as saved:
        (result,) = saved.values()
    np.testing.assert_allclose(result, NORMS, rtol=1e-6)


def test_bfloat16_in_safetensors_files():
    save_file({"x": ROWS.astype(jax.numpy.bfloat16)}, "x.safetensors")
    command("run layer_norm x.safetensors -o out.safetensors")
    (result,) = load_file("out.safetensors").values()
    assert (result.dtype.name, result.tolist()) == ("bfloat16", NORMS)


@pytest.mark.parametrize(
    "line",
    [
        "plan layer_norm 64x64 -t ipu_mk2",
        "plan segsum 24x64 -t ascend_910b1",
        "compare layer_norm Nx64 --sweep N=8,64 -t ipu_mk2,ascend_910b1",
    ],
)
def test_tables_and_pages(line):
    assert "cycles" in command(f"{line} --html page.html")
    assert "Plotly.newPlot" in Path("page.html").read_text("utf-8")


def test_a_variant_from_the_configuration():
    Path("plugins.toml").write_text('[hwabs.targets.small]\nbase = "ipu_mk2"\ntiles = 8\n')
    assert "runs on small" in command("explain layer_norm 4x8 -t small")


def test_bad_usage():
    assert "Did you mean 'layer_norm'" in command("explain layernorm 4x8", status=2)
    assert "quick" in command("conform --level fast", status=2)


def test_a_new_backend_passes_under_pytest(monkeypatch):
    command("new zephyr")
    monkeypatch.chdir("hwabs-zephyr")
    Path("plugins.toml").write_text('[hwabs.plugins.zephyr]\nmodule = "hwabs_zephyr"\n')
    assert " passed" in python("-m", "pytest", "-q")


def test_an_op_inside_jit():
    result = jax.jit(lambda x: hwabs.layer_norm(x, eps=0))(ROWS)
    np.testing.assert_allclose(result, NORMS, rtol=1e-6)
