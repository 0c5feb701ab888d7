"""The process's plugins: loading them at first use, and registering more."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from hwabs._kernels import forget_imports
from hwabs._plugins.built_in import core_plugin
from hwabs._plugins.config import Config, load_config
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._plugins.table import DispatchTable
from hwabs._system.forking import no_fork
from hwabs._system.signals import holding_signals
from hwabs.errors import ArgumentError, ConfigError, PluginError, UnknownNameError
from hwabs.targets import canonical
from hwabs.text import did_you_mean, plain

if TYPE_CHECKING:
    from hwabs._plugins.discovery import Candidate


class Registry:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.reset()

    def reset(self, config: Config | None = None) -> None:
        """Forget everything. The next use loads anew, with `config` or the environment's."""
        with no_fork, self.lock, holding_signals():
            self.config = config
            self.plugins: list[Plugin] = []
            self.sources: dict[str, object] = {}  # what each registered plugin was made from
            self.default_target: Any = None  # from set_default_target
            self._waiting: list[Candidate] | None = None
            self._opening = 0  # plugins whose import or hooks are running
            self._table: DispatchTable | None = None
            self.forget_calls()

    def forget_calls(self) -> None:
        # Replaced and not cleared, so a call that is being routed now stores into the old one.
        self.routes: dict[Any, Any] = {}

    def table(self) -> DispatchTable:
        if (table := self._table) is not None:
            return table
        table = self.unchecked_table()
        if table.misspelt_setting and not self._opening:
            raise ConfigError(table.misspelt_setting)
        return table

    def unchecked_table(self) -> DispatchTable:
        """The table even if plugins.toml seems to misspell a plugin: it may yet be registered."""
        table = self._load()
        if self._waiting and not self._opening:
            for candidate in list(self._waiting or ()):
                candidate.await_import()  # without the lock, which that import may need
            table = self._load()
        return table

    def _load(self) -> DispatchTable:
        """Load what has not been loaded. A plugin that calls hwabs meanwhile re-enters here."""
        with no_fork, self.lock, holding_signals():
            from hwabs._plugins.discovery import discover

            if self._table is not None:
                return self._table
            config = self.config or load_config()
            if self._waiting is None:
                self._waiting, self.config = discover(config), config
                self.plugins = [core_plugin()]
            for candidate in list(self._waiting):
                if candidate in self._waiting and not candidate.is_being_imported():
                    self._load_candidate(candidate)
            table = self._build(self.plugins)
            if self._waiting or self._opening:
                self.forget_calls()  # only a whole table is kept, or any route through it
            elif not table.misspelt_setting:
                self._table = table
            return table

    def _load_candidate(self, candidate: "Candidate") -> None:
        assert self._waiting is not None
        self._waiting.remove(candidate)
        try:
            self.add(self._open(candidate.plugin, candidate.find))
        except KeyboardInterrupt:
            self._waiting.append(candidate)
            self._changed()
            raise

    def _open(self, plugin: Plugin, find: Callable[[], object]) -> Plugin:
        assert self.config is not None
        if not self.config.settings(plugin.name).enabled:
            return attrs.evolve(plugin, status="disabled", cause=f"{self.config.path} disables it")
        before = set(self.sources)
        self._opening += 1
        try:
            plugin = plugin.loaded_from(find)
        finally:
            self._opening -= 1
        if plugin.status == "failed":
            for name in set(self.sources) - before:  # what it registered before it failed
                self.unregister(name)
        return plugin

    def _build(self, plugins: list[Plugin]) -> DispatchTable:
        assert self.config is not None
        absent = sorted(set(self.config.plugins) - {plugin.name for plugin in plugins})
        cause = "it is not installed, and no module is given"
        origin = str(self.config.path)
        missing = [Plugin(name, origin, Standing.CONFIGURED, "missing", cause) for name in absent]
        return DispatchTable(sorted(plugins + missing, key=_order), self.config)

    def _changed(self) -> None:
        self._table = None
        self.forget_calls()
        forget_imports()

    def register(self, name: str, origin: str, source: object, find: Callable[[], object]) -> None:
        with no_fork, self.lock, holding_signals():
            self.unchecked_table()
            plugin = self._open(Plugin(name, origin, Standing.REGISTERED), find)
            table = self._build([*self.plugins, plugin])
            outcome = [p for p in table.plugins if p.standing is Standing.REGISTERED][-1]
            if outcome.status != "loaded":
                message = f"plugin {name!r} was not registered: {outcome.cause}"
                raise PluginError(plain(message)) from outcome.error
            self.sources[name] = source
            self.add(plugin)

    def add(self, plugin: Plugin) -> None:
        with no_fork, self.lock, holding_signals():
            self.plugins = [*self.plugins, plugin]
            self._changed()

    def unregister(self, name: str) -> None:
        with no_fork, self.lock, holding_signals():
            self.unchecked_table()
            removable = [plugin for plugin in self.plugins if plugin.name != "core"]
            named = [plugin for plugin in removable if plugin.name == name]
            if not named:
                hint = did_you_mean(name, [plugin.name for plugin in removable])
                raise UnknownNameError(f"there is no plugin {name!r} to unregister. {hint}")
            self.plugins = [plugin for plugin in self.plugins if plugin is not named[-1]]
            self.sources.pop(name, None)
            self._changed()


def _order(plugin: Plugin) -> tuple[int, bool, str]:
    """By standing and name. Registered plugins stay in the order in which they came."""
    name = "" if plugin.standing is Standing.REGISTERED else plugin.name
    return plugin.standing, plugin.name != "core", name


REGISTRY = Registry()


def register(plugin: object, name: str | None = None) -> str:
    """Add a plugin to this process, and return its name.

    `plugin` is a module or object with hooks, a module's name, or a Python file's path.
    A faulty one raises `PluginError` and leaves nothing behind.
    """
    with no_fork, holding_signals():
        from hwabs._plugins.discovery import default_name, import_source, is_path

    if isinstance(plugin, os.PathLike) or (isinstance(plugin, str) and is_path(plugin)):
        plugin = origin = str(Path(plugin).resolve())
    else:
        origin = f"module {plugin}" if isinstance(plugin, str) else "hwabs.register"
    name = default_name(plugin) if name is None else name
    if not (isinstance(name, str) and name.strip()):
        raise ArgumentError(f"a plugin's name must be a non-empty string, got {name!r}")
    find = partial(import_source, plugin) if isinstance(plugin, str) else lambda: plugin
    REGISTRY.register(canonical(name), origin, plugin, find)
    return canonical(name)


def unregister(name: str) -> None:
    """Remove a plugin from this process, with its targets, kernels and ops."""
    REGISTRY.unregister(canonical(str(name)))
