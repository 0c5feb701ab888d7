"""Every use of the parts of JAX and jaxlib that promise no stability.

The rest of the package sees Modules, Functions and Nodes, and never an MLIR object.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.extend as jex
import numpy as np
from jax._src import checkify
from jax._src.core import InternalMutableArrayEffect
from jax._src.effects import JaxprInputEffect
from jax._src.interpreters.ad import jvp_jaxpr
from jax._src.interpreters.batching import batch_jaxpr2
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.cpu import _lapack
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from hwabs import dtypes
from hwabs_xla_cpu.fusion.graph import OPAQUE, Node

#: What XLA and MLIR raise for a program that they cannot take.
REFUSALS = (jax.errors.JaxRuntimeError, ir.MLIRError)
batch_jaxpr: Callable[..., Any] = batch_jaxpr2
differentiate_jaxpr: Callable[..., Any] = jvp_jaxpr

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_INTEGERS = {name.replace("nt", ""): name for name in dtypes.INTEGERS}
_DTYPES = {"i1": "bool", **_FLOATS, **_INTEGERS}
_COMPLEX = {"complex<f32>": "complex64", "complex<f64>": "complex128"}
_GATHER = (
    *("offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim"),
    *("operand_batching_dims", "start_indices_batching_dims"),
)
_DOT = (
    *("lhs_batching_dimensions", "lhs_contracting_dimensions"),
    *("rhs_batching_dimensions", "rhs_contracting_dimensions"),
)


class Function:
    """A StableHLO function that can be read as Nodes and rewritten in place."""

    def __init__(self, operation: Any, symbols: Any) -> None:
        self._operation = operation.operation
        self._symbols = symbols
        self._values: dict[Node, Any] = {}

    def callees(self) -> list[str]:
        return [call.attributes["callee"].value for call in self._calls()]

    def operation_count(self) -> int:
        return sum(1 for _ in _walk(self._operation))

    def signature(self) -> list[tuple[str, tuple[int, ...] | None, str | None]]:
        """Each parameter's type as text, its shape and its dtype's name, where it has those."""
        types = self._operation.attributes["function_type"].value.inputs
        return [(str(each), *_shape_and_dtype(each, _DTYPES | _COMPLEX)) for each in types]

    def inline_calls(self) -> None:
        """Inline by hand, since MLIR's own pass leaves StableHLO's calls in place."""
        while calls := [call for call in self._calls() if _is_plain(call, self._callee(call))]:
            for call in calls:
                _substitute(call.results, self._callee(call), call.operands, call)
                call.erase()
        self.tidy()

    def tidy(self) -> None:
        """Merge duplicates and drop dead code."""
        passmanager.PassManager.parse("func.func(cse,canonicalize)").run(self._operation)

    def nodes(self) -> list[Node]:
        """Every value, nested regions included, with operands before their users."""
        node_of: dict[Any, Node] = {}

        def add(value: Any, op: str, operands: tuple[Node, ...], attributes: Any) -> Node:
            shape, name = (None, None) if value is None else _shape_and_dtype(value.type, _DTYPES)
            dtype = dtypes.as_dtype(name) if name and shape is not None else OPAQUE
            node = node_of[value] = Node(op, shape or (), dtype, operands, attributes)
            self._values[node] = value
            for operand in operands:
                operand.users.append(node)
            return node

        self._values = {}
        for operation in _walk(self._operation):
            operands = tuple(
                node_of.get(value) or add(value, "parameter", (), {})
                for value in operation.operands
            )
            name, attributes = operation.name.removeprefix("stablehlo."), _attributes(operation)
            for result in list(operation.results) or [None]:
                add(result, name, operands, attributes)
        return list(self._values)

    def location(self, node: Node) -> str:
        """The source line that a node came from or, failing that, its name and its callers'."""
        text = str(self._values[node].location)
        if found := re.search(r'"(?:[^"]*/)?([^"/]+)":(\d+)', text):
            return ":".join(found.groups())
        return "/".join(reversed(re.findall(r'"([^"]+)"', text)))

    def origin(self, node: Node) -> str:
        """The JAX primitive that a node was lowered from, if the program still names it."""
        found = re.search(r'"(?:[^"]*/)?(\w*)[^"/]*"', str(self._values[node].location))
        return found[1] if found else ""

    def replace(self, root: Node, function: Callable[..., Any], operands: Sequence[Node]) -> None:
        """Compute `root` with a JAX function of `operands` instead."""
        # The program may hold 64-bit values whatever JAX's own setting is.
        with jax.enable_x64(True):
            specs = [jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands]
            traced = jax.jit(lambda *arrays: function(*arrays), keep_unused=True).trace(*specs)
            # Left to itself, JAX 0.12 turns a large constant into one more parameter.
            in_place = mlir.LoweringParameters(hoist_constants_as_args=False)
            lowered = traced.lower(lowering_platforms=("cpu",), _private_parameters=in_place)
        module = Module(ir.Module.parse(lowered.as_text()))
        main, old = module.functions()["main"], self._values[root]
        main.inline_calls()
        gives = list(main._operation.attributes["function_type"].value.results)
        if gives != [old.type]:
            raise TypeError(f"its replacement gives {', '.join(map(str, gives))}, not {old.type}")
        arguments = [self._values[operand] for operand in operands]
        _substitute([old], main._operation, arguments, old.owner.operation)

    def _calls(self) -> list[Any]:
        return [each for each in _walk(self._operation) if each.name == "func.call"]

    def _callee(self, call: Any) -> Any:
        return self._symbols[call.attributes["callee"].value].operation


