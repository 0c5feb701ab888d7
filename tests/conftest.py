import os

import pytest

from hwabs.registry import REGISTRY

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
