"""Cases for a kernel that is a plain function, without the arguments that it does not take."""

from attrs import evolve

from hwabs._dispatch.plain_functions import Binding, binding
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.inputs import Arrays, Inputs
from hwabs._schema.schema import Schema
from hwabs.conformance._cases.catalogue import Catalogue
from hwabs.protocols import Target


def case_inputs(catalogue: Catalogue, name: str) -> Inputs | None:
    """A case as it is run: narrowed, if the target has nothing but plain functions for the op."""
    inputs = catalogue.inputs(name)
    return inputs and narrowed(inputs, catalogue.schema, catalogue.target)


def narrowed(inputs: Inputs, schema: Schema, target: Target) -> Inputs:
    if not (untaken := untaken_arguments(schema, target)):
        return inputs

    def kept(arrays: Arrays) -> Arrays:
        named = zip(schema.arrays, arrays, strict=True)
        return tuple(None if name in untaken else array for name, array in named)

    return evolve(
        inputs,
        arrays=kept(inputs.arrays),
        attrs={name: value for name, value in inputs.attrs.items() if name not in untaken},
        fresh=inputs.fresh and kept(inputs.fresh),
    )


def untaken_arguments(schema: Schema, target: Target) -> list[str]:
    """The optional arrays and attributes that none of the target's kernels takes."""
    kernels = [entry.kernel for entry in REGISTRY.table().kernels(target, schema)]
    if not all(kernel.returns for kernel in kernels):
        return []
    bindings: list[Binding] = [binding(kernel, schema) for kernel in kernels]
    names = (*schema.arrays, *schema.defaults)
    return [name for name in names if not any(bound.takes(name) for bound in bindings)]
