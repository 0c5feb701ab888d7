"""What is public is documented, and everything else looks private."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
PATHS = [path.relative_to(ROOT).with_suffix("").parts for path in ROOT.glob("hwabs/**/*.py")]
MODULES = sorted(".".join(parts).removesuffix(".__init__") for parts in PATHS)


@pytest.mark.parametrize("name", [name for name in MODULES if "._" not in name])
def test_the_manual_has_each_public_name(name):
    if name == "hwabs.torch":
        pytest.importorskip("torch")
    public = importlib.import_module(name).__all__
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", MANUAL))
    assert [one for one in public if not re.search(rf"\b{one}\b", code)] == []


def test_few_modules_stand_directly_in_the_package():
    assert len([parts for parts in PATHS if len(parts) == 2]) <= 12
