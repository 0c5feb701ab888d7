import json
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from hwabs._plugins.built_in import COMMANDS
from hwabs.dtypes import as_dtype
from hwabs.files._array_files import SUFFIXES, load_arrays, save_arrays
from tests.tiny import X, plugin, source

pytestmark = pytest.mark.usefixtures("fresh_registry")


@pytest.mark.parametrize("name", [*COMMANDS, "fuse"])
def test_help(cli, name):
    assert f"  {name} " in cli("--help").output
    assert f"Usage: hwabs {name}" in cli(name, "--help").output


def test_targets_and_ops(cli):
    (entry,) = json.loads(
        cli("targets", "-t", "IPU-mk2", "--set", "stable_algo=false", "--json").stdout
    )
    assert (entry["label"], entry["ops"]) == (
        "ipu_mk2(stable_algo=False)",
        ["layer_norm", "norm_ce"],
    )
    support = json.loads(cli("ops", "--json").stdout)
    assert set(support["norm_ce"]["ipu_mk2"]) == {"float16", "float32"}
    assert "ipu_mk2" not in support["segsum"]


def test_explain(cli):
    found = cli("explain", "segsum", "24x64", "--target", "ipu_mk2(tiles=4, tiles_per_ipu=4),cpu")
    assert (found.exit_code, found.output.splitlines()[0]) == (
        0,
        "segsum(24x64 float32) runs on cpu",
    )
    assert cli("explain", "segsum", "24x64", "--target", "ipu_mk2").exit_code == 1
    assert "128x30 int32" in cli("explain", "embedding_pooling", "9x4", "128x30:int32").output
    assert "4x8 float16" in cli("explain", "normalize", "4x8", "--dtype", "f16").output
    assert "needs a SIZE for ids" in cli("explain", "embedding_pooling", "9x4").output


def test_a_project_folder_is_no_plugin(cli):
    cli("new", "zephyr")
    assert "pip install it" in cli("targets", "--plugin", "hwabs-zephyr").output


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_run_keeps_the_dtype(cli, suffix, dtype):
    x = np.asfortranarray(X.astype(as_dtype(dtype)))
    save_arrays(f"x{suffix}", {"x": x})
    assert (
        cli("run", "layer_norm", f"x{suffix}", "--attr", "eps=1", "-o", f"x{suffix}").exit_code == 0
    )
    (y,) = load_arrays(f"x{suffix}").values()
    assert_array_equal(y, hwabs.layer_norm(x, eps=1), strict=True)


def test_run_finds_arrays_by_position_name_and_key(cli):
    np.save("x.npy", X)
    np.savez("all.npz", x=X, bias=X[1])
    save_arrays("model.safetensors", {"ln.bias": X[1], "other": X})
    expected = hwabs.norm_ce(X, None, X[1])
    for inputs in (
        ["all.npz"],
        ["x.npy", "bias=model.safetensors:ln.bias"],
        ["bias=all.npz", "x.npy"],
    ):
        assert cli("run", "norm_ce", *inputs, "-o", "out.npz").exit_code == 0
        saved = load_arrays("out.npz")
        assert list(saved) == ["y", "mean", "inv_std"]
        assert_array_equal(saved["y"], expected.y)


def test_run_reads_and_writes_files_with_long_names(cli):
    given, saved = "i" * 250 + ".npz", "o" * 250 + ".npy"
    np.savez(given, rows=X, other=X[0])
    for word in (f"{given}:rows", f"x={given}:rows"):
        assert cli("run", "segsum", word, "-t", "reference", "-o", saved).exit_code == 0
        assert_array_equal(np.load(saved), hwabs.segsum(X, target="reference"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("targtes", "Did you mean 'targets'"),
        ("targets -t ipu_mk22", "Did you mean 'ipu_mk2'"),
        ("targets --set tiles", "NAME=VALUE"),
        ("targets --plugin absent.py", "no Python file"),
        ("targets --plugin absent", "No module named 'absent'"),
        ("explain segsum 4x-1", "whole numbers joined by x"),
        ("explain segsum 4 --dtype flaot16", "Did you mean 'float16'"),
        ("explain segsum 4 --attr target=cpu", "target is not an attribute"),
        ("run segsum absent.npy", "No such file"),
        ("run segsum x.csv", "must be a .npy, .npz or .safetensors file"),
        ("run segsum pickled.npy", "never loaded"),
        ("run segsum pickled.npz", "never loaded"),
        ("run segsum cut.npy", "cannot read cut.npy"),
        ("run segsum cut.npz", "cannot read cut.npz"),
        ("run segsum cut.safetensors", "cannot read cut.safetensors"),
        ("run segsum large.npy --dtype float16", "too large for float16"),
        ("explain layer_norm 4 --plugin faulty.py -t acme", "ZeroDivisionError"),
        ("run segsum x.npy x.npy", "no array left"),
        ("run layer_norm gamma.npz", "holds 'gamma'"),
        ("run norm_ce x.npy -o y.npy", "cannot hold y, mean, inv_std"),
        ("run segsum x.npy -o absent/y.npy", "cannot write absent/y.npy"),
        ("run segsum x.npy -t ipu_mk2", "Targets that support it"),
    ],
)
def test_bad_input_gets_one_message(cli, site, words, message):
    np.save("large.npy", X * 1e4)
    Path("faulty.py").write_text(
        source("acme").replace("norm)", "norm, declines=lambda *a, eps: 1/0)")
    )
    np.save("x.npy", X)
    np.save("pickled.npy", np.array([{}]))
    np.savez("pickled.npz", x=np.array([{}]))
    np.savez("gamma.npz", x=X, gamma=X[0])
    for suffix in SUFFIXES:
        save_arrays(f"cut{suffix}", {"x": X})
        Path(f"cut{suffix}").write_bytes(Path(f"cut{suffix}").read_bytes()[:-9])
    result = cli(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_plugin_file_serves_any_command(cli, site):
    Path("mine.py").write_text(source("acme"))
    assert (
        "runs on acme"
        in cli("explain", "layer_norm", "4", "-t", "acme", "--plugin", "mine.py").output
    )


def test_plugins_add_commands(cli):
    hello = click.Command("hello", callback=lambda: click.echo("hi"))
    hwabs.register(plugin(commands={"hello": hello, "broken": "absent:command"}), "greeter")
    assert cli("hello").output == "hi\n"
    assert "hello" in cli("--help").output
    assert "command 'broken' of plugin 'greeter' is broken" in cli("broken").stderr
    with pytest.raises(hwabs.PluginError, match="command name 'run' is claimed by both"):
        hwabs.register(plugin(commands={"run": hello}), "usurper")


def test_a_plugins_text_stays_text(cli, install):
    install("noisy", r"raise OSError('[/bold] \x1b[2J')")
    hwabs.register(plugin(targets=[hwabs.TargetSpec("a", description="[red]\x1b]0;x")]), "a")
    output = cli("targets").output + cli("plugins").output + cli("targets", "-t", "b").output
    assert "\x1b" not in output
    assert r"[red]\x1b]0;x" in output
    assert r"[/bold] \x1b[2J" in output


def test_arrays_on_standard_output_come_alone():
    np.save("x.npy", X)
    words = ["run", "layer_norm", "x.npy", "-t", "reference", "-o", "/dev/stdout"]
    done = subprocess.run([sys.executable, "-m", "hwabs", *words], capture_output=True, check=True)
    assert done.stdout.endswith(hwabs.layer_norm(X, target="reference").tobytes())
