"""The names of our custom calls, and their registration with XLA.

A name spells out all that is compiled into its handler, so a rewritten module that was saved to a
file says how to run it again.
"""

import ctypes
import enum
import re
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import attrs
import jax

import hwabs
from hwabs import dtypes, simd
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.kernels.policies import Policy, block_vectors, piece_bytes

VERSION = 1

_NAME = re.compile(r"hwabs_(pool|lookup)_v(\d+):(.*)")
_REGISTERING = threading.Lock()
_IDS = ("bool", *dtypes.INTEGERS)


@attrs.frozen
class CallTarget:
    """A kernel, the dtypes of its source, ids, mask and result, its rows' width and its policy."""

    pools: bool
    dtypes: tuple[str, ...]
    width: int
    policy: Policy

    @property
    def name(self) -> str:
        choices = (
            f"{field}={value.name.lower()}" if isinstance(value, enum.Enum) else field
            for field, value in self.policy._asdict().items()
            if value is not False
        )
        words = ",".join([*self.dtypes, str(self.width), *choices])
        return f"hwabs_{'pool' if self.pools else 'lookup'}_v{VERSION}:{words}"

    def register(self) -> None:
        with _REGISTERING:  # XLA refuses a second address for a name
            _register(self)


def register_targets_of(nodes: Iterable[Node]) -> None:
    """Make runnable the custom calls of a module that was rewritten in another process."""
    for node in nodes:
        if found := _NAME.fullmatch(str(node.attributes.get("call_target_name"))):
            if found[2] != str(VERSION):
                raise hwabs.ArgumentError(
                    f"the module's calls are of version {found[2]}, and this release of hwabs "
                    f"runs version {VERSION}; upgrade hwabs"
                )
            _parse(found[0], pools=found[1] == "pool", words=found[3].split(",")).register()


def _parse(name: str, pools: bool, words: list[str]) -> CallTarget:
    unknown = hwabs.ArgumentError(f"hwabs has no kernel for the custom call {name!r}")
    try:
        source, ids, mask, out, width, *choices = words
        fields: dict[str, Any] = {}
        for field, _, word in (choice.partition("=") for choice in choices):
            fields[field] = Policy.__annotations__[field][word.upper()] if word else True
        policy = Policy(**fields)
        target = CallTarget(pools, (source, ids, mask, out), int(width), policy)
    except (ValueError, KeyError, TypeError):
        raise unknown from None
    widens = pools and out == "float32" and source != "float64"
    is_valid = source in dtypes.FLOATS and ids in _IDS and mask in _IDS and target.width > 0
    if not (is_valid and (out == source or widens) and target.name == name):
        raise unknown
    return target


@cache
def _register(target: CallTarget) -> None:
    row_bytes = target.width * dtypes.as_dtype(target.dtypes[0]).itemsize
    unit = block_vectors(target.width) if target.pools else piece_bytes(row_bytes)
    factory = "hwabs_xla_cpu.fusion.compiled.handlers:handler"
    address = simd.callback(factory, target.pools, target.dtypes, target.policy, unit)
    capsule = jax.ffi.pycapsule(ctypes.c_void_p(address))
    jax.ffi.register_ffi_target(target.name, capsule, platform="cpu")
