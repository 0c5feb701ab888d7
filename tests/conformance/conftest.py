import pytest
from click.testing import CliRunner

from hwabs._plugins.registry import REGISTRY
from hwabs.cli import main


@pytest.fixture
def cli(fresh_registry):
    def run(*words):
        REGISTRY.reset()  # as in a new process
        return CliRunner().invoke(main, ["conform", *map(str, words)], catch_exceptions=False)

    return run
