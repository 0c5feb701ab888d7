"""Fixtures for the tests of plans, of what draws them and of their commands."""

import numpy as np
import pytest
from click.testing import CliRunner

import hwabs
from hwabs.cli import main
from tests.planning import toy


@pytest.fixture
def toy_backend():
    hwabs.register(toy, name="toy_planner")
    yield
    hwabs.unregister("toy_planner")


@pytest.fixture
def toy_plan(toy_backend):
    def plan(rows, width=8):
        return hwabs.plan("layer_norm", hwabs.ArraySpec((rows, width), "float32"), target="toy")

    return plan


@pytest.fixture
def command(toy_backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status == 2 else result.stdout

    return run


@pytest.fixture
def toy_profile(toy_backend):
    with hwabs.profile() as calls:
        for target in ("toy", "toy", "reference"):
            hwabs.layer_norm(np.ones((10, 8), np.float32), target=target)
    return calls
