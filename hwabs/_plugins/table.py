"""The table that calls are dispatched from: every loaded plugin's offers, merged."""

from collections.abc import Iterable, Iterator
from functools import partial

import attrs

from hwabs._kernels import Kernel
from hwabs._plugins.built_in import REFERENCE, reference_kernel
from hwabs._plugins.clashes import misspelt_setting, settle
from hwabs._plugins.config import Config
from hwabs._plugins.op_names import op_of_kernel, ops_by_name
from hwabs._plugins.plugin import Plugin
from hwabs._schema.schema import Schema
from hwabs.dtypes import FLOATS
from hwabs.errors import ArgumentError, ConfigError, HwabsError, PluginError, UnknownNameError
from hwabs.protocols import Target
from hwabs.targets import base_of, canonical, device_of, variant
from hwabs.text import did_you_mean, plain


@attrs.frozen
class KernelEntry:
    """A kernel on one target. Plugins are compared by `rank`, one plugin's kernels by priority."""

    kernel: Kernel
    plugin: str
    rank: tuple[int, bool]  # the plugin's priority in plugins.toml; whether it owns the target
    tag: str = (
        ""  # its plugin's name, with a number if the plugin has others for this op and target
    )

    def __str__(self) -> str:
        return f"{self.kernel.name} of plugin {self.plugin!r}"


@attrs.frozen
class TargetEntry:
    """A target and its kernels by their op's full name, best first. Its variants share them."""

    target: Target
    owner: str
    kernels: dict[str, list[KernelEntry]] = attrs.Factory(dict)


