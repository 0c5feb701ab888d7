"""The error family. Each error is also the built-in that a caller would expect to catch."""

__all__ = [
    "ArgumentError",
    "CapacityError",
    "ConfigError",
    "HwabsError",
    "PluginError",
    "UnknownNameError",
    "UnsupportedError",
]


class HwabsError(Exception):
    """The base of every error that hwabs raises on purpose."""


class ArgumentError(HwabsError, ValueError, TypeError):
    """An argument has the wrong type, shape, dtype or value."""


class UnknownNameError(HwabsError, KeyError, ValueError):
    """No target, op or plugin has this name. The message gives the nearest ones."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would quote and escape the message


class UnsupportedError(HwabsError, NotImplementedError):
    """The target cannot run this call. The message gives the targets that can."""


class CapacityError(HwabsError, MemoryError):
    """The call does not fit in the target's memory, or in this machine's."""


class PluginError(HwabsError, RuntimeError):
    """A plugin broke its side of the contract."""


class ConfigError(HwabsError, ValueError):
    """A configuration file or environment variable cannot be used."""
