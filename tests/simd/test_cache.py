import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hwabs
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


def test_an_entry_depends_on_every_folder_of_the_toolkit(source, tmp_path):
    toolkit = Path(hwabs.__file__).resolve().parent / "simd"
    cache.write("key", b"code", [])
    (entry,) = tmp_path.iterdir()
    digests = json.loads(entry.read_bytes().splitlines()[1])
    assert set(digests) == {str(file.parent) for file in toolkit.rglob("*.py")}


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(source, tmp_path, mode):
    cache.write("key", b"code", source)
    tmp_path.chmod(mode)
    assert cache.read("key") is None
    cache.write("other", b"code", source)
    assert len(list(tmp_path.iterdir())) == 1
    tmp_path.chmod(0o755)
    assert cache.read("key") == b"code"


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, 54321, -1)


def test_another_users_folder_is_not_read(source, tmp_path):
    cache.write("key", b"code", source)
    give_away(tmp_path)
    assert cache.read("key") is None


def replace_by_link(entry):
    entry.symlink_to(entry.rename(entry.with_name("notes.txt")))


def replace_by_pipe(entry):
    entry.unlink()
    os.mkfifo(entry, 0o600)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry.chmod(0o660),
        lambda entry: entry.chmod(0o606),
        give_away,
        replace_by_link,
        replace_by_pipe,
    ],
)
def test_an_entry_that_is_not_ours_alone_is_replaced(source, tmp_path, spoil):
    cache.write("key", b"old", source)
    spoil(*tmp_path.iterdir())
    assert cache.read("key") is None
    cache.write("key", b"new", source)
    assert cache.read("key") == b"new"


def test_the_cache_works_under_any_umask(source, tmp_path, monkeypatch):
    monkeypatch.setenv("HWABS_CACHE_DIR", str(tmp_path / "new"))
    umask = os.umask(0)
    try:
        cache.write("key", b"code", source)
    finally:
        os.umask(umask)
    assert cache.read("key") == b"code"


def test_an_entry_under_anothers_name_is_a_miss(source, tmp_path):
    cache.write("key", b"code", source)
    cache.write("other", b"other code", source)
    first, second = tmp_path.iterdir()
    shutil.copyfile(first, second)
    assert (cache.read("key"), cache.read("other")) in [(b"code", None), (None, b"other code")]


def test_a_shared_cache_compiles_again(project, tmp_path):
    shared = shutil.copytree(project / "saved", tmp_path / "shared")
    assert call(project, HWABS_CACHE_DIR=shared) == "1 loaded"
    shared.chmod(0o777)
    assert call(project, HWABS_CACHE_DIR=shared) == "1 compiled"


HOMELESS = """
import os, pwd
for name in ("HOME", "XDG_CACHE_HOME", "HWABS_CACHE_DIR"):
    os.environ.pop(name, None)
pwd.getpwuid = {}.__getitem__
import hwabs
print(hwabs.layer_norm([1.0, 3.0], eps=0), os.listdir())
"""


def test_a_user_with_no_home_compiles_with_no_cache(tmp_path):
    assert call(tmp_path, HOMELESS) == "[-1.  1.] []"


def test_hwabs_in_a_zip_file_without_its_stubs_compiles_and_caches(tmp_path):
    package, archive = Path(hwabs.__file__).parent, tmp_path / "bundle.zip"
    with zipfile.ZipFile(archive, "w") as bundle:
        for file in package.rglob("*.py"):
            bundle.write(file, file.relative_to(package.parent))
        bundle.writestr("backend/__init__.py", "")
        bundle.writestr("backend/kernel.py", KERNEL)
        bundle.writestr("library/__init__.py", "")
        bundle.writestr("library/helper.py", HELPER.format(7))
    code = CALL + "assert 'bundle.zip' in simd.__file__"
    results = [call(tmp_path, code, PYTHONPATH=archive) for _ in range(2)]
    assert results == ["7 compiled", "7 loaded"]


def test_kernels_compile_where_numba_is_switched_off(tmp_path):
    code = "import hwabs; print(hwabs.layer_norm([1.0, 3.0], eps=0))"
    assert call(tmp_path, code, NUMBA_DISABLE_JIT=1) == "[-1.  1.]"
