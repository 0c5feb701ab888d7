from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import click
import numpy as np

import hwabs
from hwabs._allocation import check_fits_machine
from hwabs._dispatch.selection import refusal
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.authored import cases_of, inputs_of
from hwabs._schema.sample_calls import random_arrays
from hwabs._schema.schema import Schema
from hwabs.bench import Timing, race, seconds_text
from hwabs.bench._calls import contestant, too_long
from hwabs.cli import options
from hwabs.cli.output import print_json, print_table, print_text
from hwabs.protocols import Array
from hwabs.targets import device_of, label

Arrays = Sequence[Array | None]
Entry = dict[str, Any]

_MOST_WORK = 1 << 36  # steps of arithmetic in one call
_CLOCKS = {
    "host": "",
    "device": "arrays already on the device",
    "simulator": "host time of the simulator, not the chip's",
}


@click.command("bench")
@click.argument("op", required=False)
@click.argument("sizes", nargs=-1, metavar="[SIZE]...")
@options.dtype_option
@options.attributes_option
@click.option(
    "--seconds",
    type=click.FloatRange(0, 600),
    default=0.2,
    show_default=True,
    help="How long to time each call on each target.",
)
@options.target_options("Each is timed.")
@options.json_option
def command(
    op: str | None,
    sizes: tuple[str, ...],
    dtype: Any,
    attributes: dict[str, Any],
    seconds: float,
    targets: list[hwabs.Target],
    as_json: bool,
) -> None:
    """Time an op on some targets, beside cpu.

    The targets take turns in one run, on random data. With no OP, every op that they take is timed.
    With no SIZE, an op gets its usual size, or the largest of its quick cases if it states none.
    Where cpu lacks the op, reference takes its place. Results are not checked: see `hwabs conform`.

    \b
      hwabs bench --target acme
      hwabs bench layer_norm 4096x768 --dtype float16 --target acme
    """
    if attributes and op is None:
        raise click.UsageError("--attr needs an OP")
    if (
        op
        and not targets
        and not REGISTRY.table().kernels(hwabs.get_target(), options.op_named(op, []))
    ):
        targets = [hwabs.get_target("reference")]
    targets = targets or [hwabs.get_target()]
    entries, refusals = [], []
    for schema in [options.op_named(op, targets)] if op else REGISTRY.table().ops:
        try:
            arrays, usual = _inputs(schema, sizes, dtype, attributes, targets[0])
            entries += _time(schema, arrays, usual | attributes, targets, seconds)
        except (hwabs.UnsupportedError, hwabs.CapacityError) as error:
            refusals.append(error)
    if not entries:
        raise refusals[0]
    if as_json:
        print_json(entries)
    else:
        columns = ["call", "target", ">best", ">median", ">speed-up", "note"]
        print_table(columns, map(_row, entries))
    for left_out in refusals:
        print_text(f"Left out: {left_out}", stderr=True)


def _inputs(
    schema: Schema,
    sizes: Sequence[str],
    dtype: Any,
    attributes: Mapping[str, Any],
    target: hwabs.Target,
) -> tuple[Arrays, dict[str, Any]]:
    """The arrays to time, and the attributes that go with them."""
    if sizes or (schema.declaration and schema.declaration.usual_sizes):
        specs = options.argument_specs(schema.full_name, sizes, dtype, attributes)
        for spec in specs:
            check_fits_machine(spec, f"an argument of {schema.op.name}")
        call = schema.check(*schema.bind(tuple(specs), attributes))
        if excess := too_long(call, _MOST_WORK):
            raise hwabs.CapacityError(f"{call} is too long to time: {excess}")
        return random_arrays(schema, specs, attributes), {}
    op, rng = schema.op, np.random.default_rng(0)
    quick = [case for case in cases_of(op, target, dtype, rng).values() if case.level == "quick"]
    if not quick:
        raise hwabs.UnsupportedError(f"{op.name} has no quick case in {dtype}; give a SIZE")
    ordinary = [case for case in quick if case.ordinary]
    drawn = (inputs_of(case, schema, dtype, rng) for case in ordinary or quick)
    largest = max(drawn, key=lambda inputs: sum(a.size for a in inputs.arrays if a is not None))
    return largest.arrays, dict(largest.attrs)


def _time(
    schema: Schema,
    arrays: Arrays,
    attributes: Mapping[str, Any],
    targets: Sequence[hwabs.Target],
    seconds: float,
) -> list[Entry]:
    explain = partial(hwabs.explain, schema.full_name, *arrays, **attributes)
    if (wanted := explain(target=targets)).winner is None:
        raise refusal(REGISTRY.table(), wanted)
    has_cpu = any(target.name == "cpu" for target in hwabs.list_targets())
    baseline = hwabs.get_target("cpu" if has_cpu and explain(target="cpu").winner else "reference")
    listed = {label(target): target for target in (baseline, *targets)}
    explained = {name: explain(target=target) for name, target in listed.items()}
    contestants = {
        name: contestant(schema, arrays, attributes, target)
        for name, target in listed.items()
        if explained[name].winner
    }
    timings = race(contestants, seconds=seconds)
    call = {
        "op": REGISTRY.table().short_name(schema),
        "call": str(wanted.call),
        "baseline": baseline.name,
    }
    return [
        call | _outcome(target, explained[name], timings.get(name), timings[baseline.name])
        for name, target in listed.items()
    ]


def _outcome(
    target: hwabs.Target, explanation: hwabs.Explanation, timing: Timing | None, baseline: Timing
) -> Entry:
    if timing is None or explanation.winner is None:
        return {"target": label(target), "refused": explanation.verdicts[0].reason}
    is_simulated, plan = getattr(target, "simulated", False), explanation.winner.plan
    return {
        "target": label(target),
        "refused": None,
        "timed": "simulator" if is_simulated else "device" if device_of(target) else "host",
        "best_seconds": timing.best,
        "median_seconds": timing.median,
        "calls": timing.calls,
        "speed_up": baseline.best / timing.best,
        "estimated_chip_seconds": plan.seconds if plan else None,
    }


def _row(entry: Entry) -> list[str]:
    if entry["refused"] is not None:
        return [entry["call"], entry["target"], "-", "-", "-", entry["refused"]]
    notes = [_CLOCKS[entry["timed"]]]
    if estimate := entry["estimated_chip_seconds"]:
        notes.append(f"the plan estimates {seconds_text(estimate)}")
    times = [seconds_text(entry[name]) for name in ("best_seconds", "median_seconds")]
    note = "; ".join(filter(None, notes))
    return [entry["call"], entry["target"], *times, f"{entry['speed_up']:.3g}x", note]
