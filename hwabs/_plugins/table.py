"""The table that calls are dispatched from: every loaded plugin's offers, merged."""

from collections.abc import Iterable, Iterator

import attrs

from hwabs._kernels import Kernel
from hwabs._plugins.built_in import REFERENCE, reference_kernel
from hwabs._plugins.clashes import settle
from hwabs._plugins.config import Config
from hwabs._plugins.plugin import Plugin
from hwabs._schema.binding import Form
from hwabs.errors import ArgumentError, ConfigError, HwabsError, PluginError, UnknownNameError
from hwabs.protocols import Target
from hwabs.targets import base_of, canonical, device_of, variant
from hwabs.text import did_you_mean, plain


@attrs.frozen
class Offer:
    """A kernel on one target. Plugins are compared by `rank`, one plugin's kernels by priority."""

    kernel: Kernel
    plugin: str
    rank: tuple[int, bool]  # the plugin's priority in plugins.toml; whether it owns the target

    def __str__(self) -> str:
        return f"{self.kernel.name} of plugin {self.plugin!r}"


@attrs.frozen
class Family:
    """A target and its kernels by op, best first. Its variants share them."""

    target: Target
    owner: str
    offers: dict[str, list[Offer]] = attrs.Factory(dict)


class Table:
    """Built from plugins in order of standing, and not changed afterwards."""

    def __init__(self, plugins: Iterable[Plugin], config: Config) -> None:
        self.config = config
        self.plugins, self._contested = settle(list(plugins))
        loaded = [plugin for plugin in self.plugins if plugin.status == "loaded"]
        self.ops = {canonical(form.op.name): form for p in loaded for form in p.ops}
        self.families = {canonical(t.name): Family(t, p.name) for p in loaded for t in p.targets}
        self.rewriters = [rewriter for p in loaded for rewriter in p.rewriters]
        self.commands = {name: (p.name, c) for p in loaded for name, c in p.commands.items()}
        self._first_targets = {
            p.name: canonical(p.targets[0].name) for p in loaded if p.targets and p.name != "core"
        }
        for kind, name in self._contested:
            if kind in ("op", "target"):
                (self.ops if kind == "op" else self.families).pop(name, None)
        self.idle: dict[str, list[str]] = {}  # by plugin, kernels whose op or target is absent
        self.baseless: dict[str, str] = {}  # variants in plugins.toml whose base is absent
        self._variants: set[str] = set()
        for name in config.targets:
            self._add_variant(name)
        self._add_kernels(loaded)
        self.device_targets = [f.target for f in self.families.values() if device_of(f.target)]

    def form(self, name: object) -> Form:
        if not isinstance(name, str):
            raise ArgumentError(f"an op is given by its name, got {name!r}")
        if form := self.ops.get(name) or self.ops.get(canonical(name)):
            return form
        raise self._unknown("op", name, self.ops)

    def family(self, target: Target | str) -> Family:
        name = target if isinstance(target, str) else target.name
        if family := self._find(name):
            return family
        if base := base_of(target):  # named in another process's plugins.toml
            return self.family(base)
        if canonical(name) in self.baseless:
            raise ConfigError(self.baseless[canonical(name)])
        raise self._unknown("target", name, self.families | self._first_targets)

    def _find(self, name: str) -> Family | None:
        if family := self.families.get(name):
            return family
        name = canonical(name)
        return self.families.get(name) or self.families.get(self._first_targets.get(name, ""))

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
            base = self.family(named.base)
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
            self.families[name] = Family(target, base.owner, base.offers)

    def _add_kernels(self, loaded: list[Plugin]) -> None:
        reference = self.families[REFERENCE.name].offers
        for name, form in self.ops.items():
            reference[name] = [Offer(reference_kernel(form.op), "core", (0, True))]
        for plugin in loaded:
            priority = self.config.settings(plugin.name).priority
            for kernel in plugin.kernels:
                for family in self._homes(plugin, kernel):
                    offers = family.offers.setdefault(canonical(kernel.op), [])
                    if any(offer.kernel is kernel for offer in offers):
                        continue  # it named the target twice
                    offers.append(
                        Offer(kernel, plugin.name, (priority, family.owner == plugin.name))
                    )
                    offers.sort(key=lambda o: (o.rank, o.plugin, o.kernel.priority), reverse=True)

    def _homes(self, plugin: Plugin, kernel: Kernel) -> Iterator[Family]:
        def idle(reason: str) -> None:
            self.idle.setdefault(plugin.name, []).append(
                f"its {kernel.op} kernel is idle: {reason}"
            )

        if canonical(kernel.op) not in self.ops:
            idle(f"there is no op {kernel.op!r}. {did_you_mean(kernel.op, self.ops)}")
            return
        names = [t.name for t in plugin.targets] if kernel.targets is None else kernel.targets
        for name in map(canonical, names):
            family = self._find(name)
            if family is None:
                idle(f"there is no target {name!r}. {did_you_mean(name, self.families)}")
            elif family.target is REFERENCE:
                idle("nothing displaces the reference")
            elif name in self._variants:
                idle(f"{name!r} is a variant, which has its base's kernels")
            else:
                yield family