class Module:
    """A whole program. It is made and used inside `context()`."""

    def __init__(self, module: Any) -> None:
        self._module = module

    @classmethod
    def from_hlo(cls, text: str) -> "Module":
        hlo = getattr(xla_client, "hlo", xla_client._xla)  # the parser moved in 0.10.2
        proto = hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
        return cls(ir.Module.parse(jex.mlir.hlo_to_stablehlo(proto)))

    @classmethod
    def from_stablehlo(cls, text: str) -> "Module":
        return cls(ir.Module.parse(text))

    def functions(self) -> dict[str, Function]:
        symbols = ir.SymbolTable(self._module.operation)
        found = (each.operation for each in self._module.body.operations)
        return {
            each.attributes["sym_name"].value: Function(each, symbols)
            for each in found
            if each.name == "func.func" and len(each.regions[0].blocks)
        }

    def to_stablehlo(self) -> str:
        self._drop_unused_functions()
        return str(self._module.operation.get_asm(enable_debug_info=False))

    def to_hlo(self) -> str:
        self._drop_unused_functions()
        code = mlir.module_to_bytecode(self._module)
        computation = xla_client._xla.mlir.mlir_module_to_xla_computation(code)
        return str(computation.as_hlo_text(print_large_constants=True))

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        _lapack.initialize()  # JAX does this when it lowers a program that needs it
        client = jex.backend.get_backend("cpu")
        device = client.devices()[0]
        code = mlir.module_to_bytecode(self._module)
        executable = client.compile_and_load(code, [device], xla_client.CompileOptions())
        with jax.enable_x64(True):  # or 64-bit arguments are narrowed
            placed = [jax.device_put(argument, device) for argument in arguments]
            return [np.asarray(result) for result in executable.execute(placed)]

    def _drop_unused_functions(self) -> None:
        passmanager.PassManager.parse("builtin.module(symbol-dce)").run(self._module.operation)


@contextmanager
def context() -> Iterator[None]:
    with mlir.make_ir_context(), ir.Location.unknown():
        yield


def lower_call(
    rule_context: Any, operands: Sequence[Any], jaxpr: Any, name: str
) -> tuple[Any, Function]:
    """Lower a jaxpr as JAX itself would. Gives its results and the function that holds it."""
    results = mlir.core_call_lowering(rule_context, *operands, name=name, call_jaxpr=jaxpr)
    call = list(ir.InsertionPoint.current.block.operations)[-1].operation
    symbols = rule_context.module_context.symbol_table
    return results, Function(symbols[call.attributes["callee"].value], symbols)


def runs_whole_here(rule_context: Any) -> bool:
    """Whether the program being lowered is for this process, and not partitioned by XLA."""
    module = rule_context.module_context
    devices = getattr(module.axis_context, "num_devices", 1)
    return devices == 1 and not module.lowering_parameters.for_export


