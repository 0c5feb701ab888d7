import re
from collections.abc import Sequence
from typing import Any

import click

import hwabs
from hwabs._schema.inputs import first_float
from hwabs.bench._comparing import capable_targets, compare
from hwabs.cli import options
from hwabs.cli.output import console, print_json, print_text
from hwabs.files import write_text
from hwabs.planning._comparison import Comparison, Series
from hwabs.targets import fields, label
from hwabs.text import did_you_mean

MAX_SWEEP = 2000


@click.command("compare")
@click.argument("op")
@options.sizes_argument
@options.dtype_option
@options.attributes_option
@options.target_options("Repeat it, or use commas. Default: every target that has the op.")
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="NAME=VALUES",
    help="Vary a name that stands for a number in SIZE, or a target field. "
    f"VALUES is A,B,C or FIRST..LAST or FIRST..LAST:STEP; {MAX_SWEEP} at most.",
)
@click.option("--no-measure", is_flag=True, help="Do not time the call on real targets.")
@options.json_option
@click.option("--html", metavar="FILE", help="Also write a self-contained page with plots.")
def command(
    op: str,
    sizes: tuple[str, ...],
    dtype: Any,
    attributes: dict[str, Any],
    targets: list[hwabs.Target],
    sweeps: tuple[str, ...],
    no_measure: bool,
    as_json: bool,
    html: str | None,
) -> None:
    """Set targets and their variants side by side.

    A target with a planner shows its fit, memory, and estimated cycles and time. A real target is
    timed on random inputs; a sweep leaves real targets out unless they are named.

    \b
      hwabs compare layer_norm 4096x768 --dtype float16
      hwabs compare segsum 24x256 -t 'ascend_910b1,ascend_910b1(planner=tuned)'
      hwabs compare layer_norm Nx768 --sweep N=1000..20000:100 --html rows.html
      hwabs compare layer_norm 65536x4096 -t ipu_mk2 --sweep tiles=1472,2944
    """
    name, values = _parse_sweep(*sweeps) if sweeps else (None, [None])
    schema = options.op_named(op, targets)
    axes = schema.declaration.axes({**schema.defaults, **attributes}) if schema.declaration else ()
    if "=" in sizes[0] and name in axes and _filled(sizes, name, 0) == list(sizes):
        sizes += (f"{name}={name}",)
    field = name if _filled(sizes, name, 0) == list(sizes) else None
    full_name = schema.full_name
    calls = [
        options.argument_specs(full_name, _filled(sizes, name, value), dtype, attributes)
        for value in values
    ]
    if not targets:
        targets = capable_targets(full_name, calls[0], attributes, planned=bool(sweeps))
        targets = _having(field, targets)
    points = [
        compare(
            full_name, specs, attributes, _variants(targets, field, value), measure=not no_measure
        )
        for value, specs in zip(values, calls, strict=True)
    ]
    series = list(map(Series, map(label, targets), zip(*points, strict=True)))
    size = " ".join(sizes) if "=" in sizes[0] else sizes[0].partition(":")[0]
    title = f"{op} {size} {first_float(calls[0]) or calls[0][0].dtype}"
    comparison = Comparison(op, title, series, name, values)
    if html is not None:
        write_text(html, comparison.to_html())
    if as_json:
        print_json(comparison.to_dict())
    else:
        console().print(comparison)
    if html is not None:
        print_text(f"Wrote {html}", stderr=True)


def _parse_sweep(sweep: str, *others: str) -> tuple[str, Sequence[Any]]:
    if others:
        raise hwabs.ArgumentError("give one --sweep; for a second axis, name several variants")
    name, _, text = (part.strip() for part in sweep.partition("="))
    values: Sequence[Any] = [options.parse_value(word) for word in text.split(",")]
    whole = r"\s*([0-9](?:_?[0-9]){0,17})\s*"
    if match := re.fullmatch(rf"{whole}\.\.{whole}(?::{whole})?", text):
        first, last, step = map(int, match.groups("1"))
        values = range(first, last + 1, step) if step else []
    if not name or not values or "" in values[:MAX_SWEEP] or (".." in text and not match):
        raise hwabs.ArgumentError(
            "--sweep takes NAME=A,B,C or NAME=FIRST..LAST or NAME=FIRST..LAST:STEP, "
            f"rising in whole numbers; got {sweep!r}"
        )
    if len(values) > MAX_SWEEP:
        raise hwabs.ArgumentError(
            f"--sweep takes at most {MAX_SWEEP} values, got {len(values)}; "
            "give a step, as FIRST..LAST:STEP"
        )
    return name.replace("-", "_"), values


def _filled(sizes: Sequence[str], name: str | None, value: object) -> list[str]:
    """The sizes with `value` wherever `name` stands for a whole axis."""
    if name is None:
        return list(sizes)
    axis = rf"(?<![^xX=]){re.escape(name)}(?![^xX:])"
    return [str(value).join(re.split(axis, size)) for size in sizes]


def _having(field: str | None, targets: list[hwabs.Target]) -> list[hwabs.Target]:
    found = [target for target in targets if field is None or field in fields(target)]
    if field and not found:
        hint = did_you_mean(field, sorted({name for t in targets for name in fields(t)}))
        raise hwabs.ArgumentError(
            f"--sweep: {field!r} is neither in SIZE, as N is in Nx768, nor a target field. {hint}"
        )
    return found


def _variants(targets: list[hwabs.Target], field: str | None, value: object) -> list[hwabs.Target]:
    if field is None:
        return targets
    _having(field, targets)
    return [hwabs.get_target(target, **{field: value}) for target in targets]
