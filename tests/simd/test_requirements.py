"""What the toolkit needs of Numba and NumPy, and what it says when that is missing."""

import re
from pathlib import Path

import pytest

import hwabs
from hwabs import simd
from hwabs.simd._toolchain import numba_api, numpy_abi
from tests.simd.samples import run_python

ADVICE = f"pip install numba=={numba_api.TESTED_NUMBA}"
FAILING_CALL = """
import hwabs
try:
    hwabs.simd.native(lambda start, stop: None)
except hwabs.UnsupportedError as error:
    print(error)
"""


def test_one_module_imports_numba():
    imports = r"(?m)^\s*(from|import) numba"
    files = Path(hwabs.__file__).parent.rglob("*.py")
    importers = [file.name for file in files if re.search(imports, file.read_text("utf-8"))]
    assert importers == ["numba_api.py"]


@pytest.mark.parametrize(
    "damage",
    [
        "import sys; sys.modules['numba'] = None",
        "import numba.core.compiler_lock as lock; del lock.global_compiler_lock",
    ],
)
def test_a_numba_that_cannot_be_imported_names_the_release_to_install(damage):
    assert run_python(f"{damage}; import hwabs.simd" + FAILING_CALL).endswith(ADVICE)


def test_a_numba_that_has_changed_names_the_release_to_install(monkeypatch):
    monkeypatch.delattr(numba_api.compiler, "compile_extra")
    with pytest.raises(hwabs.UnsupportedError, match=rf"Numba \d.*compile_extra.*{ADVICE}"):
        simd.native(lambda start, stop: None)


def test_a_kernels_own_fault_is_not_blamed_on_numba():
    with pytest.raises(numba_api.TypingError, match="expected a pointer"):
        simd.native(lambda start, stop: simd.load(start, 0))


@pytest.mark.parametrize(
    ("offset", "shift", "field"),
    [
        ("TYPE", 8, "type"),
        ("DATA", 8, "data"),
        ("NDIM", -8, "ndim"),
        ("SHAPE", 8, "shape"),
        ("STRIDES", -8, "strides"),
        ("DTYPE", -8, "dtype"),
        ("FLAGS", -8, "flags"),
        ("KIND", 1, "kind"),
        ("BYTE_ORDER", 1, "byteorder"),
        ("ITEMSIZE", -8, "itemsize"),
    ],
)
def test_a_numpy_with_other_offsets_is_refused_before_any_code_loads(
    monkeypatch, offset, shift, field
):
    numpy_abi.check.cache_clear()
    monkeypatch.setattr(numpy_abi, offset, getattr(numpy_abi, offset) + shift)
    with pytest.raises(hwabs.UnsupportedError, match=f"their {field} field.*install NumPy 2"):
        simd.native(lambda start, stop: None)
