"""A group's cases: the op's own, then those in other sizes and layouts that the suite adds."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from attrs import evolve
from numpy.random import Generator, default_rng

from hwabs._dispatch.explanation import Explanation
from hwabs._dispatch.introspection import explain
from hwabs._kernels import Kernel
from hwabs._schema.authored import best_example, cases_of, inputs_of
from hwabs._schema.case import LEVELS, Case
from hwabs._schema.inputs import Inputs, first_float, is_valid
from hwabs._schema.schema import Specs, specs_of
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._cases.resizing import Lengths, Resized, Resizer, resize
from hwabs.conformance._cases.saved import load_case
from hwabs.conformance._judging.staging import HOST_LAYOUTS, layouts_for
from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError, PluginError
from hwabs.targets import device_of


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
        self._add_sizes(name, model, any(kernel.plan or kernel.declines for kernel in kernels))
        for layout in layouts_for(kernels, device_of(self.target)):
            for name in ordinary[:4] if self._includes("standard") else ordinary[:1]:
                self._builders[f"{name}-{layout}"] = partial(self._laid_out, name, layout)
        return Listing([Entry(name, name in ordinary) for name in self._builders])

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

    def _add_sizes(self, name: str, first: Inputs, may_decline: bool) -> None:
        resizer = Resizer(self.schema, first)
        found: list[Resized] = []
        if not getattr(self.schema.op, "covers_geometry", False):
            found += resizer.around_geometry(self.target)
        if may_decline and self._includes("standard") and self.explain(first).winner:
            found += resizer.around_capacity(
                lambda specs, attrs: (
                    self.explain(evolve(first, attrs=attrs), specs).winner is not None
                ),
                self.group.level,
            )
        for size in found:
            if self._includes(size.level):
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
