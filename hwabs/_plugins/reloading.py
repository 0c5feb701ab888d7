"""Forgetting a plugin's old code, so that registering it again runs its edits.

A plugin's neighbours are the modules and packages in its folder that it names, directly or through
one another. Names in strings count, since a kernel is often given as "module:function".
"""

import importlib
import re
import sys
from contextlib import suppress
from pathlib import Path

from hwabs._system import sources

_Texts = dict[Path, bytes]  # the files of one module or package

_last_seen: dict[Path, dict[str, _Texts]] = {}  # by plugin: it and its neighbours, by name


def forget_edited(home: Path) -> None:
    """Call this before each import of the plugin that is in the file or package `home`."""
    now = _with_neighbours(home)
    files = {file for texts in now.values() for file in texts}
    for file in files:
        sources.drop_stale_bytecode(file)
        sources.plugin_files[file.resolve()] = files
    before = _last_seen.get(home, now)
    if stale := {name for name in now if now[name] != before.get(name)}:
        while users := {name for name in now.keys() - stale if _words(now[name]) & stale}:
            stale |= users
        for name in stale:
            _forget(name, {file.resolve() for file in now[name] | before.get(name, {})})
        importlib.invalidate_caches()
    sources.clear_caches()
    _last_seen[home] = now


def _with_neighbours(home: Path) -> dict[str, _Texts]:
    # Installed packages are not the plugin's own, and many cannot be imported twice.
    has_installed = any(home.parent.glob("*.dist-info"))
    packages = [] if has_installed else home.parent.glob("*/")
    unseen = {path.name: path for path in packages if path.name != "hwabs"}
    unseen |= {path.stem: path for path in home.parent.glob("*.py")}
    found, waiting = {}, [home]
    while waiting:
        path = waiting.pop()
        if path.stem not in found:
            found[path.stem] = texts = _read(path)
            waiting += [unseen.pop(name) for name in _words(texts) & unseen.keys()]
    return found


def _read(module: Path) -> _Texts:
    texts = {}
    with suppress(OSError):
        pattern = "**/*.py" if (module / "__init__.py").exists() else "*.py"
        for file in module.glob(pattern) if module.is_dir() else [module]:
            with suppress(OSError):
                texts[file] = file.read_bytes()
    return texts


def _words(texts: _Texts) -> set[str]:
    return set(re.findall(r"\w+", b" ".join(texts.values()).decode(errors="replace")))


def _forget(top_name: str, files: set[Path]) -> None:
    """Forget a module or a whole package, unless the one of that name came from elsewhere."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] == top_name]
    loaded = [getattr(sys.modules[name], "__file__", None) for name in names]
    if top_name != "__main__" and any(file and Path(file).resolve() in files for file in loaded):
        for name in names:
            del sys.modules[name]
