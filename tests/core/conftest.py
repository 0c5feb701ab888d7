import importlib
import sys
import textwrap

import pytest
from click.testing import CliRunner

from hwabs.cli import main


@pytest.fixture(autouse=True)
def _isolated(fresh_registry):
    pass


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
