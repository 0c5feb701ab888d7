import pytest
from click.testing import CliRunner

from hwabs.cli import main
from hwabs.registry import REGISTRY


@pytest.fixture
def cli(fresh_registry):
    def run(*words):
        REGISTRY.reset()  # as in a new process
        return CliRunner().invoke(main, ["conform", *map(str, words)], catch_exceptions=False)

    return run
