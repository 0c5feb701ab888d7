"""One plugin: calling its hooks and checking what they give.

Each plugin has a pluggy manager of its own, because in a shared one a single raising hook
loses every plugin's result.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from inspect import getattr_static, isfunction
from typing import Any, Literal

import attrs
import pluggy

from hwabs import hookspecs
from hwabs._kernels import Kernel
from hwabs._schema.members import check_members
from hwabs._schema.schema import Schema
from hwabs.errors import PluginError
from hwabs.protocols import Device, Target
from hwabs.targets import check_geometry, device_of
from hwabs.text import cause_text, did_you_mean

HOOKS = tuple(name for name in vars(hookspecs) if name.startswith("hwabs_"))


class Standing(IntEnum):
    """Where a plugin came from. In a name clash the earlier one keeps the name."""

    BUILT_IN = 0
    INSTALLED = 1
    CONFIGURED = 2
    REGISTERED = 3


@attrs.frozen(eq=False)
class Plugin:
    """A plugin and what it offers. Unless its status is "loaded", it offers nothing."""

    name: str
    origin: str
    standing: Standing
    status: Literal["loaded", "failed", "disabled", "missing"] = "loaded"
    cause: str | None = None
    error: BaseException | None = attrs.field(default=None, repr=False)
    targets: tuple[Target, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    ops: tuple[Schema, ...] = ()
    commands: Mapping[str, Any] = attrs.Factory(dict)
    rewriters: tuple[Any, ...] = ()
    cycles: Callable[..., Any] | None = None
    distribution: str | None = None  # the installed package that holds it
    requires: frozenset[str] = frozenset()  # the packages that that one needs

    def failed(self, error: BaseException) -> "Plugin":
        cause = cause_text(error)
        if self.standing is Standing.INSTALLED and self.origin not in cause:
            cause += f" (it comes with the package {self.origin})"
        return Plugin(self.name, self.origin, self.standing, "failed", cause, error)

    def loaded_from(self, find: Callable[[], object]) -> "Plugin":
        """This plugin with the offers of the module or object that `find` gives, or its failure."""
        try:
            return self._with_offers(_hooks_of(find()))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # SystemExit and the like too
            return self.failed(error)

    def _with_offers(self, hooks: pluggy.HookRelay) -> "Plugin":
        return attrs.evolve(
            self,
            targets=tuple(map(_checked_target, _items(hooks.hwabs_targets))),
            kernels=tuple(map(_checked_kernel, _items(hooks.hwabs_kernels))),
            ops=tuple(_checked_op(op, self.name) for op in _items(hooks.hwabs_ops)),
            commands=_checked_commands(_results(hooks.hwabs_commands)),
            rewriters=tuple(_named("hwabs_rewriters", r) for r in _items(hooks.hwabs_rewriters)),
            cycles=hooks.hwabs_cycles if hooks.hwabs_cycles.get_hookimpls() else None,
        )


def _hooks_of(source: object) -> pluggy.HookRelay:
    manager = pluggy.PluginManager("hwabs")
    manager.add_hookspecs(hookspecs)
    manager.register(source)
    callers = manager.get_hookcallers(source) or []
    for caller in callers:
        if not caller.has_spec() and not all(i.optionalhook for i in caller.get_hookimpls()):
            raise PluginError(f"unknown hook {caller.name!r}. {did_you_mean(caller.name, HOOKS)}")
    for name in set(HOOKS) - {caller.name for caller in callers}:
        if isfunction(getattr_static(source, name, None)):
            raise PluginError(f"{name} lacks the @hwabs.hookimpl decorator")
    if not callers:
        raise PluginError(f"it has no function marked @hwabs.hookimpl, such as {HOOKS[0]}")
    return manager.hook


def _results(hook: pluggy.HookCaller) -> list[Any]:
    try:
        return [list(result) if isinstance(result, Iterator) else result for result in hook()]
    except (Exception, SystemExit) as error:
        raise PluginError(f"in {hook.name}: {cause_text(error)}") from error


def _items(hook: pluggy.HookCaller) -> Iterator[Any]:
    for result in _results(hook):
        if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping):
            raise PluginError(f"{hook.name} must return a list, got {result!r}")
        yield from result


def _named(hook: str, item: Any) -> Any:
    name = getattr(item, "name", None)
    if not (isinstance(name, str) and name.strip()) or isinstance(item, type):
        raise PluginError(f"{hook} must give instances that have a name, got {item!r}")
    return item


def _checked_target(item: Any) -> Target:
    target: Target = _named("hwabs_targets", item)
    check_geometry(target)
    if not isinstance(device_of(target), Device | None):
        raise PluginError(f"the device of target {target.name!r} must be a hwabs.Device or None")
    return target


def _checked_kernel(item: Any) -> Kernel:
    if not isinstance(item, Kernel):
        raise PluginError(f"hwabs_kernels must give hwabs.Kernel objects, got {item!r}")
    return item


def _checked_op(item: Any, plugin: str) -> Schema:
    check_members(_named("hwabs_ops", item))
    return Schema.of(item, plugin)


def _checked_commands(results: list[Any]) -> dict[str, Any]:
    commands: dict[str, Any] = {}
    for result in results:
        if not isinstance(result, Mapping) or not all(
            isinstance(name, str) and (callable(command) or isinstance(command, str))
            for name, command in result.items()
        ):
            raise PluginError(f"hwabs_commands must map names to click commands, got {result!r}")
        commands.update(result)
    return commands
