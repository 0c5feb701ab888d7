import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from hwabs.simd._toolchain import cache
from tests.simd.samples import run_python

KERNEL = """
from hwabs import simd
from library.helper import amount

@simd.function
def fill(start, stop, out):
    out[0] = amount()
"""
HELPER = """
from hwabs import simd

@simd.function
def amount():
    return {}
"""
CALL = """
import sys, numpy
from hwabs import simd
out = numpy.zeros(1, "int64")
simd.native("backend.kernel:fill", "int64")(1, 0, out)
print(out[0], "compiled" if "numba" in sys.modules else "loaded")
"""


def write_project(folder, amount):
    for name, text in (("backend/kernel.py", KERNEL), ("library/helper.py", HELPER.format(amount))):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def call(folder, code=CALL, **environment):
    settings = {"HWABS_CACHE_DIR": folder / "cache", "PYTHONDONTWRITEBYTECODE": 1}
    return run_python(code, cwd=folder, **settings | environment)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    write_project(folder, 1)
    with ThreadPoolExecutor() as processes:
        results = list(processes.map(call, [folder] * 2))
    assert "1 compiled" in results
    assert set(results) <= {"1 compiled", "1 loaded"}
    shutil.copytree(folder / "cache", folder / "saved")
    return folder


@pytest.fixture
def project(filled):
    """A project whose cache two processes have filled at the same time."""
    write_project(filled, 1)
    shutil.copytree(filled / "saved", filled / "cache", dirs_exist_ok=True)
    return filled


def test_a_warm_process_never_imports_numba(project):
    assert call(project) == "1 loaded"


def test_an_edit_to_a_helper_in_another_package_is_noticed(project):
    write_project(project, 2)
    assert [call(project), call(project)] == ["2 compiled", "2 loaded"]


def test_code_imported_before_an_edit_is_not_stored_as_current(project):
    write_project(project, 2)
    edit = f"import backend.kernel; open('library/helper.py', 'w').write({HELPER.format(3)!r})"
    assert call(project, edit + CALL) == "2 compiled"
    assert call(project) == "3 compiled"


def test_another_processor_has_its_own_entries(project):
    assert call(project, NUMBA_CPU_NAME="generic") == "1 compiled"
    assert call(project) == "1 loaded"


def test_a_cache_that_cannot_be_written_costs_only_time(project):
    assert call(project, HWABS_CACHE_DIR=project / "backend/kernel.py/cache") == "1 compiled"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("HWABS_CACHE_DIR", str(tmp_path))
    return [pytest.__file__]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", bytes.upper])
def test_a_damaged_entry_is_a_miss(source, tmp_path, damage):
    cache.write("key", b"code\nmore", source)
    assert cache.read("key") == b"code\nmore"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("key") is None


def test_the_cache_is_bounded_and_leaves_other_files(source, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    (tmp_path / "notes.txt").touch()
    for key in "abcde":
        cache.write(key, b"code", source)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".kernel"] * 3 + [".txt"]


def test_kernels_compile_where_numba_is_switched_off(tmp_path):
    code = "import hwabs; print(hwabs.layer_norm([1.0, 3.0], eps=0))"
    assert call(tmp_path, code, NUMBA_DISABLE_JIT=1) == "[-1.  1.]"
