"""A group's cases: the op's own, then the harder ones and the other layouts that the suite adds."""

import zlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from attrs import evolve
from numpy.random import Generator, default_rng

from hwabs._dispatch.explanation import Explanation
from hwabs._dispatch.introspection import explain
from hwabs._kernels import Kernel
from hwabs._schema.authored import best_example, cases_of, inputs_of
from hwabs._schema.case import LEVELS, Case
from hwabs._schema.inputs import Inputs, first_float, is_valid
from hwabs._schema.schema import Specs, specs_of
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._cases.layouts import HOST_LAYOUTS, layouts_for
from hwabs.conformance._cases.resizing import Lengths, Resizer, resize
from hwabs.conformance._cases.saved import load_case
from hwabs.conformance._cases.variants import form_of, variants_of
from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError, PluginError
from hwabs.targets import device_of

_MOST_EXAMPLES = 3  # of an op's cases that others are made from


class Entry(NamedTuple):
    name: str
    ordinary: bool = False
    # A rank, an emptiness or an attribute's value that only the reference was seen to take.
    conjectured: bool = False


class Listing(NamedTuple):
    entries: list[Entry]
    unsupported: str = ""  # why there are none
    notes: tuple[str, ...] = ()  # what the cases leave untried, such as an axis that cannot vary


class Catalogue:
    """A case's values depend on its name and the seed, and not on which other cases run."""

    def __init__(self, group: Group) -> None:
        self.group, self.target = group, group.target.get()
        self.schema = group.schema
        self.dtype = as_dtype(group.dtype)
        self._own = cache(self._own_cases)
        self._builders: dict[str, Callable[[], Inputs | None]] = {}
        self._notes: list[str] = []
        self.listing = self._list_saved(group.saved) if group.saved else self._list()

    def inputs(self, name: str) -> Inputs | None:
        """None for a resized case that turns out to be outside the op's domain."""
        return self._builders[name]()

    def explain(self, inputs: Inputs, specs: Specs | None = None) -> Explanation:
        specs = specs or specs_of(inputs.arrays)
        return explain(self.schema.full_name, *specs, target=self.target, **inputs.attrs)

    def _list_saved(self, path: str) -> Listing:
        saved = load_case(path)
        inputs = saved.inputs
        if device_of(self.target) and inputs.layout in HOST_LAYOUTS:
            inputs = evolve(inputs, layout="contiguous")
        self._builders[saved.name] = lambda: inputs
        return Listing([Entry(saved.name)])

    def _list(self) -> Listing:
        cases = [
            case
            for case in self._own(0).values()
            if self._includes("thorough" if case.once and not self.group.is_leading else case.level)
        ]
        if not cases:
            return Listing([], f"the op has no {self.group.dtype} cases at this level")
        ordinary = [case.name for case in cases if case.ordinary] or [case.name for case in cases]
        name, model = best_example((name, self._build(name)) for name in ordinary)
        kernels = self._kernels(name, model)
        if isinstance(kernels, str):
            return Listing([], kernels)
        for case in cases:
            build = self._with_fresh if case.name in ordinary else self._build
            self._builders[case.name] = partial(build, case.name)
        conjectured = self._add_variants(name, ordinary)
        if any(kernel.plan or kernel.declines for kernel in kernels):
            self._add_capacities(name, model)
        for layout in layouts_for(kernels, device_of(self.target)):
            for name in ordinary[:4] if self._includes("standard") else ordinary[:1]:
                self._builders[f"{name}-{layout}"] = partial(self._laid_out, name, layout)
        entries = [Entry(name, name in ordinary, name in conjectured) for name in self._builders]
        return Listing(entries, notes=tuple(dict.fromkeys(self._notes)))

    def _kernels(self, name: str, inputs: Inputs) -> list[Kernel] | str:
        """Those that take this dtype, or the reason why there are none."""
        # An op with no floats would repeat itself in each dtype.
        filed = first_float(inputs.arrays) or "float32"
        if filed != self.group.dtype:
            return f"the op's cases are {filed}"
        try:
            verdicts = self.explain(inputs).verdicts
        except ArgumentError as error:
            if self.group.dtype == "float32":
                raise PluginError(f"the op refuses its own case {name!r}: {error}") from None
            return str(error)
        kernels = [v.kernel for v in verdicts if v.kernel and v.outcome != "lacks dtype"]
        return kernels or verdicts[0].reason

    def _add_variants(self, model: str, ordinary: list[str]) -> set[str]:
        """Add the hard cases of an op that has none of its own, and name the conjectured ones."""
        if getattr(self.schema.op, "covers_geometry", False):
            return set()
        conjectured: set[str] = set()
        forms: set[object] = set()
        for name in dict.fromkeys([model, *ordinary]):
            inputs = self._build(name)
            if len(forms) == _MOST_EXAMPLES or form_of(inputs) in forms:
                continue
            forms.add(form_of(inputs))
            example = Example(self.schema, inputs)
            for variant in variants_of(example, self.target, is_model=name == model):
                case = f"{name}-{variant.name}"
                if self._includes(variant.level) and case not in self._builders:
                    build = partial(self._variant, example, variant, case)
                    if variant.is_sure or build():
                        self._builders[case] = build
                        conjectured |= {case} if variant.conjectured else set()
            self._notes += example.notes if name == model else []
        return conjectured

    def _variant(self, example: Example, variant: Variant, case: str) -> Inputs | None:
        """One that should be in the op's domain, and by chance is not, is drawn again."""
        draws = (
            variant.build(self._rng(case, draw)) for draw in range(3 if variant.is_sure else 1)
        )
        return next((inputs for inputs in draws if inputs and variant.suits(example, inputs)), None)

    def _add_capacities(self, name: str, model: Inputs) -> None:
        def accepts(specs: Specs, attrs: Mapping[str, Any]) -> bool:
            return self.explain(evolve(model, attrs=attrs), specs).winner is not None

        if self._includes("standard") and self.explain(model).winner:
            for size in Resizer(self.schema, model).around_capacity(accepts, self.group.level):
                self._builders[f"{name}-{size.name}"] = partial(self._resized, name, size.lengths)

    def _includes(self, level: str) -> bool:
        return LEVELS.index(level) <= LEVELS.index(self.group.level)

    def _rng(self, name: str, draw: int = 0) -> Generator:
        key = zlib.crc32(f"{self.group.op}/{self.group.dtype}/{name}".encode())
        return default_rng([self.group.seed, key, draw])

    def _own_cases(self, draw: int) -> dict[str, Case]:
        return cases_of(self.schema.op, self.target, self.dtype, self._rng("", draw))

    def _build(self, name: str, draw: int = 0) -> Inputs:
        case = self._own(0)[name]
        if not callable(case.arrays):
            case = self._own(draw).get(name, case)
        return inputs_of(case, self.schema, self.dtype, self._rng(name, draw))

    def _with_fresh(self, name: str) -> Inputs:
        inputs = self._build(name)
        fresh = self._build(name, draw=1).arrays
        return evolve(inputs, fresh=fresh) if specs_of(fresh) == specs_of(inputs.arrays) else inputs

    def _laid_out(self, name: str, layout: str) -> Inputs:
        return evolve(self._build(name), layout=layout)

    def _resized(self, name: str, lengths: Lengths) -> Inputs | None:
        inputs = resize(self._build(name), lengths, self._rng(name, draw=2))
        return inputs if is_valid(self.schema, inputs) else None
