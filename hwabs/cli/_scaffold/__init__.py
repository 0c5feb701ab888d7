"""A new backend package, ready to install and to pass conformance."""

import re
import shutil
from importlib import resources, util
from pathlib import Path
from string import Template

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs.errors import ArgumentError
from hwabs.targets import canonical

# Each file that is written, and its template.
_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "README.md.in",
    "hwabs_$name/__init__.py": "plugin.py.in",
    "hwabs_$name/kernels.py": "kernels.py.in",
    "tests/test_conformance.py": "test_conformance.py.in",
}


def write_backend(name: str, parent: Path) -> Path:
    """Write the folder `hwabs-NAME` in `parent`. Nothing that exists is touched."""
    if not re.fullmatch(r"[a-z][a-z0-9]{0,39}(_[a-z0-9]{1,40}){0,4}", canonical(name)):
        raise ArgumentError(
            "a backend's name is a letter, then letters and digits with single - or _ between "
            f"them; got {name!r}"
        )
    name = canonical(name)
    _check_free(name)
    words = {
        "name": name,
        "project": f"hwabs-{name}".replace("_", "-"),
        "version": hwabs.__version__,
    }
    folder = parent / words["project"]
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise ArgumentError(f"cannot create {folder}: {error.strerror}") from error
    try:
        for path, template in _FILES.items():
            text = resources.files(__name__).joinpath(template).read_text("utf-8")
            file = folder / Template(path).substitute(words)
            file.parent.mkdir(exist_ok=True)
            file.write_text(Template(text).substitute(words), "utf-8")
    except BaseException as error:  # Ctrl-C too
        shutil.rmtree(folder)
        if isinstance(error, OSError):
            raise ArgumentError(f"cannot write {folder}: {error.strerror}") from error
        raise
    return folder


def _check_free(name: str) -> None:
    table = REGISTRY.table()
    if name in table.targets:
        raise ArgumentError(
            f"{name!r} is taken: plugin {table.entry(name).owner!r} has that target"
        )
    if any(plugin.name == name and plugin.status != "missing" for plugin in table.plugins):
        raise ArgumentError(f"{name!r} is taken: a plugin has that name")
    if util.find_spec(f"hwabs_{name}") is not None:
        raise ArgumentError(f"{name!r} is taken: a module named hwabs_{name} is installed")
