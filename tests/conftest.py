import importlib
import os
import sys
import textwrap

import pytest
from click.testing import CliRunner

from hwabs._plugins.registry import REGISTRY
from hwabs.cli import main

# The developer's own settings must not reach the tests or the processes that they start.
for name in ("HWABS_TARGET", "HWABS_CONFIG"):
    os.environ.pop(name, None)


@pytest.fixture
def fresh_registry(tmp_path, monkeypatch):
    """Plugins load anew, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    REGISTRY.reset()
    yield
    REGISTRY.reset()


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the search path, whose modules are forgotten afterwards."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def install(site):
    """Lay a one-module distribution with an entry point, as pip would."""

    def install(name, source, requires="hwabs"):
        (site / f"{name}_backend.py").write_text("import hwabs\n" + textwrap.dedent(source))
        about = site / f"hwabs_{name}-1.0.dist-info"
        about.mkdir()
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: hwabs-{name}\nVersion: 1.0\nRequires-Dist: {requires}\n"
        )
        (about / "entry_points.txt").write_text(f"[hwabs]\n{name} = {name}_backend\n")
        importlib.invalidate_caches()

    return install
