"""Programs in files: reading, checking, rewriting and running HLO or StableHLO text."""

import graphlib
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import hwabs
from hwabs.dtypes import as_dtype
from hwabs.text import size_text
from hwabs_xla_cpu.fusion import engine, targets
from hwabs_xla_cpu.fusion.jaxlib_api import REFUSALS, Module
from hwabs_xla_cpu.fusion.report import Report
from hwabs_xla_cpu.fusion.selection import Selection

MAX_CALL_DEPTH = 100
MAX_OPERATIONS = 200_000  # once every call is inlined

_STRINGS_AND_COMMENTS = re.compile(r'"(?:[^"\\\n]|\\.)*"?|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_POSITION = re.compile(r'(?:was parsing |"-":)(\d+):(\d+): (?:error: )?')
_REFUSED = {  # optimised HLO comes first: printing its constants in full would not help
    r"[\]})][ \t]*fusion\s*\(|\bmhlo\.fusion\b|\bis_scheduled\s*=\s*true": (
        "this is HLO that XLA has already optimised; give the module from before optimisation, "
        'as from jax.jit(f).lower(...).as_text(dialect="hlo")'
    ),
    r"(?<![\w.])\.\.\.|__elided__": (
        "a large constant's values were left out when this was printed; print it in full, "
        "as with as_hlo_text(print_large_constants=True)"
    ),
}


class Program:
    """A checked module. It is made and used inside `jaxlib_api.context()`."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        code = _STRINGS_AND_COMMENTS.sub(lambda found: "\n" * found[0].count("\n"), text)
        if not code.strip():
            raise hwabs.ArgumentError(f"{name} holds no program")
        for pattern, problem in _REFUSED.items():
            if found := re.search(pattern, code):
                line = code.count("\n", 0, found.start()) + 1
                raise hwabs.ArgumentError(f"{name}, line {line}: {problem}")
        self.is_hlo = not re.match(r"\s*(#|\(|module\b|func\.func\b)", code)
        with self._refusal(f"is not valid {'HLO' if self.is_hlo else 'StableHLO'}"):
            self._module = Module.from_hlo(text) if self.is_hlo else Module.from_stablehlo(text)
        functions = self._module.functions()
        if "main" not in functions:
            raise hwabs.ArgumentError(f"{name} has no function called main")
        self._main = functions["main"]
        self._check_calls({key: (f.callees(), f.operation_count()) for key, f in functions.items()})

    def rewrite(self, selection: Selection) -> Report:
        return engine.rewrite(self._main, selection)

    def text(self, *, hlo: bool) -> str:
        with self._refusal("cannot be written as HLO"):
            return self._module.to_hlo() if hlo else self._module.to_stablehlo()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The results `out0`, `out1`, ... for the inputs `arg0`, `arg1`, ..."""
        self._check_captured(inputs)
        arguments = [
            self._argument(inputs, f"arg{position}", *parameter)
            for position, parameter in enumerate(self._main.signature())
        ]
        nodes = self._main.nodes()
        if waiting := {"infeed", "outfeed", "recv", "send"} & {node.op for node in nodes}:
            message = (
                f"{self.name} cannot be run: its {min(waiting)} would wait for a host for ever"
            )
            raise hwabs.ArgumentError(message)
        if any("python" in str(node.attributes.get("call_target_name")) for node in nodes):
            raise hwabs.ArgumentError(
                f"{self.name} cannot be run: it calls back into the Python process that made it"
            )
        targets.register_targets_of(nodes)
        with self._refusal("cannot be run"):
            return {f"out{i}": result for i, result in enumerate(self._module.run(arguments))}

    def _check_captured(self, inputs: Mapping[str, Any]) -> None:
        """Refuse inputs that fit the last parameters, and leave the first ones without values."""
        wanted = [(shape, dtype) for _, shape, dtype in self._main.signature()]
        keys = (f"arg{position}" for position in range(len(wanted)))
        keys_given = list(itertools.takewhile(inputs.__contains__, keys))
        missing = len(wanted) - len(keys_given)
        if not (missing and keys_given):
            return
        if wanted[missing:] == [(inputs[key].shape, inputs[key].dtype.name) for key in keys_given]:
            raise hwabs.ArgumentError(
                f"{self.name} takes {len(wanted)} arrays, but the inputs have no "
                f"arg{len(keys_given)}. If the function captured an array of over 1 KiB, JAX 0.12 "
                "made that a leading parameter. Put such arrays first in the inputs, or save the "
                "program again with JAX_EMBEDDED_CONSTANTS_MAX_BYTES=1000000000"
            )

    def _argument(
        self,
        inputs: Mapping[str, Any],
        key: str,
        kind: str,
        shape: tuple[int, ...] | None,
        dtype: str | None,
    ) -> Any:
        if shape is None or dtype is None:
            raise hwabs.ArgumentError(f"{self.name} takes {key} as {kind}, which no file can hold")
        wanted = f"{self.name} takes {key} as {size_text(shape)} {dtype}"
        if key not in inputs:
            held = ", ".join(inputs) or "nothing"
            raise hwabs.ArgumentError(f"{wanted}, but the inputs have no {key}; they hold {held}")
        array = inputs[key]
        if (array.shape, array.dtype.name) != (shape, dtype):
            raise hwabs.ArgumentError(f"{wanted}, got {size_text(array.shape)} {array.dtype.name}")
        return np.asarray(array, as_dtype(dtype))

    def _check_calls(self, functions: Mapping[str, tuple[list[str], int]]) -> None:
        """Refuse what inlining could not finish, before it starts."""
        depth: dict[str, int] = {}
        size: dict[str, int] = {}
        sorter = graphlib.TopologicalSorter({key: each[0] for key, each in functions.items()})
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError as error:
            message = f"{self.name}: {error.args[1][0]} calls itself, which XLA cannot run"
            raise hwabs.ArgumentError(message) from None
        for key in order:
            callees, own = functions.get(key, ([], 0))
            depth[key] = max((depth[callee] + 1 for callee in callees), default=0)
            size[key] = own + sum(size[callee] for callee in callees)
        if depth["main"] > MAX_CALL_DEPTH:
            raise hwabs.ArgumentError(
                f"{self.name} nests calls {depth['main']} deep; the limit is {MAX_CALL_DEPTH}"
            )
        if size["main"] > MAX_OPERATIONS:
            raise hwabs.ArgumentError(
                f"{self.name} has {size['main']:,} operations once its calls are inlined; "
                f"the limit is {MAX_OPERATIONS:,}"
            )

    @contextmanager
    def _refusal(self, problem: str) -> Iterator[None]:
        try:
            yield
        except REFUSALS as error:
            raise hwabs.ArgumentError(f"{self.name} {problem}: {_cause(str(error))}") from error


def _cause(message: str) -> str:
    """XLA's or MLIR's own words from the first position on, cut to a readable size."""
    if found := _POSITION.search(message):
        message = f"line {found[1]}, column {found[2]}: {message[found.end() :]}"
    message = re.sub(r"^[A-Z_]+: |^Unable to parse.*\nerror: |\n note: .*", "", message)
    return "\n".join(line[:300] for line in message.strip().splitlines()[:3])