def uses_refs(jaxpr: Any) -> bool:
    """Whether a jaxpr has mutable arrays, which JAX cannot follow into a primitive of ours."""
    kinds = JaxprInputEffect | InternalMutableArrayEffect
    return any(isinstance(effect, kinds) for effect in jaxpr.effects)


def expose_to_checkify(primitive: Any) -> None:
    """Have checkify instrument the jaxpr that a primitive carries, in place of the primitive."""

    def rule(*arguments: Any, jaxpr: Any, **_: Any) -> Any:
        # From JAX 0.11 on, a context comes before the error.
        start = len(arguments) - len(jaxpr.in_avals)
        *context, error, enabled = arguments[:start]
        return checkify.checkify_jaxpr(*context, jaxpr, enabled, error, *arguments[start:])

    checkify.error_checks[primitive] = rule


def _walk(operation: Any) -> Iterator[Any]:
    for region in operation.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner.operation
                yield from _walk(inner.operation)


def _is_plain(call: Any, callee: Any) -> bool:
    """Whether inlining loses nothing, such as a request to run the call elsewhere."""
    return list(call.attributes) == ["callee"] and len(callee.regions[0].blocks) == 1


def _substitute(values: Any, function: Any, arguments: Any, before: Any) -> None:
    """Copy a function's body in front of an operation, and use its results in place of `values`."""
    copy = function.clone(ip=False)
    body = copy.regions[0].blocks[0]
    for parameter, argument in zip(body.arguments, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *steps, end = (each.operation for each in body.operations)
    for step in steps:
        step.location = ir.Location.callsite(step.location, [before.location])
        step.move_before(before)
    for old, new in zip(values, end.operands, strict=True):
        old.replace_all_uses_with(new)
    copy.erase()


def _shape_and_dtype(kind: Any, names: dict[str, str]) -> tuple[tuple[int, ...] | None, str | None]:
    if not isinstance(kind, ir.RankedTensorType) or not kind.has_static_shape:
        return None, None
    return tuple(kind.shape), names.get(str(kind.element_type))


def _attributes(operation: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in operation.attributes:
        try:
            attribute = operation.attributes[name]
        except TypeError:  # the bindings cannot read every attribute, such as a complex constant
            continue
        found |= _plain(name, attribute, operation.name)
    if operation.name == "stablehlo.reduce":
        found["reducer"] = _reducer(operation.regions[0].blocks[0])
    return found


def _plain(name: str, attribute: Any, op: str) -> dict[str, Any]:
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return {name: tuple(attribute)}
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr | ir.StringAttr):
        return {name: attribute.value}
    if isinstance(attribute, ir.DenseElementsAttr):
        return _splat(name, attribute)
    if (op, name) == ("stablehlo.gather", "dimension_numbers"):
        return _fields(stablehlo.GatherDimensionNumbers(attribute), _GATHER)
    if (op, name) == ("stablehlo.dot_general", "dot_dimension_numbers"):
        return _fields(stablehlo.DotDimensionNumbers(attribute), _DOT)
    if (op, name) == ("stablehlo.compare", "comparison_direction"):
        return {name: stablehlo.ComparisonDirectionAttr(attribute).value}
    if (op, name) == ("stablehlo.compare", "compare_type"):
        return {name: stablehlo.ComparisonTypeAttr(attribute).value}
    return {name: None}


def _fields(numbers: Any, names: Sequence[str]) -> dict[str, Any]:
    found = {name: getattr(numbers, name) for name in names}
    return {name: tuple(each) if isinstance(each, list) else each for name, each in found.items()}


def _splat(name: str, attribute: Any) -> dict[str, Any]:
    if not attribute.is_splat or str(attribute.type.element_type) not in _DTYPES:
        return {}
    value = attribute.get_splat_value().value
    return {} if value == 0 and math.copysign(1, value) < 0 else {name: value}  # -0.0 == 0


def _reducer(body: Any) -> str | None:
    """The name of the one operation that a body applies to its two parameters, if that is all."""
    *steps, end = (each.operation for each in body.operations)
    if len(steps) != 1 or list(end.operands) != list(steps[0].results):
        return None
    parameters, operands = list(body.arguments), list(steps[0].operands)
    is_whole = operands in (parameters, parameters[::-1])
    return str(steps[0].name.removeprefix("stablehlo.")) if is_whole else None