class DispatchTable:
    """Built from plugins in order of standing, and not changed afterwards."""

    def __init__(self, plugins: Iterable[Plugin], config: Config) -> None:
        self.config = config
        self.plugins, self._contested = settle(list(plugins))
        loaded = [plugin for plugin in self.plugins if plugin.status == "loaded"]
        self.loaded = {plugin.name: plugin for plugin in loaded}
        self.misspelt_setting = misspelt_setting(self.plugins, config)
        self._ops = ops_by_name(loaded)
        self.targets = {
            canonical(t.name): TargetEntry(t, p.name) for p in loaded for t in p.targets
        }
        self.rewriters = [rewriter for p in loaded for rewriter in p.rewriters]
        self.commands = {name: (p.name, c) for p in loaded for name, c in p.commands.items()}
        self._first_targets = {
            p.name: canonical(p.targets[0].name) for p in loaded if p.targets and p.name != "core"
        }
        for kind, name in self._contested:
            if kind in ("op", "target"):
                (self._ops if kind == "op" else self.targets).pop(name, None)
        self.ops = [op for p in loaded for op in p.ops if op.is_built_in or op.name in self._ops]
        self.idle: dict[str, list[str]] = {}  # by plugin, kernels whose op or target is absent
        self.baseless: dict[str, str] = {}  # variants in plugins.toml whose base is absent
        self._variants: set[str] = set()
        for name in config.targets:
            self._add_variant(name)
        self._add_kernels(loaded)
        self.device_targets = [e.target for e in self.targets.values() if device_of(e.target)]

    def ops_named(self, name: object) -> list[Schema]:
        """One op; or a built-in one and then a plugin's of the same name."""
        if not isinstance(name, str):
            raise ArgumentError(f"an op is given by its name, got {name!r}")
        if found := self._ops.get(name) or self._ops.get(canonical(name)):
            return found
        raise self._unknown("op", name, dict.fromkeys(schema.name for schema in self.ops))

    def schema(self, full_name: str) -> Schema:
        return self.ops_named(full_name)[0]

    def namesakes(self, schema: Schema) -> list[Schema]:
        """The other op of the same name, if there is one."""
        return [other for other in self._ops.get(schema.name, ()) if other.op is not schema.op]

    def short_name(self, schema: Schema) -> str:
        """For a list of all the ops: only one that has a built-in's name needs its full name."""
        is_first = schema.is_built_in or self._ops.get(schema.name) == [schema]
        return schema.op.name if is_first else schema.full_name

    def kernels(self, target: Target, schema: Schema) -> list[KernelEntry]:
        kernels = self.entry(target).kernels
        if schema.kernel is None:
            return kernels.get(schema.full_name, [])
        entries = kernels.get(schema.full_name.removesuffix(f"@{schema.kernel}"), [])
        return [entry for entry in entries if entry.tag == schema.kernel]

    def pinned(self, schema: Schema, tag: str) -> Schema:
        """The op under a name that reaches one kernel alone, even an outranked one."""
        only = attrs.evolve(schema, kernel=tag)
        return self._ops.setdefault(only.full_name, [only])[0]

    def first_dtypes(self, target: Target, schema: Schema) -> list[str]:
        """The dtypes of the op's first array that any of the target's kernels takes."""
        first, entries = schema.arrays[0], self.kernels(target, schema)
        taken = (entry.kernel.dtypes_by_argument(first).get(first, FLOATS) for entry in entries)
        return list(dict.fromkeys(dtype for dtypes in taken for dtype in dtypes))

    def entry(self, target: Target | str) -> TargetEntry:
        name = target if isinstance(target, str) else target.name
        if found := self._find(name):
            return found
        if base := base_of(target):  # named in another process's plugins.toml
            return self.entry(base)
        if canonical(name) in self.baseless:
            raise ConfigError(self.baseless[canonical(name)])
        raise self._unknown("target", name, self.targets | self._first_targets)

    def _find(self, name: str) -> TargetEntry | None:
        if found := self.targets.get(name):
            return found
        name = canonical(name)
        return self.targets.get(name) or self.targets.get(self._first_targets.get(name, ""))

    def _unknown(self, kind: str, name: str, names: Iterable[str]) -> HwabsError:
        meant = self._first_targets.get(canonical(name), canonical(name))
        if reason := self._contested.get((kind, meant)):
            return PluginError(plain(reason))
        lines = [f"unknown {kind} {name!r}. {did_you_mean(name, names)}"]
        if kind == "target" and {"(", ","} & set(name):
            lines.append(
                "Make a variant with hwabs.get_target or plugins.toml; give several as a list."
            )
        lines += [
            plain(f"Plugin {plugin.name!r} is not loaded: {plugin.cause}")
            for plugin in self.plugins
            if plugin.status != "loaded"
        ]
        return UnknownNameError("\n".join(lines))

    def _add_variant(self, name: str, waiting: tuple[str, ...] = ()) -> None:
        """Add a target of plugins.toml, after any other there that it is based on."""
        named, where = self.config.targets[name], f"{self.config.path}: [hwabs.targets.{name}]"
        if taken := self._find(name):
            if name in self._variants:
                return
            raise ConfigError(f"{where} clashes with a name of plugin {taken.owner!r}")
        if name in waiting:
            raise ConfigError(f"{where} is based on itself")
        if canonical(named.base) in self.config.targets:
            self._add_variant(canonical(named.base), (*waiting, name))
        try:
            base = self.entry(named.base)
            target = variant(base.target, named.overrides, name)
        except (
            UnknownNameError,
            ConfigError,
            PluginError,
        ) as error:  # its plugin may yet be registered
            self.baseless[name] = f"{where} base: {error}"
        except ArgumentError as error:
            raise ConfigError(f"{where}: {error}") from error
        else:
            self._variants.add(name)
            self.targets[name] = TargetEntry(target, base.owner, base.kernels)

    def _add_kernels(self, loaded: list[Plugin]) -> None:
        reference = self.targets[REFERENCE.name].kernels
        for op in self.ops:
            reference[op.full_name] = [KernelEntry(reference_kernel(op.op), "core", (0, True))]
        built_in = {op.name: [op] for op in self.ops if op.is_built_in}  # even where contested
        for plugin in loaded:
            for kernel in plugin.kernels:
                if schema := op_of_kernel(kernel.op, plugin, built_in | self._ops, self.loaded):
                    self._add_kernel(plugin, kernel, schema)
                else:
                    hint = did_you_mean(kernel.op, [op.name for op in self.ops])
                    self._note_idle(plugin, kernel, f"there is no op {kernel.op!r}. {hint}")

    def _add_kernel(self, plugin: Plugin, kernel: Kernel, schema: Schema) -> None:
        priority = self.config.settings(plugin.name).priority
        for home in self._homes(plugin, kernel):
            entries = home.kernels.setdefault(schema.full_name, [])
            if not any(entry.kernel is kernel for entry in entries):  # it may name a target twice
                rank = (priority, home.owner == plugin.name)
                earlier = sum(entry.plugin == plugin.name for entry in entries)
                tag = f"{plugin.name}-{earlier + 1}" if earlier else plugin.name
                entries.append(KernelEntry(kernel, plugin.name, rank, tag))
                entries.sort(key=lambda e: (e.rank, e.plugin, e.kernel.priority), reverse=True)

    def _homes(self, plugin: Plugin, kernel: Kernel) -> Iterator[TargetEntry]:
        idle = partial(self._note_idle, plugin, kernel)
        names = [t.name for t in plugin.targets] if kernel.targets is None else kernel.targets
        for name in map(canonical, names):
            home = self._find(name)
            if home is None:
                idle(f"there is no target {name!r}. {did_you_mean(name, self.targets)}")
            elif home.target is REFERENCE:
                idle("nothing displaces the reference")
            elif name in self._variants:
                idle(f"{name!r} is a variant, which has its base's kernels")
            else:
                yield home

    def _note_idle(self, plugin: Plugin, kernel: Kernel, reason: str) -> None:
        self.idle.setdefault(plugin.name, []).append(f"its {kernel.op} kernel is idle: {reason}")
