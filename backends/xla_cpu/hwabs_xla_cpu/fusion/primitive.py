"""`fuse(fn)`: a JAX primitive that carries a function, and rewrites it when lowered for the CPU."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import attrs
import jax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from hwabs_xla_cpu.fusion import engine, jaxlib_api
from hwabs_xla_cpu.fusion.report import Report
from hwabs_xla_cpu.fusion.selection import Selection

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)


class Fused(Protocol[P, R_co]):
    """A jitted function that can also say what it fuses."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def lower(self, *args: Any, **kwargs: Any) -> jax.stages.Lowered: ...

    def report(self, *args: Any, **kwargs: Any) -> Report:
        """What is fused for these arguments, which may be `jax.ShapeDtypeStruct`s. Runs nothing."""


@attrs.frozen(eq=False, repr=False)
class _Request:
    selection: Selection
    on_report: Callable[[Report], None] = lambda report: None

    def __repr__(self) -> str:
        return ",".join(rewriter.name for rewriter in self.selection.enabled)


def fused_jit(
    function: Callable[P, R_co], selection: Selection, jit_options: Mapping[str, Any]
) -> Fused[P, R_co]:
    def jitted(request: _Request) -> Any:
        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            if jax.config.values["jax_disable_jit"]:
                return function(*args, **kwargs)
            return _bind(lambda: function(*args, **kwargs), request)

        return jax.jit(call, **jit_options)

    def report(*args: Any, **kwargs: Any) -> Report:
        reports = [Report(dict.fromkeys(selection.names, 0))]
        jitted(_Request(selection, reports.append)).lower(*args, **kwargs)
        return reports[-1]

    fused = jitted(_Request(selection))
    fused.report = report
    return cast("Fused[P, R_co]", fused)


def _bind(thunk: Callable[[], Any], request: _Request) -> Any:
    """Trace `thunk` into the primitive. Traced values that it captures become the operands."""
    traced, shapes = jax.make_jaxpr(thunk, return_shape=True)()
    is_traced = [isinstance(each, jax.core.Tracer) for each in traced.consts]
    operands = list(itertools.compress(traced.consts, is_traced))
    if jaxlib_api.uses_refs(traced):
        results = jaxpr_as_fun(traced)()
    else:
        jaxpr = jax.make_jaxpr(
            lambda *given: jax.core.eval_jaxpr(
                traced.jaxpr, _merged(traced.consts, is_traced, given)
            )
        )(*operands)
        results = _FUSE.bind(*operands, jaxpr=jaxpr, request=request)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _merged(values: Sequence[Any], replaced: Sequence[bool], others: Sequence[Any]) -> list[Any]:
    rest = iter(others)
    return [next(rest) if swap else value for value, swap in zip(values, replaced, strict=True)]


def _plain(*operands: Any, jaxpr: ClosedJaxpr, request: _Request) -> Any:
    return jaxpr_as_fun(jaxpr)(*operands)


def _lower_for_cpu(context: Any, *operands: Any, jaxpr: ClosedJaxpr, request: _Request) -> Any:
    # JAX shares a lowered function between calls of one name, and this one is about to change.
    name = f"fused_{len(context.module_context.module.body.operations)}"
    results, function = jaxlib_api.lower_call(context, operands, jaxpr, name)
    if jaxlib_api.runs_whole_here(context):
        request.on_report(engine.rewrite(function, request.selection))
    return results


def _batch(
    axis: Any, operands: Any, axes: Any, *, jaxpr: ClosedJaxpr, request: _Request
) -> tuple[Any, Any]:
    batched, result_axes = jaxlib_api.batch_jaxpr(jaxpr, axis, tuple(axes))
    return _FUSE.bind(*operands, jaxpr=batched, request=request), result_axes


def _differentiate(
    primals: Any, tangents: Any, *, jaxpr: ClosedJaxpr, request: _Request
) -> tuple[Any, Any]:
    """A result that nothing moves keeps a symbolic zero: a real one would give 0 * inf later."""
    moving = [type(each) is not ad.Zero for each in tangents]
    derived, moved = jaxlib_api.differentiate_jaxpr(jaxpr, moving, False)
    found = jaxpr_as_fun(derived)(*primals, *itertools.compress(tangents, moving))
    zeros = [ad.Zero(each.to_tangent_aval()) for each in jaxpr.out_avals]
    return found[: len(zeros)], _merged(zeros, moved, found[len(zeros) :])


def _transpose(cotangents: Any, *operands: Any, **params: Any) -> list[Any]:
    linear = [ad.is_undefined_primal(each) for each in operands]
    transposed = jax.linear_transpose(
        lambda *given: _plain(*_merged(operands, linear, given), **params),
        *(each.aval for each in itertools.compress(operands, linear)),
    )
    found = transposed(list(map(ad.instantiate_zeros, cotangents)))
    return _merged([None] * len(operands), linear, found)


_FUSE = Primitive("hwabs_fuse")
_FUSE.multiple_results = True
_FUSE.def_impl(_plain)
_FUSE.def_effectful_abstract_eval(lambda *_, jaxpr, request: (jaxpr.out_avals, jaxpr.effects))
mlir.register_lowering(_FUSE, mlir.lower_fun(_plain))
mlir.register_lowering(_FUSE, _lower_for_cpu, platform="cpu")
batching.fancy_primitive_batchers[_FUSE] = _batch
ad.primitive_jvps[_FUSE] = _differentiate
ad.primitive_transposes[_FUSE] = _transpose
jaxlib_api.expose_to_checkify(_FUSE)
