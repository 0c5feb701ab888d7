import pytest
from click.testing import CliRunner

import hwabs
from hwabs.cli import main
from tests.planning import toy


@pytest.fixture(autouse=True)
def toy_backend():
    hwabs.register(toy, name="toy_planner")
    yield
    hwabs.unregister("toy_planner")


@pytest.fixture
def toy_plan():
    def plan(rows, width=8):
        return hwabs.plan("layer_norm", hwabs.ArraySpec((rows, width), "float32"), target="toy")

    return plan


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status == 2 else result.stdout

    return run
