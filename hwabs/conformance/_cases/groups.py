"""A group: the cases of one op in one dtype on one target. It is what workers are told to run."""

import os
import shlex
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from attrs import field, frozen

from hwabs._dispatch.current_target import get_target
from hwabs._plugins.discovery import default_name
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.schema import Schema
from hwabs.dtypes import FLOATS
from hwabs.protocols import Target
from hwabs.targets import overrides
from hwabs.text import either

DEFAULT_TIMEOUT = 60.0


@frozen
class TargetName:
    """A target as another process, a command line or a saved file can name it."""

    name: str
    changes: Mapping[str, Any] = field(factory=dict, hash=False)

    @classmethod
    def of(cls, target: Target) -> "TargetName":
        registered = REGISTRY.table().entry(target).target
        return cls(registered.name, overrides(target, registered))

    def get(self) -> Target:
        return get_target(self.name, **self.changes)

    def __str__(self) -> str:
        changes = ", ".join(f"{name}={value!r}" for name, value in self.changes.items())
        return f"{self.name}({changes})" if changes else self.name


@frozen
class Group:
    target: TargetName
    op: str  # as case ids have it, which is as a command with this target would name it
    full_name: str  # the op's
    dtype: str
    level: str
    seed: int
    timeout: float
    plugins: frozenset[str]  # those that offer its kernels, which a worker must have loaded
    is_leading: bool  # whether it takes the cases that run in one dtype only
    saved: str | None = None  # a file that holds its one case
    check: str | None = None  # the start of the call of `hwabs.check` that the group is for

    @property
    def schema(self) -> Schema:
        return REGISTRY.table().schema(self.full_name)

    def case_id(self, case: str) -> str:
        return f"{self.target}/{self.op}/{self.dtype}/{case}"

    def replay(self, case: str) -> str:
        """A command that runs one case again, or a call where no command could find the kernel."""
        sources = {name: _importable(name, source) for name, source in REGISTRY.sources.items()}
        case = f"{self.op}/{self.dtype}/{case}"
        options: dict[str, Any] = {"level": self.level, "seed": self.seed}
        options = {"replay": self.saved} if self.saved else options
        if self.timeout != DEFAULT_TIMEOUT:
            options["timeout"] = int(self.timeout) if self.timeout.is_integer() else self.timeout
        if self.check or any(sources.get(name, name) is None for name in self.plugins):
            return self._call(options if self.saved else {"cases": [case], **options})
        words = [word for source in sources.values() if source for word in ("--plugin", source)]
        words += ["--target", self.target.name]
        for name, value in self.target.changes.items():
            words += ["--set", f"{name}={_setting(value)}"]
        for name, value in (options if self.saved else {"case": case, **options}).items():
            words += [f"--{name}", str(value)]
        config = os.environ.get("HWABS_CONFIG")
        prefix = f"HWABS_CONFIG={shlex.quote(config)} " if config else ""
        return prefix + shlex.join(["hwabs", "conform", *words])

    def _call(self, options: Mapping[str, Any]) -> str:
        def keywords(values: Mapping[str, Any]) -> str:
            return "".join(f", {name}={value!r}" for name, value in values.items())

        if self.check:
            return f"{self.check}{keywords(options)})"
        target = repr(self.target.name)
        if self.target.changes:
            target = f"hwabs.get_target({target}{keywords(self.target.changes)})"
        return f"hwabs.conform({target}{keywords(options)})"


def _setting(value: object) -> str:
    """As `--set` reads it back."""
    if isinstance(value, bool):
        return str(value).lower()
    is_word = isinstance(value, str) and value.isidentifier()
    return (
        str(value)
        if is_word and str(value).title() not in ("True", "False", "None")
        else repr(value)
    )


def _importable(name: str, source: object) -> str | None:
    """What `--plugin` would be given to load a registered plugin by this name, if anything."""
    source = source.__name__ if isinstance(source, ModuleType) else source
    if not isinstance(source, str) or source == "__main__":
        return None
    module = source.partition(":")[0]
    if Path(source).is_absolute():
        return source if default_name(source) == name else None
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or default_name(source) != name:
        return None
    if source.isidentifier():
        return str(file).removesuffix(f"{os.sep}__init__.py")
    # The command does not look beside the script, as Python does.
    top = module.partition(".")[0]
    return None if PathFinder.find_spec(top, sys.path[:1]) else source


def plugins_for(target: Target, schema: Schema) -> frozenset[str]:
    """The plugins behind a target's kernels for an op: none if it has no such kernel."""
    table = REGISTRY.table()
    offering = {entry.plugin for entry in table.kernels(target, schema)}
    return frozenset(offering and offering | {table.entry(target).owner})


def lacked_dtype(target: Target, schema: Schema, dtype: str) -> str | None:
    """Why no kernel takes this float, where their declarations say so without any case."""
    first, taken = schema.arrays[0], REGISTRY.table().first_dtypes(target, schema)
    if dtype in taken or not set(taken) <= set(FLOATS):
        return None
    return f"{first} must be {either(taken)}, got {dtype}"
