"""Carrying this process's plugins and settings into a fresh process."""

import pickle
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import attrs
import cloudpickle

from hwabs._plugins.config import Config
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._plugins.registry import REGISTRY, register
from hwabs._system.forking import no_fork
from hwabs._system.signals import holding_signals
from hwabs.errors import PluginError
from hwabs.text import cause_text


@attrs.frozen
class Snapshot:
    """Plain data: the standard `pickle` can carry it."""

    config: Config
    search_path: list[str]
    names: frozenset[str]  # of every plugin, so that unregistered ones stay out
    registered: dict[str, bytes | PluginError]

    def restore(self) -> None:
        """Load the same plugins here. One that cannot travel fails alone, with its cause."""
        sys.path[:] = self.search_path
        REGISTRY.reset(self.config)
        for plugin in REGISTRY.unchecked_table().plugins:
            # A missing one is only a name in plugins.toml, which a registered plugin may yet take.
            if plugin.name not in self.names and plugin.status != "missing":
                REGISTRY.unregister(plugin.name)
        for name, packed in self.registered.items():
            if name in REGISTRY.sources:  # an installed plugin has registered it again
                continue
            plugin = Plugin(name, "hwabs.register", Standing.REGISTERED)
            try:
                if isinstance(packed, PluginError):
                    raise packed
                register(pickle.loads(packed), name)
            except Exception as error:
                REGISTRY.add(plugin.failed(error))


def snapshot() -> Snapshot:
    """This process's plugins and settings, for another process to `restore`."""
    with no_fork, REGISTRY.lock, holding_signals():
        table = REGISTRY.table()
        registered = {name: _pack(source) for name, source in REGISTRY.sources.items()}
        found = (p.name for p in table.plugins if p.standing is not Standing.REGISTERED)
        return Snapshot(table.config, list(sys.path), frozenset(found), registered)


def dumps(value: object) -> bytes:
    """Pickle closures and all. What a fresh process could not import is sent by value."""
    unreachable = [m for name, m in list(sys.modules.items()) if _is_unreachable(name, m)]
    added = [
        m for m in unreachable if m.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _is_unreachable(name: str, module: Any) -> bool:
    """Whether a top-level module was loaded from a place that is not on the search path."""
    if "." in name or name == "__main__" or type(module) is not ModuleType:
        return False
    if module.__name__ != name or name in sys.stdlib_module_names:
        return False
    if not (vars(module).get("__file__") or ".py").endswith(".py"):
        return False
    return not any(finder.find_spec(name, None) for finder in sys.meta_path)


def _pack(source: object) -> bytes | PluginError:
    if isinstance(source, ModuleType):  # as a module, `__main__` would name the worker's own
        hooks = {name: hook for name, hook in vars(source).items() if _is_hook(hook)}
        source = SimpleNamespace(**hooks)
    try:
        return dumps(source)
    except Exception as error:
        return PluginError(
            f"it cannot be sent to another process ({cause_text(error)}); "
            "put it in a module or file of its own, or pass in_process=True"
        )


def _is_hook(value: object) -> bool:
    return callable(value) and isinstance(getattr(value, "hwabs_impl", None), dict)
