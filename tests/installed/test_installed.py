"""hwabs as a user gets it: a wheel, installed outside the checkout, with a stranger's plugins.

The environment borrows this one's third-party packages, so nothing is downloaded.
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture(scope="module")
def run(home):
    environment = home / "env"

    def run(program, *words, cwd=home):
        command = [environment / "bin" / program, *words]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    venv.create(environment, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "hwabs" not in package.name:
            (site / package.name).symlink_to(package)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", home / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    install(run, *home.glob("dist/*.whl"))
    return run


def install(run, package):
    run("python", "-m", "pip", "install", "--no-index", "--no-build-isolation", package)


def test_the_wheel_stands_alone(run, home):
    code = "import hwabs, hwabs_xla_cpu; print(hwabs.__file__, hwabs_xla_cpu.__file__)"
    assert all(Path(file).is_relative_to(home) for file in run("python", "-c", code).split())
    assert len(list(home.glob("env/lib/*/site-packages/hwabs*/py.typed"))) == 4
    targets = "cpu,ipu_mk2,ascend_910b1"
    run("hwabs", "conform", "-t", targets, "--level=quick", "--dtype=float32", "--html=score.html")
    run("hwabs", "plan", "layer_norm", "64x64", "-t", "ipu_mk2", "--html=plan.html")


def test_from_nothing_to_a_passing_backend(run, home):
    run("hwabs", "new", "zephyr")
    install(run, "./hwabs-zephyr")
    assert "zephyr" in run("hwabs", "conform", "--target", "zephyr")
    assert " passed" in run("python", "-m", "pytest", "-q", cwd=home / "hwabs-zephyr")
    code = "import hwabs; print(hwabs.layer_norm([0, 2], eps=0, target='zephyr'))"
    assert run("python", "-c", code) == "[-1.  1.]\n"
