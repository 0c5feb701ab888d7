"""plugins.toml and the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from hwabs.errors import ArgumentError, ConfigError
from hwabs.files import read_text
from hwabs.targets import canonical
from hwabs.text import did_you_mean, looks_misspelt

_TOP_KEYS = {"default_target": (str, list), "plugins": (dict,), "targets": (dict,)}
_PLUGIN_KEYS = {"module": (str,), "enabled": (bool,), "priority": (int,)}
_KINDS = {
    str: "a string",
    list: "a list",
    dict: "a table",
    bool: "true or false",
    int: "an integer",
}


@attrs.frozen
class PluginSettings:
    module: str | None = None
    enabled: bool = True
    priority: int = 0


@attrs.frozen
class NamedVariant:
    base: str
    overrides: Mapping[str, Any]


@attrs.frozen
class Config:
    path: Path | None = None
    default_target: tuple[str, ...] | None = None
    default_origin: str = "the default"
    plugins: Mapping[str, PluginSettings] = attrs.Factory(dict)
    targets: Mapping[str, NamedVariant] = attrs.Factory(dict)

    def settings(self, plugin: str) -> PluginSettings:
        return self.plugins.get(plugin) or PluginSettings()


def load_config() -> Config:
    """The file that HWABS_CONFIG names, else the working directory's, under HWABS_TARGET."""
    named = os.environ.get("HWABS_CONFIG")
    path = Path(named or "plugins.toml").expanduser()
    if named and not path.exists():
        raise ConfigError(f"HWABS_CONFIG names {path}, which does not exist")
    config = read_config(path.absolute(), ours=bool(named)) if path.exists() else Config()
    if names := os.environ.get("HWABS_TARGET", "").replace(",", " ").split():
        return attrs.evolve(config, default_target=tuple(names), default_origin="HWABS_TARGET")
    return config


def read_config(path: Path, *, ours: bool = True) -> Config:
    """Read a file. One that may be another tool's is passed over unless it mentions hwabs."""
    import tomli

    try:
        text = read_text(path)
        document = tomli.loads(text)
    except ArgumentError as error:
        raise ConfigError(str(error)) from error
    except tomli.TOMLDecodeError as error:
        if not ours and "hwabs" not in text.lower():
            return Config()
        raise ConfigError(f"{path}: {error}") from error
    try:
        return _parse(path, document, ours)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _parse(path: Path, document: dict[str, Any], ours: bool) -> Config:
    if "hwabs" not in document:
        for key in document:
            if looks_misspelt(key.lower(), ["hwabs"]):
                raise ConfigError(f"unknown table [{key}]. Did you mean [hwabs]?")
            if ours and key in _TOP_KEYS:
                raise ConfigError(f"{key} must be under [hwabs]")
        return Config()
    top = _checked("hwabs", document["hwabs"], _TOP_KEYS)
    plugins = _by_name("hwabs.plugins", top.get("plugins", {}))
    targets = _by_name("hwabs.targets", top.get("targets", {}))
    return Config(
        path,
        _default_target(top.get("default_target")),
        f"default_target in {path}" if "default_target" in top else "the default",
        {name: _plugin(f"hwabs.plugins.{name}", table) for name, table in plugins.items()},
        {name: _variant(f"hwabs.targets.{name}", table) for name, table in targets.items()},
    )


def _check_type(key: str, value: object, kinds: tuple[type, ...]) -> None:
    if type(value) not in kinds:
        expected = " or ".join(_KINDS[kind] for kind in kinds)
        raise ConfigError(f"{key} must be {expected}, got {value!r}")


def _checked(where: str, table: Any, keys: Mapping[str, tuple[type, ...]]) -> dict[str, Any]:
    _check_type(where, table, (dict,))
    for key, value in table.items():
        if key not in keys:
            raise ConfigError(f"unknown key {key!r} in [{where}]. {did_you_mean(key, keys)}")
        _check_type(f"{where}.{key}", value, keys[key])
    return dict(table)


def _by_name(where: str, tables: dict[str, Any]) -> dict[str, Any]:
    spellings: dict[str, str] = {}
    for name in tables:
        if (other := spellings.setdefault(canonical(name), name)) != name:
            raise ConfigError(f"[{where}.{other}] and [{where}.{name}] are the same name")
    return {name: tables[spelling] for name, spelling in spellings.items()}


def _default_target(value: str | list[Any] | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    names = [value] if isinstance(value, str) else value
    if not names or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"hwabs.default_target must be a name or a list of names, got {value!r}")
    return tuple(names)


def _plugin(where: str, table: Any) -> PluginSettings:
    settings = PluginSettings(**_checked(where, table, _PLUGIN_KEYS))
    module = settings.module
    if module is not None:
        parts = module.replace(":", ".", 1).split(".")
        if module.endswith(".py") or not all(part.isidentifier() for part in parts):
            raise ConfigError(f"{where}.module must name an importable module, got {module!r}")
    return settings


def _variant(where: str, table: Any) -> NamedVariant:
    _check_type(where, table, (dict,))
    overrides = dict(table)
    if "base" not in overrides:
        raise ConfigError(f"[{where}] needs 'base', the target to vary; it has {list(table)}")
    _check_type(f"{where}.base", overrides["base"], (str,))
    return NamedVariant(overrides.pop("base"), overrides)
