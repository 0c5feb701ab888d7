"""Finding plugins: entry points, modules named in plugins.toml, and files."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module, metadata, util
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

import attrs

from hwabs._plugins.config import Config
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._plugins.reloading import forget_edited
from hwabs.errors import PluginError
from hwabs.targets import canonical

_RUN_FROM_FILES: set[Path] = set()


@attrs.frozen
class Candidate:
    """A plugin that has not been imported yet."""

    plugin: Plugin
    module: str
    find: Callable[[], object]

    def is_being_imported(self) -> bool:
        """Whether its module, or the package that must import it, is still running."""
        return self._unfinished() is not None

    def await_import(self) -> None:
        """Wait for another thread that is importing it. Python does not wait for this thread."""
        if name := self._unfinished():
            with suppress(Exception):  # loading will meet the failure again, and keep it
                import_module(name)

    def _unfinished(self) -> str | None:
        name = self.module
        while name and name not in sys.modules:
            name = name.rpartition(".")[0]
        spec = getattr(sys.modules.get(name), "__spec__", None)
        return name if getattr(spec, "_initializing", False) else None


def discover(config: Config) -> list[Candidate]:
    """The plugins to load, in an order that does not depend on how they were installed."""
    installed = list(_installed())
    known = {(candidate.plugin.name, candidate.module) for candidate in installed}
    configured = [c for c in _configured(config) if (c.plugin.name, c.module) not in known]
    return sorted(
        installed + configured, key=lambda c: (c.plugin.standing, c.plugin.name, c.plugin.origin)
    )


def _installed() -> Iterator[Candidate]:
    for entry in _entry_points():
        assert entry.dist is not None
        about = entry.dist.metadata  # parsed anew at each use
        standing = Standing.BUILT_IN if about["Name"] == "hwabs" else Standing.INSTALLED
        requires = [] if standing is Standing.BUILT_IN else about.get_all("Requires-Dist", [])
        plugin = Plugin(
            canonical(entry.name),
            f"{about['Name']} {about['Version']}",
            standing,
            distribution=_package_name(about["Name"]),
            requires=frozenset(map(_package_name, requires)),
        )
        module = entry.value.partition(":")[0].strip()
        yield Candidate(plugin, module, partial(_load_entry, entry, requires))


def _entry_points() -> Iterator[metadata.EntryPoint]:
    """As `metadata.entry_points`, which one unrelated package's damaged list would stop."""
    seen = set()
    for distribution in metadata.distributions():
        with suppress(ValueError, TypeError):
            entries = distribution.entry_points.select(group="hwabs")
            # It may be on the path twice, and under two spellings.
            if entries and (name := _package_name(distribution.name)) not in seen:
                seen.add(name)
                yield from entries


def _package_name(text: str) -> str:
    """The name that a requirement starts with, in the one spelling that PEP 503 gives it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text.strip())[0]).lower()


def _load_entry(entry: metadata.EntryPoint, requires: list[str]) -> object:
    for line in requires:
        if line.lower().startswith("hwabs"):
            _check_requirement(line)
    return entry.load()


def _check_requirement(line: str) -> None:
    from packaging.requirements import Requirement

    requirement, version = Requirement(line), metadata.version("hwabs")
    applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    is_met = requirement.specifier.contains(version, prereleases=True)
    if requirement.name.lower() == "hwabs" and applies and not is_met:
        raise PluginError(f"it requires hwabs{requirement.specifier}, and this is hwabs {version}")


def _configured(config: Config) -> Iterator[Candidate]:
    for name, settings in config.plugins.items():
        if settings.module is not None:
            plugin = Plugin(name, f"module {settings.module}", Standing.CONFIGURED)
            module = settings.module.partition(":")[0]
            yield Candidate(plugin, module, partial(resolve_name, settings.module))


def default_name(source: object) -> str:
    """What a registered plugin is called if no name is given."""
    if isinstance(source, str):
        return canonical(Path(source).stem if is_path(source) else source.partition(":")[0])
    return canonical(getattr(source, "__name__", type(source).__name__))


def is_path(source: str) -> bool:
    is_folder = "-" in source and Path(source).is_dir()  # with a dash, it is no module's name
    return source.endswith(".py") or Path(source).name != source or is_folder


def import_source(source: str) -> object:
    """The plugin in a Python file, or the one that `module` or `module:attribute` names."""
    return _import_file(Path(source).resolve()) if is_path(source) else _import_name(source)


def _import_name(source: str) -> object:
    top_name = source.partition(":")[0].partition(".")[0]
    with suppress(ValueError):  # a bad name, or a module that came from no file
        spec = None if top_name in sys.stdlib_module_names else util.find_spec(top_name)
        if spec and spec.origin:
            file = Path(spec.origin).resolve()
            forget_edited(file.parent if spec.submodule_search_locations else file)
    return resolve_name(source)


def _import_file(path: Path) -> ModuleType:
    if (path / "pyproject.toml").exists() and not (path / "__init__.py").exists():
        raise PluginError(f"{path} is a project's folder; pip install it, or name its package")
    if path.is_dir():
        path /= "__init__.py"
    if not path.is_file() or path.suffix != ".py":
        raise PluginError(f"there is no Python file {path}")
    home = path.parent if path.name == "__init__.py" else path
    if str(home.parent) not in sys.path:
        sys.path.append(str(home.parent))  # for its neighbours; last, so that it hides nothing
    name = home.stem.replace(".", "_")
    forget_edited(home)
    if path in _RUN_FROM_FILES:  # it may have been mended since
        for stale in [n for n in sys.modules if n.partition(".")[0] == name]:
            del sys.modules[stale]
    found = None if name in sys.modules else util.find_spec(name)
    origin = found.origin if found else getattr(sys.modules.get(name), "__file__", None)
    if origin is not None and Path(origin).resolve() == path:
        if found:
            _RUN_FROM_FILES.add(path)
        return import_module(name)
    spec = util.spec_from_file_location(f"hwabs_plugin_{name}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
