"""Make an environment with the lowest or the newest releases that pyproject.toml allows.

    python tests/versions/environment.py lowest|newest FOLDER

It has no PyTorch, whose default build is a download of several GB.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = ("pytest", "xla")


def floor(specifiers):
    (version,) = re.findall(r">=([\d.]+)", str(specifiers))
    return version


def lowest_pins():
    """Exact pins, so that a floor which cannot be installed is an error and is never raised."""
    extras = (each for extra in EXTRAS for each in PROJECT["optional-dependencies"][extra])
    requirements = map(Requirement, [*PROJECT["dependencies"], *extras])
    return [f"{each.name}=={floor(each.specifier)}" for each in requirements]


def search_path():
    """PATH, after every Python 3 that pyenv has installed."""
    folders = []
    if shutil.which("pyenv"):
        root = subprocess.check_output(["pyenv", "root"], text=True).strip()
        folders = sorted(map(str, Path(root).glob("versions/3.*/bin")))
    return os.pathsep.join([*folders, os.environ["PATH"]])


def uv(*words):
    command = [sys.executable, "-m", "uv", "--no-python-downloads", *words]
    variables = {**os.environ, "PATH": search_path()}
    return subprocess.check_output(command, cwd=ROOT, env=variables, text=True)


def newest_python():
    listed = uv("python", "list", "--only-installed")
    releases = re.findall(r"(?m)^cpython-3\.(\d+)\.(\d+)-", listed)  # no betas or variants
    return "3.{}.{}".format(*max(tuple(map(int, each)) for each in releases))


def make(kind, folder):
    if kind == "lowest":
        python, pins = floor(PROJECT["requires-python"]), lowest_pins()
    else:
        python, pins = newest_python(), []
    uv("venv", "--clear", "--python", python, folder)
    uv("pip", "install", "--python", folder, "--editable", f".[{','.join(EXTRAS)}]", *pins)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["lowest", "newest"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    make(**vars(parser.parse_args()))
