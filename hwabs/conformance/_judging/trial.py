"""One case on one kernel: the calls that are made, and what is checked after each."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from hwabs._dispatch.dispatcher import dispatch
from hwabs._dispatch.introspection import explain
from hwabs._schema.inputs import Arrays, Inputs
from hwabs._schema.schema import CallSpec
from hwabs._specs import ArraySpec
from hwabs.conformance._judging import patterns
from hwabs.conformance._judging.guards import Failed, kernel_call
from hwabs.conformance._judging.judge import judge, worst_index
from hwabs.conformance._judging.oracle import Expectation, expect
from hwabs.conformance._judging.staging import POISONS, Guarded, bits, is_poison
from hwabs.conformance._reports.results import Element, Fault, Outcome
from hwabs.protocols import Array, Target
from hwabs.targets import device_of


def run_trial(
    target: Target, call: CallSpec, inputs: Inputs, timeout: float, relaxed: tuple[str, ...]
) -> Outcome:
    trial = _Trial(target, call, inputs, timeout, relaxed)
    try:
        trial.run()
    except Failed as failed:
        return Outcome("failed", fault=failed.args[0])
    return Outcome("passed", used=trial.used)


class _Trial:
    def __init__(
        self,
        target: Target,
        call: CallSpec,
        inputs: Inputs,
        timeout: float,
        relaxed: tuple[str, ...],
    ) -> None:
        self.relaxed = relaxed
        self.target, self.call, self.inputs, self.timeout = target, call, inputs, timeout
        self.device = device_of(target)
        self.operands = [
            None if array is None else Guarded(ArraySpec.of(array), inputs.layout, self.device)
            for array in inputs.arrays
        ]
        layout = "offset" if inputs.layout == "offset" else "contiguous"
        self.outputs = [Guarded(spec, layout, self.device) for spec in call.outputs]
        self.names = call.result_names
        self.used = 0.0

    def run(self) -> None:
        expectations = expect(self.call, self._load(self.inputs.arrays), self.relaxed)
        first, second = (self._call(self.call, poison) for poison in POISONS)
        self._check_repeat(first, second, expectations)
        self._check_values(first, expectations)
        if "unordered" in self.relaxed:  # the second call's bits are not the first's
            self._check_values(second, expectations)
        for change, arrays, call in self._changes():
            earlier, expectations = expectations, expect(call, self._load(arrays), self.relaxed)
            results = self._call(call, POISONS[0])
            try:
                self._check_values(results, expectations)
            except Failed as failed:
                raise Failed(self._after(change, failed.args[0], results, earlier)) from None

    def _changes(self) -> Iterator[tuple[str, Arrays, CallSpec]]:
        """Later calls on the same memory, each of which some wrongly keyed cache would miss."""
        arrays, fresh, schema = self.inputs.arrays, self.inputs.fresh, self.call.schema
        if fresh is None:
            return
        if any(array is not None for array in fresh[1:]):
            yield f"new data in all but {schema.arrays[0]}", (arrays[0], *fresh[1:]), self.call
        yield "new data", fresh, self.call
        if self.inputs.attrs and (defaults := self._with_default_attributes()):
            yield "the default attributes", fresh, defaults

    def _with_default_attributes(self) -> CallSpec | None:
        try:
            explanation = explain(self.call.schema.full_name, *self.call.specs, target=self.target)
        except ValueError:  # an attribute has no default, or the defaults do not suit the arrays
            return None
        if explanation.winner is None or explanation.call.outputs != self.call.outputs:
            return None
        return evolve(self.call, attributes=explanation.call.attributes)

    def _after(
        self, change: str, fault: Fault, results: list[Array], earlier: list[Expectation]
    ) -> Fault:
        is_stale = not any(judge(*pair).wrong.any() for pair in zip(results, earlier, strict=True))
        if is_stale:
            message = f"a call with {change} gave the answer of the call before it"
            return evolve(fault, kind="stale", message=message, patterns=())
        return evolve(fault, message=f"in a later call with {change}, {fault.message}")

    def _load(self, arrays: Arrays) -> Arrays:
        """Put values into the inputs, and return what they then hold, which a broadcast changes."""
        for operand, array in zip(self.operands, arrays, strict=True):
            if operand:
                operand.fill(POISONS[0], array)
        return tuple(one.view(one.image) if one else None for one in self.operands)

    def _call(self, call: CallSpec, poison: int) -> list[Array]:
        for output in self.outputs:
            output.fill(poison)
        arrays = [operand and operand.array for operand in self.operands]
        out = call.pack([output.array for output in self.outputs])
        with kernel_call(self.timeout):
            dispatch(call.schema.full_name, *arrays, target=self.target, out=out, **call.attributes)
            if self.device:
                self.device.wait()
        results = list(map(self._read_output, self.names, self.outputs))
        for name, operand in zip(call.schema.arrays, self.operands, strict=True):
            if operand and len(offsets := operand.changes(operand.read(), inside=True)):
                message = f"the kernel wrote to the memory of {name}, {_span(offsets)}"
                raise Failed(Fault("input modified", message))
        return results

    def _read_output(self, name: str, output: Guarded) -> Array:
        memory = output.read()
        result: Array = output.view(memory).copy()
        if len(offsets := output.changes(memory, inside=False)):
            message = f"the kernel wrote outside {name}, whose size is {result.size}"
            raise Failed(Fault("out of bounds", f"{message}, {_span(offsets)}"))
        return result

    def _check_repeat(
        self, first: list[Array], second: list[Array], expectations: list[Expectation]
    ) -> None:
        for position, (one, other) in enumerate(zip(first, second, strict=True)):
            if not (differs := _differs(one, other)).any():
                continue
            kind, claim = "unwritten", "were never written"
            wrong = is_poison(one, POISONS[0]) & is_poison(other, POISONS[1])
            if not wrong.any() and "unordered" in self.relaxed:
                continue
            if not wrong.any():
                again = [self._call(self.call, poison)[position] for poison in POISONS]
                wrong, kind, claim = differs, "unrepeatable", "changed when the call was repeated"
                if not (_differs(one, again[0]).any() or _differs(other, again[1]).any()):
                    kind, claim = "reads output", "depend on what it held before the call"
                else:
                    claim += ' (if its sums are in no fixed order, declare relaxed=["unordered"])'
            raise Failed(self._fault(kind, claim, position, wrong, one, expectations[position]))

    def _check_values(self, results: list[Array], expectations: list[Expectation]) -> None:
        for position, (result, expectation) in enumerate(zip(results, expectations, strict=True)):
            wrong, shares = judge(result, expectation)
            self.used = max(self.used, float(shares.max(initial=0)))
            if not wrong.any():
                continue
            kind, claim = "wrong value", "are outside the bound"
            if not (np.isfinite(result[wrong]) & np.isfinite(expectation.values[wrong])).any():
                kind, claim = "nan or inf", "differ from the definition in a NaN or an infinity"
            raise Failed(self._fault(kind, claim, position, wrong, result, expectation))

    def _fault(
        self, kind: str, claim: str, position: int, wrong: Array, got: Array, expected: Expectation
    ) -> Fault:
        name, index = self.names[position], worst_index(got, expected, wrong)
        worst = Element.of(name, index, got[index], expected.values[index], expected.allowed[index])
        # Beside a result of higher rank, this one has a value for each row.
        is_by_row = wrong.ndim < max(1, *(spec.ndim for spec in self.call.outputs))
        found = patterns.candidates(wrong[..., None] if is_by_row else wrong, self.target)
        message = f"{np.count_nonzero(wrong)} of the {wrong.size} elements of {name} {claim}"
        return Fault(kind, message, worst, found)


def _differs(one: Array, other: Array) -> Array:
    """NaNs are alike whatever their bits."""
    differs = np.asarray(bits(one) != bits(other))
    with np.errstate(all="ignore"):
        return differs & ~(np.isnan(one) & np.isnan(other)) if differs.any() else differs


def _span(offsets: Array) -> str:
    first, last = offsets[0], offsets[-1]
    return f"at offset {first}" if first == last else f"at offsets {first} to {last}"
