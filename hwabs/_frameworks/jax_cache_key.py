"""Making `jax.jit` trace a function again when its ops would go to another target.

JAX adds the value of a "user context" to the keys of its caches. That value belongs to a thread,
but `hwabs.use` belongs to an async task, and nothing tells us when tasks switch. So the value is
a `_Key` that reads the target setting when JAX compares it. A key that JAX has stored must stop
following the setting, and JAX takes a key to equal itself without asking. So whenever a cached
function may have come to depend on the thread's key, that key is sealed and replaced.
"""

import sys
from collections.abc import Callable
from typing import Any

_OPEN = object()


class JitCacheKey:
    def __init__(self, read_setting: Callable[[], object]) -> None:
        self.read_setting = read_setting
        self.has_traced = self._has_changed = False
        self._context: list[Any] = []  # of one, once made; the first stays if threads race

    def before_tracing(self) -> None:
        """An op is being traced."""
        self.has_traced = True
        # Making the context empties JAX's caches, so a program with one setting never has it.
        if self._has_changed:
            self.seal()

    def before_change(self) -> None:
        """The setting is about to change."""
        self._has_changed = True
        if hasattr(sys.modules.get("jax"), "make_user_context"):
            self.seal()

    def seal(self) -> None:
        if not self._context:
            self._context.append(sys.modules["jax"].make_user_context(_Key(self)))
        context = self._context[0]
        key = context.value
        shared = context if hasattr(context, "set_global") else context._obj  # JAX 0.10.0's way
        if key is shared.get_global():  # which every thread starts with
            shared.set_global(_Key(self))
        key.sealed = self.read_setting()
        context(_Key(self)).__enter__()  # never left: the next key replaces it


class _Key:
    def __init__(self, owner: JitCacheKey) -> None:
        self.owner, self.sealed = owner, _OPEN

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        # Another thread's open key may be on a trace that has not yet reached its first op.
        if not isinstance(other, _Key) or self.sealed is other.sealed is _OPEN:
            return self is other
        if not self.owner.has_traced:  # then no cached function depends on the setting
            return True
        if self._setting() != other._setting():
            return False
        self.owner.seal()  # a function that is being traced may be calling the one just found
        return True

    def _setting(self) -> object:
        return self.owner.read_setting() if self.sealed is _OPEN else self.sealed
