import ast
import importlib
from pathlib import Path

import pytest

import hwabs

ROOT = Path(hwabs.__file__).parents[1]
STUBS = sorted(ROOT.glob("hwabs/**/__init__.pyi"))


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.parent.name)
def test_a_stub_gives_the_same_names_as_its_package(stub):
    package = importlib.import_module(".".join(stub.parent.relative_to(ROOT).parts))
    declared = {}
    for node in ast.parse(stub.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            module = importlib.import_module("." * node.level + node.module, package.__name__)
            names = module.__all__ if node.names[0].name == "*" else [n.asname for n in node.names]
            declared |= {name: getattr(module, name) for name in names}
    assert declared == {name: getattr(package, name) for name in package.__all__}
