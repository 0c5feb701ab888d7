"""What a worker is asked to do. All of a plugin's code that may crash or hang runs here."""

from functools import cached_property, lru_cache

from attrs import evolve

from hwabs._dispatch.introspection import explain
from hwabs._kernels import load
from hwabs._plugins.built_in import REFERENCE
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.authored import best_example
from hwabs._schema.inputs import Inputs, first_float
from hwabs._schema.schema import Schema, specs_of
from hwabs.conformance._cases.catalogue import Catalogue, Entry, Listing
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._cases.large import LargeCase, large_cases
from hwabs.conformance._cases.narrowing import case_inputs, untaken_arguments
from hwabs.conformance._judging.guards import watchdog
from hwabs.conformance._judging.large_trial import run_large
from hwabs.conformance._judging.trial import run_trial
from hwabs.conformance._reports.results import Fault, Outcome
from hwabs.conformance._running.causes import Features, features_of
from hwabs.dtypes import is_float, name_of
from hwabs.errors import PluginError
from hwabs.targets import device_of

# Choosing a kernel may import its libraries, which a short timeout is not meant to limit.
_IMPORT_SECONDS = 30


class _Cases:
    """A group's catalogue, and its large cases."""

    def __init__(self, group: Group) -> None:
        loaded = REGISTRY.table().loaded
        if missing := group.plugins - loaded.keys():
            causes = [p.cause for p in REGISTRY.table().plugins if p.name in missing and p.cause]
            raise PluginError(f"a worker cannot load plugin {min(missing)!r}: {'; '.join(causes)}")
        with watchdog(group.timeout + _IMPORT_SECONDS):
            self.group, self.catalogue = group, Catalogue(group)

    @cached_property
    def large(self) -> dict[str, LargeCase]:
        """They test nothing about the dtype. A device has no pages that cost nothing untouched."""
        group, catalogue, table = self.group, self.catalogue, REGISTRY.table()
        is_due = group.level == "thorough" or (group.level == "standard" and group.is_leading)
        is_host = not (device_of(catalogue.target) or group.saved or catalogue.target is REFERENCE)
        names = [entry.name for entry in catalogue.listing.entries if entry.ordinary]
        if not (is_due and is_host and names):
            return {}
        built = ((name, case_inputs(catalogue, name)) for name in names)
        _, example = best_example((name, inputs) for name, inputs in built if inputs)
        kernels = [entry.kernel for entry in table.kernels(catalogue.target, catalogue.schema)]
        return large_cases(catalogue.schema, example, kernels, group.seed)

    def schema(self, tag: str | None) -> Schema:
        schema = self.catalogue.schema
        return REGISTRY.table().pinned(schema, tag) if tag else schema


_cases = lru_cache(maxsize=2)(_Cases)
forget_cases = _cases.cache_clear


def list_cases(group: Group) -> tuple[Listing, list[str]]:
    """The group's cases, and the names of its large ones."""
    cases = _cases(group)
    listing = cases.catalogue.listing
    untaken = untaken_arguments(cases.catalogue.schema, cases.catalogue.target)
    if untaken and listing.entries:
        note = f"The function does not take {', '.join(untaken)}, so no case gives any."
        listing = listing._replace(notes=(*listing.notes, note))
    entries = [*listing.entries, *map(Entry, cases.large)]
    return listing._replace(entries=entries), list(cases.large)


def build_case(group: Group, name: str) -> Inputs | None:
    return case_inputs(_cases(group).catalogue, name)


def run_case(group: Group, name: str, tag: str | None) -> Outcome:
    """`tag` names the kernel to run, if that is not the one that the dispatcher would choose."""
    inputs = build_case(group, name)
    if inputs is None:
        return Outcome("skipped", "the op's reference refuses this case")
    return run_inputs(group, inputs, tag)


def run_large_case(group: Group, name: str, tag: str | None) -> Outcome:
    case = _cases(group).large[name]
    return run_inputs(group, case.small, tag, case)


def run_inputs(
    group: Group, inputs: Inputs, tag: str | None, large: LargeCase | None = None
) -> Outcome:
    cases = _cases(group)
    schema, target = cases.schema(tag), cases.catalogue.target
    with watchdog(group.timeout + _IMPORT_SECONDS):
        explanation = explain(
            schema.full_name, *specs_of(inputs.arrays), target=target, **inputs.attrs
        )
        verdicts, winner = explanation.verdicts, explanation.winner
        if winner is None or winner.kernel is None:
            return Outcome("declined", "; ".join(dict.fromkeys(one.reason for one in verdicts)))
        load(winner.kernel.run or winner.kernel.prepare or "")
    relaxed = winner.kernel.relaxed
    if large:
        outcome = run_large(target, schema, large, group.timeout, relaxed)
    else:
        outcome = run_trial(target, explanation.call, inputs, group.timeout, relaxed)
    if group.check and outcome.fault and outcome.fault.kind == "exception":
        outcome = outcome._replace(fault=_with_doubt(outcome.fault, schema, inputs))
    outranked = tuple(one.entry.tag for one in verdicts if one.entry and one.outcome == "outranked")
    return outcome._replace(kernel=str(winner.entry), relaxed=relaxed, outranked=outranked)


def _with_doubt(fault: Fault, schema: Schema, inputs: Inputs) -> Fault:
    """A function under `hwabs.check` lists no dtypes or shapes, so it refuses them by raising."""
    if is_doubtful := getattr(schema.op, "is_doubtful", None):
        hint = ". If the op does not take such a call, make the reference raise for it too"
        is_refusal = fault.is_refusal or is_doubtful(inputs)
        return evolve(fault, is_refusal=is_refusal, message=fault.message + hint * (not is_refusal))
    leading = first_float(inputs.arrays)
    described = schema.declaration.arrays.values() if schema.declaration else ()
    is_mixed = any(
        name_of(array.dtype) != description.allowed_dtypes(leading)[0]
        for description, array in zip(described, inputs.arrays, strict=False)
        if array is not None and is_float(array.dtype)
    )
    return evolve(fault, is_refusal=fault.is_refusal or is_mixed)


def case_features(group: Group, names: list[str]) -> dict[str, Features]:
    built = ((name, build_case(group, name)) for name in names)
    return {name: features_of(group.schema, inputs) for name, inputs in built if inputs}
